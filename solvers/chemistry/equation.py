"""Reaction equations as text."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

ANY_GAS = "M"
_ARROWS = re.compile(r"(<=>|=>|=(?<=\s=)(?=\s))")
_PLUS = re.compile(r"\s\+\s")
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
        names = [*self.left, *self.right, *filter(None, [self.third_body])]
        if list(map(rename, names)) == names:
            return self

        def side(terms: dict[str, float]) -> dict[str, float]:
            merged = dict.fromkeys(map(rename, terms), 0.0)
            for name, count in terms.items():
                merged[rename(name)] += count
            return merged

        body = self.third_body and rename(self.third_body)
        return Equation(side(self.left), side(self.right), self.reversible, body, self.falloff)


def parse_equation(text: str) -> Equation:
    """Raises `ValueError` with a remedy."""
    parts = _ARROWS.split(text)
    if len(parts) != 3:
        raise ValueError("needs one arrow: <=> if it is reversible, or else =>")
    (left, body), (right, other_body) = _side(parts[0]), _side(parts[2])
    if body != other_body:
        raise ValueError("names a third body on one side only; write it alike on both")
    return Equation(left, right, parts[1] != "=>", *body)


def _side(text: str) -> tuple[dict[str, float], tuple[str | None, bool]]:
    """The terms; and the third body, with whether it is one of falloff."""
    bodies: list[str] = []
    if "(+" in text:
        bodies, text = _FALLOFF_PARTNER.findall(text), _FALLOFF_PARTNER.sub(" ", text)
    falloff = bool(bodies)
    terms: dict[str, float] = {}
    for part in _PLUS.split(text):
        if (part := part.strip()) == ANY_GAS:
            bodies.append(ANY_GAS)
        else:
            name, count = _term(part)
            terms[name] = terms.get(name, 0.0) + count
    if len(bodies) > 1 or not terms:
        raise ValueError("needs a substance on each side, and at most one third body")
    return terms, (bodies[0] if bodies else None, falloff)


@functools.lru_cache(maxsize=4096)
def _term(text: str) -> tuple[str, float]:
    term = _TERM.fullmatch(text)
    if term is None or not _SMALLEST_COUNT <= float(term["count"] or 1) <= _LARGEST_COUNT:
        remedy = "write terms such as `2 NO2`, with spaces around each +"
        raise ValueError(f"has the term '{text}'; {remedy}")
    return term["name"], float(term["count"] or 1)
