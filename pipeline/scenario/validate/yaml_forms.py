"""YAML for scenarios that differ only in numbers, which is laid out once and then filled in."""

import functools
import json
from typing import Any

from yaml.representer import SafeRepresenter

from wardian.pipeline.inputs.text.yaml_text import format_yaml

_BLANK = 1.23456789e300
_LONGEST_KEPT = 100_000


def filled_in(tree: Any) -> str:
    """What `format_yaml` gives for data as JSON holds it, at a small part of the cost."""
    text = json.dumps(tree)
    if len(text) > _LONGEST_KEPT or repr(_BLANK) in text:
        return format_yaml(tree)
    numbers: list[str] = []

    def blank(spelling: str) -> float:
        numbers.append(spelling if "." in spelling else _spelt(float(spelling)))
        return _BLANK

    pieces = _pieces(json.dumps(json.loads(text, parse_float=blank)))
    return "".join(piece + number for piece, number in zip(pieces, [*numbers, ""], strict=True))


def _spelt(number: float) -> str:
    return str(SafeRepresenter().represent_float(number).value)


@functools.lru_cache(maxsize=16)
def _pieces(form: str) -> list[str]:
    return format_yaml(json.loads(form)).split(repr(_BLANK))
