"""Reaction equations as text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

ANY_GAS = "M"
_ARROWS = re.compile(r"<=>|=>|(?<=\s)=(?=\s)")
_FALLOFF_PARTNER = re.compile(r"\(\+\s*(\S+)\)(?=\s|$)")
_COUNT = r"(?:[0-9]{1,6}(?:\.[0-9]{0,24})?|\.[0-9]{1,24})(?:[eE][-+]?[0-9]{1,3})?"
_TERM = re.compile(rf"(?:(?P<count>{_COUNT})\s+)?(?P<name>\S+)")
_SMALLEST_COUNT, _LARGEST_COUNT = 1e-24, 1e6


@dataclass(frozen=True)
class Equation:
    left: dict[str, float]
    right: dict[str, float]
    reversible: bool
    third_body: str | None
    """`M`, or the one substance in `(+AR)`."""
    falloff: bool

    def __str__(self) -> str:
        def side(terms: dict[str, float]) -> str:
            text = " + ".join(
                name if count == 1 else f"{repr(count).removesuffix('.0')} {name}"
                for name, count in terms.items()
            )
            if self.falloff:
                return f"{text} (+{self.third_body})"
            return f"{text} + {self.third_body}" if self.third_body else text

        return f"{side(self.left)} {'<=>' if self.reversible else '=>'} {side(self.right)}"

    def renamed(self, rename: Callable[[str], str]) -> "Equation":
        def side(terms: dict[str, float]) -> dict[str, float]:
            merged = dict.fromkeys(map(rename, terms), 0.0)
            for name, count in terms.items():
                merged[rename(name)] += count
            return merged

        body = self.third_body and rename(self.third_body)
        return Equation(side(self.left), side(self.right), self.reversible, body, self.falloff)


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
        if term is None or not _SMALLEST_COUNT <= float(term["count"] or 1) <= _LARGEST_COUNT:
            remedy = "write terms such as `2 NO2`, with spaces around each +"
            raise ValueError(f"has the term '{part.strip()}'; {remedy}")
        if term.group() == ANY_GAS:
            bodies.append(ANY_GAS)
        else:
            terms[term["name"]] = terms.get(term["name"], 0.0) + float(term["count"] or 1)
    if len(bodies) > 1 or not terms:
        raise ValueError("needs a substance on each side, and at most one third body")
    return _Side(terms, bodies[0] if bodies else None, falloff)
