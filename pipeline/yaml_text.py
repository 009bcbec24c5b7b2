"""YAML 1.2 as plain data: keys are always text, and nothing in a file can build an object."""

import io
import re
import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.representer import SafeRepresenter

from wardian.solvers.errors import InputError, bad_input

MOST_BYTES = 10**7
MOST_NODES = 10**6
MOST_DEPTH = 64

_CORE = "tag:yaml.org,2002:"
_DECIMAL_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")
_SAFE_WORD = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z_][A-Za-z0-9_]*")


def check_size(key: str, path: Path) -> None:
    if path.is_file() and path.stat().st_size > MOST_BYTES:
        remedy = "passes the limit of 10 MB; move large fields and tables to files of their own"
        raise bad_input(key, str(path), remedy)


def parse_yaml(text: str, key: str, source: str) -> Any:
    """`key` and `source` say in errors where the text came from."""
    try:
        with warnings.catch_warnings(action="ignore"):
            root = YAML(typ="safe", pure=True).compose(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        fault = getattr(error, "problem", None) or str(error)
        if "'\\t'" in fault:
            fault = "found a tab; indent with spaces"
        elif "${" in (mark.get_snippet() or "" if mark else ""):
            fault += '; inside {…} or […], put "${…}" in quotes'
        raise bad_input(key, source, f"is not valid YAML. {place}{fault}") from None
    except RecursionError:
        raise bad_input(key, source, f"nests past the limit of {MOST_DEPTH} levels") from None
    except (ValueError, OverflowError, AssertionError) as error:
        raise bad_input(key, source, f"is not valid YAML: {error}") from None
    return None if root is None else _Builder(key, source).build(root, 0)


class _Builder:
    def __init__(self, key: str, source: str) -> None:
        self._key, self._source = key, source
        self._nodes = 0

    def build(self, node: Node, depth: int) -> Any:
        self._nodes += 1
        if self._nodes > MOST_NODES:
            raise self._error(node, "expands past the limit of 10^6 nodes; use fewer aliases")
        if depth > MOST_DEPTH:
            raise self._error(node, f"nests past the limit of {MOST_DEPTH} levels")
        kind = str(node.tag).removeprefix(_CORE)
        if isinstance(node, MappingNode) and kind == "map":
            return self._mapping(node, depth)
        if isinstance(node, SequenceNode) and kind == "seq":
            return [self.build(item, depth + 1) for item in node.value]
        known = ("str", "int", "float", "bool", "null", "timestamp", "value")
        if kind not in known or not isinstance(node, ScalarNode):
            raise self._error(node, f"has the tag {node.tag}; a scenario is plain data, so drop it")
        # ruamel.yaml takes `.5e3` for text, though YAML 1.2 makes it a number.
        if kind == "str" and node.style is None and _DECIMAL.fullmatch(node.value):
            kind = "float"
        return _scalar(kind, node.value)

    def _mapping(self, node: MappingNode, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key.value, str):
                raise self._error(key, "has a list or mapping as a key; put the name in quotes")
            built = self.build(value, depth + 1)
            if key.tag == f"{_CORE}merge":
                for parent in built if isinstance(built, list) else [built]:
                    if not isinstance(parent, dict):
                        raise self._error(key, "`<<` needs a mapping to merge")
                    inherited = parent | inherited
            elif key.value in own:
                raise self._error(key, f"repeats the key '{key.value}'; rename or remove one")
            else:
                own[key.value] = built
        return inherited | own

    def _error(self, node: Node, fault: str) -> InputError:
        return bad_input(self._key, self._source, f"line {node.start_mark.line + 1} {fault}")


def _scalar(kind: str, text: str) -> Any:
    if kind == "null":
        return None
    if kind == "bool":
        return text.lower() == "true"
    if kind in ("int", "float"):
        if _DECIMAL_INTEGER.fullmatch(text):
            return int(text)
        if _DECIMAL.fullmatch(text):
            return float(text)
        if text.lower().lstrip("+-") in (".inf", ".nan"):
            return float(text.replace(".", ""))
    # `007` stays as typed: it may be a name, and where a number is wanted it reads as 7.
    return text


class _Representer(SafeRepresenter):
    """Writes what YAML 1.1 and 1.2 readers agree on."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, value: str) -> Any:
        style = None if _SAFE_WORD.fullmatch(value) else '"'
        return self.represent_scalar(f"{_CORE}str", str(value), style=style)

    def number(self, value: float) -> Any:
        return self.represent_scalar(f"{_CORE}float", re.sub(r"^(-?\d+)e", r"\1.0e", repr(value)))


_Representer.add_representer(str, _Representer.text)
_Representer.add_multi_representer(str, _Representer.text)
_Representer.add_representer(float, _Representer.number)


def format_yaml(tree: Any) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 10**9
    stream = io.StringIO()
    yaml.dump(tree, stream)
    return stream.getvalue()
