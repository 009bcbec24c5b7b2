"""Reaction equations as text."""

import re
from dataclasses import dataclass

ANY_GAS = "M"
_ARROWS = re.compile(r"<=>|=>|(?<=\s)=(?=\s)")
_FALLOFF_PARTNER = re.compile(r"\(\+\s*(\S+)\)(?=\s|$)")
_TERM = re.compile(r"(?:([0-9]{1,6}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})\s+)?(\S+)")


@dataclass(frozen=True)
class Equation:
    left: dict[str, float]
    right: dict[str, float]
    reversible: bool
    third_body: str | None
    """`M`, or the one substance in `(+AR)`."""
    falloff: bool


def parse_equation(text: str) -> Equation:
    """Raises `ValueError` with a remedy."""
    arrows = _ARROWS.findall(text)
    if len(arrows) != 1:
        raise ValueError("needs one arrow: <=> if it is reversible, or else =>")
    (left, *left_body), (right, *right_body) = map(_side, _ARROWS.split(text))
    if left_body != right_body:
        raise ValueError("names a third body on one side only; write it alike on both")
    third_body, falloff = left_body
    return Equation(left, right, arrows[0] != "=>", third_body, falloff)  # type: ignore[arg-type]


def _side(text: str) -> tuple[dict[str, float], str | None, bool]:
    bodies: list[str] = _FALLOFF_PARTNER.findall(text)
    falloff = bool(bodies)
    terms: dict[str, float] = {}
    for part in re.split(r"\s\+\s", _FALLOFF_PARTNER.sub(" ", text)):
        term = _TERM.fullmatch(part.strip())
        if term is None or float(term[1] or 1) == 0:
            remedy = "write terms such as `2 NO2`, with spaces around each +"
            raise ValueError(f"has the term '{part.strip()}'; {remedy}")
        if term[0] == ANY_GAS:
            bodies.append(ANY_GAS)
        else:
            terms[term[2]] = terms.get(term[2], 0.0) + float(term[1] or 1)
    if len(bodies) > 1 or not terms:
        raise ValueError("needs a substance on each side, and at most one third body")
    return terms, bodies[0] if bodies else None, falloff
