"""A scenario's JSON Schema, for editors, from the config models of the installed solvers.

It describes a file as written, which pydantic's own schema does not: any value may be a reference,
a number may have a unit, and a group or a table may supply what a mapping leaves out.
"""

import json
import re
import types
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator
from pydantic_core import PydanticUndefined

from wardian.pipeline.scenario.outline import SCENARIO, Outline
from wardian.pipeline.scenario.registry import process_class, solver_names
from wardian.solvers.values.errors import InputError
from wardian.solvers.values.schema import form

Schema: TypeAlias = dict[str, Any]

_REFERENCE = r"\$\{"
_TEXT_FOR_NUMBER = rf"{_REFERENCE}|^\s*[-+]?\.?\d"
_LIMITS = {
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "lt": "exclusiveMaximum",
    "le": "maximum",
}
_IN_WORDS = {
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "string": "one of the choices",
    "array": "a list",
    "object": "keys and values",
}
_ONLY_FROM_PYTHON = form("array")
_DEFAULTS = {
    "description": "Groups to pull in, such as `grid: viveiro`. `wardian list` shows them.",
    "type": ["array", "null"],
    "items": {"anyOf": [{"type": "object"}, {"const": "_self_"}]},
}


def scenario_schema() -> Schema:
    """In draft 7, which editors know best. It refers to nothing outside itself."""
    definitions: dict[str, Schema] = {}
    blocks: dict[str, Schema] = {name: {} for name in solver_names()}
    for name in blocks:
        with suppress(InputError):  # A broken plug-in stops only those who use it.
            blocks[name] = _of(process_class(name).config_model, definitions)
    keys = _properties(SCENARIO, definitions)
    keys["processes"]["items"] = {
        "anyOf": [
            {"enum": list(blocks)},
            _typed("string", f"{_REFERENCE}|^({'|'.join(map(re.escape, blocks))})_"),
        ]
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Wardian scenario",
        "type": "object",
        "properties": {"defaults": _DEFAULTS} | keys | blocks,
        "patternProperties": {_with_suffix(name): block for name, block in blocks.items()},
        "additionalProperties": False,
        "definitions": definitions,
    }


def _with_suffix(solver: str) -> str:
    longer = [name for name in solver_names() if name.startswith(f"{solver}_")]
    others = "".join(f"(?!{re.escape(name)}(_|$))" for name in longer)
    return f"^{others}{re.escape(solver)}_"


def _of(annotation: Any, definitions: dict[str, Schema]) -> Schema:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _annotated(arguments[0], arguments[1:], definitions)
    if origin in (Union, types.UnionType):
        written = [each for each in arguments if _ONLY_FROM_PYTHON not in get_args(each)]
        return _any_of(*(_of(each, definitions) for each in written))
    if origin is Literal:
        return _any_of({"enum": list(arguments)}, _typed("string"))
    if origin is dict:
        row = _any_of(_of(arguments[1], definitions), {"type": "null"})
        return _typed("object", nullable=True) | {"additionalProperties": row}
    if origin is tuple and arguments[-1] is not ...:
        items = [_of(each, definitions) for each in arguments]
        return _typed("array") | {"items": items, "minItems": len(items), "maxItems": len(items)}
    if origin in (tuple, list):
        return _typed("array") | {"items": _of(arguments[0], definitions)}
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return _defined(annotation, definitions)
    plain: dict[Any, Schema] = {
        float: _typed("number", _TEXT_FOR_NUMBER),
        int: _typed("integer", _TEXT_FOR_NUMBER),
        bool: _typed("boolean"),
        str: {"type": ["string", "number"]},
        type(None): {"type": "null"},
    }
    return plain.get(annotation, {})


def _annotated(inner: Any, metadata: tuple[Any, ...], definitions: dict[str, Schema]) -> Schema:
    schema = _of(inner, definitions)
    for entry in metadata:
        for limit in getattr(entry, "metadata", [entry]):
            schema |= {
                word: getattr(limit, key) for key, word in _LIMITS.items() if hasattr(limit, key)
            }
    for entry in metadata:
        is_widened = isinstance(entry, BeforeValidator)
        if is_widened and entry.json_schema_input_type is not PydanticUndefined:
            schema = _any_of(schema, _of(entry.json_schema_input_type, definitions))
    return schema


def _defined(model: type[BaseModel], definitions: dict[str, Schema]) -> Schema:
    name = f"{model.__module__}.{model.__name__}"
    if name not in definitions:
        definitions[name] = _typed("object") | {"additionalProperties": False}
        definitions[name]["properties"] = _properties(Outline.of(model), definitions)
    return {"$ref": f"#/definitions/{name}"}


def _properties(outline: Outline, definitions: dict[str, Schema]) -> dict[str, Schema]:
    keys: dict[str, Schema] = {}
    for model in outline.models:
        for name, field in model.model_fields.items():
            key = field.alias or name
            schema = _of(field.rebuild_annotation(), definitions)
            # Draft 7 ignores whatever stands beside a `$ref`.
            keys[key] = {"allOf": [schema]} if "$ref" in schema else schema
            meaning = " ".join((field.description or "").split())
            # An editor would paste every `default` into a block that it completes.
            if isinstance(field.default, bool | int | float | str):
                meaning += f" Default: {json.dumps(field.default, ensure_ascii=False)}."
            keys[key]["description"] = meaning.strip()
    for key in outline.child("tables").fields.keys() & keys.keys():
        row = keys[key]["additionalProperties"]
        keys[key]["properties"] = {"file": _any_of({"type": "string"}, row)}
    return keys


def _typed(kind: str, text: str = _REFERENCE, nullable: bool = False) -> Schema:
    """A value of this kind, or text that matches a pattern."""
    kinds = [kind, "string", *(["null"] if nullable else [])]
    return {
        "type": list(dict.fromkeys(kinds)),
        "pattern": text,
        # For yaml-language-server, which would otherwise show the pattern.
        "patternErrorMessage": f"Give {_IN_WORDS[kind]}, or a reference such as ${{vars.name}}.",
    }


def _any_of(*choices: Schema) -> Schema:
    flat: list[Schema] = []
    for choice in choices:
        members = choice["anyOf"] if choice.keys() == {"anyOf"} else [choice]
        flat += [member for member in members if member not in flat]
    return {"anyOf": flat}
