"""What the two sides of an equation hold of each conserved thing."""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from wardian.solvers.chemistry.equation import Equation

_ROUNDING = 1e-14
# Cantera lets the two sides differ by this share of their sum.
_PRINTED_ROUNDING = 1e-4
_LARGEST_MENDING = 1e-2


class Imbalance(NamedTuple):
    thing: str
    left: float
    right: float

    def __str__(self) -> str:
        return f"{self.thing} is {self.left:.15g} on the left and {self.right:.15g} on the right"


def imbalances(equation: Equation, contents: Mapping[str, Mapping[str, float]]) -> list[Imbalance]:
    """`contents` gives what a unit of each substance holds, such as its atoms by element."""
    if _sums(equation.left, contents) == _sums(equation.right, contents):
        return []

    def held(side: Mapping[str, float], thing: str) -> float:
        return math.fsum(contents[name].get(thing, 0.0) * count for name, count in side.items())

    things = sorted({thing for content in contents.values() for thing in content})
    totals = (Imbalance(t, held(equation.left, t), held(equation.right, t)) for t in things)
    return [total for total in totals if abs(total.left - total.right) > _ROUNDING * total.left]


def _sums(
    side: Mapping[str, float], contents: Mapping[str, Mapping[str, float]]
) -> dict[str, float]:
    """Plain sums, which are exact for whole numbers."""
    sums: dict[str, float] = {}
    for name, count in side.items():
        for thing, amount in contents[name].items():
            sums[thing] = sums.get(thing, 0.0) + amount * count
    return sums


def unrounded(equation: Equation, contents: Mapping[str, Mapping[str, float]]) -> Equation | None:
    """The nearest equation that balances, if rounded coefficients keep this one from it.

    Whole coefficients stay as they are, where the others can make up the difference.
    """
    names, split = [*equation.left, *equation.right], len(equation.left)
    counts = [*equation.left.values(), *equation.right.values()]
    if all(map(float.is_integer, counts)):
        return None
    contents = {name: contents[name] for name in names}
    faults = imbalances(equation, contents)
    if not faults or any(
        abs(left - right) > _PRINTED_ROUNDING * (left + right) for _, left, right in faults
    ):
        return None
    balances = [
        [
            Fraction(contents[name].get(thing, 0.0)) * (1 if place < split else -1)
            for place, name in enumerate(names)
        ]
        for thing in sorted({thing for content in contents.values() for thing in content})
    ]
    for freedom in [0.0 if count.is_integer() else count for count in counts], counts:
        new = _projected(list(map(Fraction, counts)), list(map(Fraction, freedom)), balances)
        terms = list(zip(names, map(float, new), strict=True))
        fixed = replace(equation, left=dict(terms[:split]), right=dict(terms[split:]))
        near = all(abs(n - c) <= _LARGEST_MENDING * c for n, c in zip(new, counts, strict=True))
        if near and not imbalances(fixed, contents):
            return fixed
    return None


def _projected(
    counts: list[Fraction], freedom: list[Fraction], balances: list[list[Fraction]]
) -> list[Fraction]:
    """The counts with balance·counts = 0 and the least Σ change²/freedom, by Gram-Schmidt."""

    def dot(first: list[Fraction], second: list[Fraction]) -> Fraction:
        return sum((a * b for a, b in zip(first, second, strict=True)), Fraction())

    def less(vector: list[Fraction], times: Fraction, other: list[Fraction]) -> list[Fraction]:
        return [a - times * b for a, b in zip(vector, other, strict=True)]

    while balances:
        balance, *balances = balances
        move = [a * free for a, free in zip(balance, freedom, strict=True)]
        if norm := dot(balance, move):
            counts = less(counts, dot(balance, counts) / norm, move)
            balances = [less(other, dot(other, move) / norm, balance) for other in balances]
    return counts
