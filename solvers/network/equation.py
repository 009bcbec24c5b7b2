"""A reaction's equation as text."""

import re
from typing import NamedTuple

_ARROW = re.compile(r"<->|<=>|<-->|-->|->|=>|→|⇌|↔")
_BOTH_WAYS = {"<->", "<=>", "<-->", "⇌", "↔"}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(rf"{_NAME}|{_NUMBER}|\S")
# Without a space, `2E1` is two of the species E1.
_JOINED = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({_NAME})")
_IS_NAME = re.compile(_NAME)
_LONGEST = 100_000


class Term(NamedTuple):
    coefficient: str
    """An expression, or nothing for 1."""
    species: str


class Equation(NamedTuple):
    left: list[Term]
    right: list[Term]
    reversible: bool


def is_name(text: str) -> bool:
    return bool(_IS_NAME.fullmatch(text)) and text not in ("and", "or", "not")


def parse_equation(text: str) -> Equation:
    """Raises `ValueError` with a remedy."""
    if len(text) > _LONGEST:
        raise ValueError(f"passes the limit of {_LONGEST} characters; split it")
    arrows = _ARROW.findall(text)
    if len(arrows) != 1:
        raise ValueError("needs one arrow, as in `2 A + B -> C`, `-> A`, `A ->` or `A <-> B`")
    left, right = map(_side, _ARROW.split(text))
    if not left and not right:
        raise ValueError("names no species; put one on either side of the arrow")
    return Equation(left, right, arrows[0] in _BOTH_WAYS)


def _side(text: str) -> list[Term]:
    if text.strip() in ("", "0", "∅"):
        return []
    parts, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] == "(") - (token[0] == ")")
        if token[0] == "+" and not depth:
            parts.append(text[start : token.start()])
            start = token.end()
    return [_term(part.strip()) for part in (*parts, text[start:])]


def _term(text: str) -> Term:
    if joined := _JOINED.fullmatch(text):
        return Term(joined[1], joined[2])
    tokens = _TOKEN.findall(text)
    if tokens and is_name(tokens[-1]):
        coefficient = text.removesuffix(tokens[-1]).rstrip().removesuffix("*").rstrip()
        if not coefficient.endswith(("-", "/", "^")):
            return Term(coefficient, tokens[-1])
    fault = f"has the term '{text}'" if text else "has a + with nothing beside it"
    raise ValueError(f"{fault}; write terms such as `A`, `2 A` or `(1 - share) A`")
