"""Reaction equations as text, in two notations that differ in their arrows and their words.

In a mechanism's, which is Cantera's, a name may hold anything but a space, as `H3O+` and `CH2(S)`
do. In a network's, names are those of expressions, and a coefficient may be an expression.
"""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from wardian.solvers.numerics.expressions.parser import LABELS

ANY_GAS = "M"
_LONGEST = 100_000
_DECIMAL, _NAME = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)", r"[^\W\d]\w*"
_SPECIES = rf"{_NAME}(?:{LABELS})?"
_TOKEN = re.compile(rf"{_SPECIES}|{_DECIMAL}(?:[eE][-+]?[0-9]+)?|\S")
_IS_NAME = re.compile(_NAME)
# Without a space, `2E1` is two of the species E1.
_JOINED = re.compile(rf"({_DECIMAL})({_SPECIES})")
_FALLOFF_PARTNER = re.compile(r"\(\+\s*(\S+)\)(?=\s|$)")
_COUNT = re.compile(r"(?:[0-9]{1,6}(?:\.[0-9]{0,24})?|\.[0-9]{1,24})(?:[eE][-+]?[0-9]{1,3})?")
_SMALLEST_COUNT, _LARGEST_COUNT = 1e-24, 1e6
_ONE_WAY = "->", "-->", "=>", "→"


class _Notation(NamedTuple):
    arrow: re.Pattern[str]
    word: re.Pattern[str]
    mark: re.Pattern[str]
    """Finds each + that is a word of its own, and each bracket that may hide one."""
    arrow_remedy: str
    term_remedy: str

    def fault_in(self, term: str) -> ValueError:
        fault = f"has the term '{term}'" if term else "has a + with nothing beside it"
        return ValueError(f"{fault}; write terms such as {self.term_remedy}")


_MECHANISM = _Notation(
    arrow=re.compile(r"(<=>|=>|=(?<=\s=)(?=\s))"),
    word=re.compile(r"\S+"),
    mark=re.compile(r"\+(?<!\S\+)(?!\S)"),
    arrow_remedy="needs one arrow: <=> if it is reversible, or else =>",
    term_remedy="`2 NO2`, with spaces around each +",
)
_NETWORK = _Notation(
    arrow=re.compile(r"(<->|<=>|<-->|-->|->|=>|→|⇌|↔)"),
    word=_TOKEN,
    mark=_TOKEN,
    arrow_remedy="needs one arrow, as in `2 A + B -> C`, `-> A`, `A ->` or `A <-> B`",
    term_remedy="`A`, `2 A` or `(1 - share) A`",
)


class Term(NamedTuple):
    coefficient: str
    """As written, and empty for 1."""
    species: str


def _sides(text: str, notation: _Notation) -> tuple[str, str, bool]:
    """The left, the right, and whether it goes both ways."""
    if len(text) > _LONGEST:
        raise ValueError(f"passes the limit of {_LONGEST} characters; split it")
    parts = notation.arrow.split(text)
    if len(parts) != 3:
        raise ValueError(notation.arrow_remedy)
    return parts[0], parts[2], parts[1] not in _ONE_WAY


def _terms(side: str, notation: _Notation) -> list[str]:
    """A + outside brackets parts them."""
    terms, start, depth = [], 0, 0
    for mark in notation.mark.finditer(side):
        if mark[0] != "+":
            depth += (mark[0] == "(") - (mark[0] == ")")
        elif not depth:
            terms.append(side[start : mark.start()].strip())
            start = mark.end()
    return [*terms, side[start:].strip()]


def _term(text: str, notation: _Notation) -> Term:
    """Its last word is its species."""
    if not text:
        raise notation.fault_in(text)
    species = notation.word.findall(text)[-1]
    return Term(text.removesuffix(species).rstrip(), species)


def is_name(text: str) -> bool:
    return bool(_IS_NAME.fullmatch(text)) and text not in ("and", "or", "not")


def parse_symbolic(text: str) -> tuple[list[Term], list[Term], bool]:
    """A network's left, right, and whether it goes both ways. Raises `ValueError` with a remedy."""
    before, after, reversible = _sides(text, _NETWORK)
    left, right = (
        [] if side.strip() in ("", "0", "∅") else list(map(_symbolic, _terms(side, _NETWORK)))
        for side in (before, after)
    )
    if not left and not right:
        raise ValueError("names no species; put one on either side of the arrow")
    return left, right, reversible


def _symbolic(text: str) -> Term:
    if joined := _JOINED.fullmatch(text):
        return Term(joined[1], joined[2])
    coefficient, species = _term(text, _NETWORK)
    coefficient = coefficient.removesuffix("*").rstrip()
    if not is_name(species.partition("[")[0]) or coefficient.endswith(("-", "/", "^")):
        raise _NETWORK.fault_in(text)
    return Term(coefficient, species)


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
    """A mechanism's. Raises `ValueError` with a remedy."""
    before, after, reversible = _sides(text, _MECHANISM)
    (left, body), (right, other_body) = _counted(before), _counted(after)
    if body != other_body:
        raise ValueError("names a third body on one side only; write it alike on both")
    return Equation(left, right, reversible, *body)


def _counted(side: str) -> tuple[dict[str, float], tuple[str | None, bool]]:
    """The counts; and the third body, with whether it is one of falloff."""
    bodies: list[str] = []
    if "(+" in side:
        bodies, side = _FALLOFF_PARTNER.findall(side), _FALLOFF_PARTNER.sub(" ", side)
    falloff, counts = bool(bodies), dict[str, float]()
    for text in _terms(side, _MECHANISM) if side.strip() else ():
        if text == ANY_GAS:
            bodies.append(ANY_GAS)
        else:
            name, count = _count(text)
            counts[name] = counts.get(name, 0.0) + count
    if len(bodies) > 1 or not counts:
        raise ValueError("needs a substance on each side, and at most one third body")
    return counts, (bodies[0] if bodies else None, falloff)


@functools.lru_cache(maxsize=4096)
def _count(text: str) -> tuple[str, float]:
    coefficient, name = _term(text, _MECHANISM)
    is_number = not coefficient or _COUNT.fullmatch(coefficient)
    if not (is_number and _SMALLEST_COUNT <= float(coefficient or 1) <= _LARGEST_COUNT):
        raise _MECHANISM.fault_in(text)
    return name, float(coefficient or 1)
