"""Makes docs/reference.md from the config models: `uv run python tests/config_reference.py`."""

import ast
import inspect
import itertools
import json
from pathlib import Path

from wardian.pipeline.scenario.outline import SCENARIO, Outline
from wardian.pipeline.scenario.registry import SHIPPED_SOLVERS, process_class
from wardian.pipeline.scenario.settings import Settings
from wardian.solvers import Config, FieldSpec, SeriesSpec

PAGE = Path(__file__).parent.parent / "docs/reference.md"
BOUNDS = {"gt": ">", "ge": "≥", "le": "≤"}
TYPE_NAMES = {float: "number", int: "integer", str: "text", bool: "true or false", tuple: "list"}


def reference():
    lines = [
        "# Config reference",
        "",
        "Made from the config models by `tests/config_reference.py`.",
    ]
    sections = {"Scenario": (SCENARIO, Settings)}
    for solver in SHIPPED_SOLVERS:
        sections[f"`{solver}`"] = SCENARIO.child(solver), process_class(solver).config_model
    sections["Forms of a field"] = Outline(Outline.of(FieldSpec).forms), None
    sections["Forms of a series"] = Outline(Outline.of(SeriesSpec).forms), None
    for title, (outline, model) in sections.items():
        lines += ["", f"## {title}", "", *([model.__doc__, ""] if model and model.__doc__ else [])]
        lines += ["| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
        lines += dict.fromkeys(_rows(outline, ""))
    return "\n".join(lines) + "\n"


def _rows(outline, prefix):
    for model in outline.models:
        meanings = _docstrings(model)
        for name, field in model.model_fields.items():
            key, child = prefix + (field.alias or name), Outline.of(field.rebuild_annotation())
            takes = _takes(child, field.rebuild_annotation())
            meaning = meanings.get(name, "Picks the form.")
            yield f"| `{key}` | {takes} | {_default(field)} | {meaning} |"
            if child.row is not None and not child.row.whole:
                yield from _rows(child.row, f"{key}.<name>.")
            elif not child.whole:
                yield from _rows(child, f"{key}.")


def _is_model(form):
    return isinstance(form, type) and issubclass(form, Config)


def _docstrings(model):
    found = {}
    for parent in reversed([parent for parent in model.__mro__ if _is_model(parent)]):
        body = ast.parse(inspect.getsource(parent)).body[0].body
        for field, text in itertools.pairwise(body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[field.target.id] = " ".join(text.value.value.split())
    return found


def _takes(outline, annotation):
    if outline.whole:
        return outline.whole.type_name
    if outline.row is not None:
        return f"{outline.row.whole.type_name if outline.row.whole else 'row'}s by name"
    names = []
    for _, form in outline.forms:
        origin = getattr(form, "__origin__", form)
        if origin in TYPE_NAMES or _is_model(form):
            names.append(TYPE_NAMES.get(origin, "mapping"))
        elif form is not type(None):
            names += [f"`{choice}`" for choice in form.__args__]
    bounds = _bounds(annotation) if names in (["number"], ["integer"]) else {}
    return ", ".join([*dict.fromkeys(names), *bounds.values()])


def _bounds(annotation):
    """The innermost first, so that an outer bound replaces it. Very large ones go unsaid."""
    found = {}
    for inner in getattr(annotation, "__args__", ()):
        found |= _bounds(inner)
    for entry in getattr(annotation, "__metadata__", ()):
        for limit in getattr(entry, "metadata", [entry]):
            for key, sign in BOUNDS.items():
                if hasattr(limit, key) and abs(getattr(limit, key)) < 1e15:
                    found[key[0]] = f"{sign} {getattr(limit, key):g}"
    return found


def _default(field):
    if field.is_required():
        return "required"
    if isinstance(field.default, Config) or field.default == {}:
        return ""
    if isinstance(field.default, dict):
        return ", ".join(f"`{name}`" for name in field.default)
    return f"`{json.dumps(field.default).strip(chr(34))}`"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
