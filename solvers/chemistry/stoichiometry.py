"""What the two sides of an equation hold of each conserved thing."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from wardian.solvers.chemistry.equation import Equation

_ROUNDING = 1e-14


class Imbalance(NamedTuple):
    thing: str
    left: float
    right: float

    def __str__(self) -> str:
        return f"{self.thing} is {self.left:.15g} on the left and {self.right:.15g} on the right"


def imbalances(equation: Equation, contents: Mapping[str, Mapping[str, float]]) -> list[Imbalance]:
    """`contents` gives what a unit of each substance holds, such as its atoms by element."""

    def held(side: Mapping[str, float], thing: str) -> float:
        return math.fsum(contents[name].get(thing, 0.0) * count for name, count in side.items())

    things = sorted({thing for content in contents.values() for thing in content})
    totals = (Imbalance(t, held(equation.left, t), held(equation.right, t)) for t in things)
    return [total for total in totals if abs(total.left - total.right) > _ROUNDING * total.left]
