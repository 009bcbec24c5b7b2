"""A mechanism that a script has parsed itself."""

from collections.abc import Callable, Mapping
from typing import Any

from wardian.solvers.vessel.mechanism.convert import convert_mechanism
from wardian.solvers.vessel.mechanism.entries import LINKED, Row, as_mapping
from wardian.solvers.vessel.mechanism.phase import linked_files

# A YAML 1.1 reader, such as PyYAML, makes a boolean of the name NO. Names stand as keys, in lists
# and under these.
_NAMING = "name", "symbol"


def with_linked_files(document: object, open_beside: Callable[[str], object]) -> Row:
    """The data, with the other files that they name. Raises `ValueError`."""
    tree = as_mapping(document, "a mechanism")
    linked = {file: open_beside(file) for file in sorted(linked_files(tree))}
    return tree | {LINKED: linked} if linked else tree


def convert_parsed(tree: Mapping[str, Any], phase_name: str | None) -> Row:
    return convert_mechanism(_with_names(tree, False), _no_file, phase_name)


def _no_file(name: str) -> object:
    raise ValueError(f"draws on the file {name}; read it with wardian.load_mechanism")


def _with_names(value: Any, is_name: bool) -> Any:
    if isinstance(value, Mapping):
        return {
            str(_with_names(key, True)): _with_names(item, key in _NAMING or isinstance(item, list))
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_with_names(item, is_name) for item in value]
    if is_name and value is True:
        raise ValueError("has a name that was parsed as true; use wardian.load_mechanism")
    return "NO" if is_name and value is False else value
