"""What each key of a config model means, from the docstring under its field."""

import ast
import functools
import inspect
import itertools
import textwrap

from pydantic import BaseModel


@functools.cache
def meanings_of(model: type[BaseModel]) -> dict[str, str]:
    """By key as a scenario spells it. Keys with no docstring are left out."""
    found: dict[str, str] = {}
    for parent in reversed(model.__mro__):
        if issubclass(parent, BaseModel) and parent is not BaseModel:
            found |= _docstrings(parent)
    return {
        field.alias or name: found[name]
        for name, field in model.model_fields.items()
        if name in found
    }


@functools.cache
def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(model))).body[0]
    except OSError:  # A plug-in may come without its source.
        return {}
    found = {}
    for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found
