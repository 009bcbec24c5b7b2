"""YAML 1.2 as plain data: keys are always text, and nothing in a file can build an object.

libyaml only turns text into events and back. What a scalar means is decided here, since PyYAML's
own loader follows YAML 1.1, where `NO` is false and `1e-3` is text.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml
from yaml.representer import SafeRepresenter

from wardian.pipeline.inputs.text.reading import spelt
from wardian.solvers.values.errors import InputError, bad_input
from wardian.solvers.values.schema import LARGEST_INTEGER

MOST_BYTES = 10**7
MOST_NODES = 10**6
MOST_DEPTH = 64
# A stored scenario has grown by its defaults.
MOST_STORED_NODES = 10 * MOST_NODES

_CORE = "tag:yaml.org,2002:"
_PLAIN_TAGS = {
    None,
    "!",
    *(_CORE + kind for kind in ("str", "int", "float", "bool", "null", "map", "seq")),
}
_DECIMAL_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")
_OTHER_BASE = re.compile(r"0x[0-9a-fA-F]{1,99}|0o[0-7]{1,99}")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_WORDS = {
    spelling: value
    for word, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_COLLECTIONS = dict, list, tuple
_SAFE_WORD = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z_][A-Za-z0-9_]*")


def check_size(key: str, path: Path) -> None:
    if path.is_file() and path.stat().st_size > MOST_BYTES:
        remedy = "passes the limit of 10 MB; move large fields and tables to files of their own"
        raise bad_input(key, str(path), remedy)


def parse_yaml(text: str, key: str, source: str, most_nodes: int = MOST_NODES) -> Any:
    """`key` and `source` say in errors where the text came from."""
    try:
        events = iter(yaml.CSafeLoader(text).get_event, None)
        return _TreeBuilder(events, key, source, most_nodes).document()
    except yaml.MarkedYAMLError as error:
        mark, fault = error.problem_mark, str(error.problem)
        assert mark is not None
        line = [*text.split("\n"), ""][min(mark.line, text.count("\n") + 1)]
        if line[mark.column :].startswith("\t") or "tab" in fault.split():
            fault = "found a tab; indent with spaces"
            if "block scalar" in str(error.context):
                fault += ", and state the indent, as in `|2`, if the text starts with a tab"
        elif "nesting depth" in fault:
            fault = f"it nests past the limit of {MOST_DEPTH} levels"
        elif "\xa0" in text:
            fault += "; the file has a no-break space, which must be a plain one"
        elif "${" in line:
            fault += '; inside {…} or […], put "${…}" in quotes'
        place = f"line {mark.line + 1}, column {mark.column + 1}"
        raise bad_input(key, source, f"is not valid YAML. {place}: {fault}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise bad_input(key, source, f"is not valid YAML: {str(error).splitlines()[0]}") from None


class _TreeBuilder:
    def __init__(self, events: Iterator[Any], key: str, source: str, most_nodes: int) -> None:
        self._most_nodes = most_nodes
        self._events, self._key, self._source = events, key, source
        self._nodes = self._deepest = 0
        self._scalar = functools.cache(_scalar)
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """Each anchor's value, and how many nodes and levels it stands for."""

    def document(self) -> Any:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        tree = self._build(next(self._events), 0) if next(starts, None) else None
        for start in starts:
            if self._build(next(self._events), 0) is not None:
                raise self._error(start, "starts a second document; remove the `---`")
        return tree

    def _build(self, event: Any, depth: int) -> Any:
        if type(event) is yaml.ScalarEvent and not (event.tag or event.anchor):
            self._nodes += 1
            if depth > self._deepest or self._nodes > self._most_nodes:
                self._count(event, 0, depth)
            return event.value if event.style else self._scalar(event.value)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(
                    event, f"uses *{event.anchor} before it is complete; define it first"
                )
            value, nodes, levels = self._anchors[event.anchor]
            self._count(event, nodes, depth + levels)
            return value
        if event.tag not in _PLAIN_TAGS:
            raise self._error(
                event, f"has the tag {event.tag}; a scenario is plain data, so drop it"
            )
        nodes_before, deepest_before, self._deepest = self._nodes, self._deepest, 0
        self._count(event, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.tag in ("!", f"{_CORE}str") or (event.style and not event.tag)
            value = event.value if is_text else _scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(depth)
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._nodes - nodes_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key in self._events:
            if type(key) is not yaml.ScalarEvent:
                if type(key) is yaml.MappingEndEvent:
                    break
                raise self._error(
                    key, "has a list, mapping or alias as a key; put the name in quotes"
                )
            value = self._build(next(self._events), depth + 1)
            if key.value == "<<" and not key.style:
                for parent in value if isinstance(value, list) else [value]:
                    if not isinstance(parent, dict):
                        raise self._error(key, "`<<` needs a mapping to merge")
                    inherited = parent | inherited
            elif key.value in own:
                raise self._error(key, f"repeats the key '{key.value}'; rename or remove one")
            else:
                own[key.value] = value
        return inherited | own if inherited else own

    def _sequence(self, depth: int) -> list[Any]:
        items = []
        for event in self._events:
            if type(event) is yaml.SequenceEndEvent:
                break
            items.append(self._build(event, depth + 1))
        return items

    def _count(self, event: Any, nodes: int, depth: int) -> None:
        self._nodes += nodes
        if depth > self._deepest:
            self._deepest = depth
        if self._nodes > self._most_nodes:
            raise self._error(event, "expands past the limit of 10^6 nodes; use fewer aliases")
        if depth > MOST_DEPTH:
            raise self._error(event, f"nests past the limit of {MOST_DEPTH} levels")

    def _error(self, event: Any, fault: str) -> InputError:
        return bad_input(self._key, self._source, f"line {event.start_mark.line + 1} {fault}")


def _scalar(text: str) -> Any:
    if text[:1].isalpha():
        return _WORDS.get(text, text)
    if _DECIMAL.fullmatch(text):
        return spelt(float(text), text)
    if _DECIMAL_INTEGER.fullmatch(text):
        return int(text)
    if _OTHER_BASE.fullmatch(text):
        number = int(text, 0)
        return spelt(number, text) if number <= LARGEST_INTEGER else number
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    # `007` stays as typed: it may be a name, and where a number is wanted it reads as 7.
    return _WORDS.get(text, text)


def format_yaml(tree: Any) -> str:
    """Writes what YAML 1.1 and 1.2 readers agree on.

    `yaml.dump` takes several times as long, which would show in each run of a small `Model`.
    """
    events = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    _add_events([tree], events)
    events += yaml.DocumentEndEvent(), yaml.StreamEndEvent()
    return str(yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=10**9))


def _add_events(values: Iterable[Any], events: list[Any]) -> bool:
    """Returns whether all are scalars without quotes, which then share a line."""
    are_plain = True
    for value in values:
        if isinstance(value, _COLLECTIONS):
            is_mapping, are_plain = isinstance(value, dict), False
            start = (yaml.MappingStartEvent if is_mapping else yaml.SequenceStartEvent)(
                None, None, True
            )
            events.append(start)
            items = itertools.chain(*value.items()) if isinstance(value, dict) else value
            start.flow_style = _add_events(items, events)
            events.append(yaml.MappingEndEvent() if is_mapping else yaml.SequenceEndEvent())
        else:
            events.append(event := _scalar_event(value, value == 0 and repr(value)))
            are_plain = are_plain and not event.style
    return are_plain


@functools.lru_cache(maxsize=1024, typed=True)
def _scalar_event(value: Any, _zero: object) -> yaml.ScalarEvent:
    """`_zero` keeps 0.0 and -0.0 apart in the cache."""
    if isinstance(value, str):
        text, style = str(value), None if _SAFE_WORD.fullmatch(value) else '"'
    else:
        number = float(value) if isinstance(value, float) else value
        text, style = SafeRepresenter().represent_data(number).value, None
    return yaml.ScalarEvent(None, None, (True, True), text, style=style)
