"""Reaction equations as text."""

import re
from dataclasses import dataclass
from typing import NamedTuple

ANY_GAS = "M"
_ARROWS = re.compile(r"<=>|=>|(?<=\s)=(?=\s)")
_FALLOFF_PARTNER = re.compile(r"\(\+\s*(\S+)\)(?=\s|$)")
_TERM = re.compile(r"(?:(?P<count>[0-9]{1,6}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})\s+)?(?P<name>\S+)")


@dataclass(frozen=True)
class Equation:
    left: dict[str, float]
    right: dict[str, float]
    reversible: bool
    third_body: str | None
    """`M`, or the one substance in `(+AR)`."""
    falloff: bool


class _Side(NamedTuple):
    terms: dict[str, float]
    third_body: str | None
    falloff: bool


def parse_equation(text: str) -> Equation:
    """Raises `ValueError` with a remedy."""
    arrows = _ARROWS.findall(text)
    if len(arrows) != 1:
        raise ValueError("needs one arrow: <=> if it is reversible, or else =>")
    left, right = map(_side, _ARROWS.split(text))
    if (left.third_body, left.falloff) != (right.third_body, right.falloff):
        raise ValueError("names a third body on one side only; write it alike on both")
    return Equation(left.terms, right.terms, arrows != ["=>"], left.third_body, left.falloff)


def _side(text: str) -> _Side:
    bodies: list[str] = _FALLOFF_PARTNER.findall(text)
    falloff = bool(bodies)
    terms: dict[str, float] = {}
    for part in re.split(r"\s\+\s", _FALLOFF_PARTNER.sub(" ", text)):
        term = _TERM.fullmatch(part.strip())
        if term is None or float(term["count"] or 1) == 0:
            remedy = "write terms such as `2 NO2`, with spaces around each +"
            raise ValueError(f"has the term '{part.strip()}'; {remedy}")
        if term.group() == ANY_GAS:
            bodies.append(ANY_GAS)
        else:
            terms[term["name"]] = terms.get(term["name"], 0.0) + float(term["count"] or 1)
    if len(bodies) > 1 or not terms:
        raise ValueError("needs a substance on each side, and at most one third body")
    return _Side(terms, bodies[0] if bodies else None, falloff)
