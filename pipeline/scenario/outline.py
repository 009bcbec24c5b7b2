"""What the config models say about a place in a scenario: its keys, defaults and kind."""

import functools
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, Tag
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from wardian.pipeline.scenario.registry import process_class, solver_names, solver_of
from wardian.pipeline.scenario.settings import GridLike, LonLat, Settings
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import Pair, Patches, Position, Whole, is_element


@dataclass(frozen=True)
class Outline:
    """`forms` are the types that the place may hold, each with its tag if it has one."""

    forms: tuple[tuple[str | None, Any], ...] = ()
    whole: Whole | None = None
    default: Any = None
    patches: Patches | None = None

    @staticmethod
    def of(annotation: Any, default: Any = None) -> "Outline":
        metadata = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
        forms = tuple(_forms(annotation, None))
        whole = next((item for item in metadata if isinstance(item, Whole)), None)
        if whole is None and get_origin(annotation) in (Annotated, Union, types.UnionType):
            whole = Outline.of(get_args(annotation)[0]).whole
        patches = next((item for item in metadata if isinstance(item, Patches)), None)
        return Outline(forms, whole, _as_data(default), patches)

    @functools.cached_property
    def models(self) -> list[type[BaseModel]]:
        """With those of the keys that stand for others."""
        models = [f for _, f in self.forms if isinstance(f, type) and issubclass(f, BaseModel)]
        return [each for model in models for each in (model, *_stand_ins(model))]

    @functools.cached_property
    def fields(self) -> dict[str, FieldInfo]:
        return {
            field.alias or name: field
            for model in self.models
            for name, field in model.model_fields.items()
        }

    @functools.cached_property
    def row(self) -> "Outline | None":
        """The outline of each entry, if this place is a mapping keyed by name."""
        for _, form in self.forms:
            if get_origin(form) is dict:
                return Outline.of(get_args(form)[1])
        return None

    @property
    def known_keys(self) -> list[str]:
        return [*self.fields, *(solver_names() if self is SCENARIO else ())]

    def child(self, key: str) -> "Outline":
        """The outline under a key, or of one form if the key is a tag. Empty if unknown."""
        if chosen := tuple((tag, form) for tag, form in self.forms if tag == key):
            return Outline(chosen)
        if self.whole and key.startswith("<"):
            return self  # The tag of a form that has forms of its own.
        if field := self.fields.get(key):
            if key not in self._children:
                default = None if field.is_required() else field.default
                self._children[key] = Outline.of(field.rebuild_annotation(), default)
            return self._children[key]
        if self is SCENARIO and (solver := solver_of(key)):
            return _of_block(process_class(solver).config_model)
        return self.row or Outline()

    @functools.cached_property
    def _children(self) -> dict[str, "Outline"]:
        return {}

    def at(self, path: Iterable[str]) -> "Outline":
        return functools.reduce(Outline.child, path, self)

    def comes_from_map(self, tree: dict[str, Any], key: str) -> bool:
        """Whether `grid.like` or `lonlat` decides a key that the tree leaves out."""
        if GridLike in self.models and tree.get("like") is not None:
            return key != "terrain"
        return key == "at" and tree.get("lonlat") is not None

    def filled(self, tree: Any) -> Any:
        """The tree with every default that it leaves out."""
        if not isinstance(tree, dict) or self.whole:
            return tree
        one_model = sum(form is not type(None) for _, form in self.forms) == 1
        defaults = {
            key: self.child(key).default
            for key, field in self.fields.items()
            if one_model and not field.is_required() and key not in tree
            if key not in ("like", "bounds", "lonlat") and not self.comes_from_map(tree, key)
        }
        for model in self.models:
            if hasattr(model, "defaults_for"):
                defaults |= {k: v for k, v in model.defaults_for(tree).items() if k in defaults}
        return {
            key: value if is_element(key) else self.child(key).filled(value)
            for key, value in tree.items()
        } | defaults


def _as_data(default: Any) -> Any:
    """Before pydantic 2.14, only a model's own `model_dump` builds a deferred serializer."""
    if isinstance(default, dict):
        return {key: _as_data(value) for key, value in default.items()}
    if isinstance(default, BaseModel):
        return default.model_dump(mode="json", by_alias=True)
    return to_jsonable_python(default, by_alias=True)


@functools.cache
def _of_block(model: type[BaseModel]) -> Outline:
    return Outline.of(model)


def _stand_ins(model: type[BaseModel]) -> list[type[BaseModel]]:
    if model is Grid:
        return [GridLike]
    at = model.model_fields.get("at")
    positions: list[object] = [Pair, Position | None]
    return [LonLat] if at and at.annotation in positions else []


def _forms(annotation: Any, tag: str | None) -> Iterator[tuple[str | None, Any]]:
    if get_origin(annotation) is Annotated:
        inner, *metadata = get_args(annotation)
        yield from _forms(inner, next((m.tag for m in metadata if isinstance(m, Tag)), tag))
    elif get_origin(annotation) in (Union, types.UnionType):
        for member in get_args(annotation):
            yield from _forms(member, tag)
    else:
        yield tag, annotation


SCENARIO = Outline.of(Settings)
