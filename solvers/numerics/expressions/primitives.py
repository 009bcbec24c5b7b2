"""The operations that a graph is made of, and what each gives for plain numbers.

Whatever runs a graph must give these bits. Truth is 1.0 or 0.0, and any number but 0 counts as
true. `min` and `max` pass a NaN on; `where` never sees the branch that it does not take.
"""

import math
import operator
from collections.abc import Callable

from wardian.solvers.numerics import elementary, special


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _rounded(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda a: math.copysign(rounding(a), a) if math.isfinite(a) else a


PRIMITIVES: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "neg": operator.neg,
    "abs": abs,
    "sqrt": lambda a: math.sqrt(a) if a >= 0.0 else math.nan,
    "floor": _rounded(math.floor),
    "ceil": _rounded(math.ceil),
    "min": lambda a, b: a if a < b or math.isnan(a) else b,
    "max": lambda a, b: a if a > b or math.isnan(a) else b,
    "lt": lambda a, b: float(a < b),
    "le": lambda a, b: float(a <= b),
    "eq": lambda a, b: float(a == b),
    "ne": lambda a, b: float(a != b),
    "and": lambda a, b: float(a != 0.0 and b != 0.0),
    "or": lambda a, b: float(a != 0.0 or b != 0.0),
    "not": lambda a: float(a == 0.0),
    "where": lambda condition, a, b: a if condition != 0.0 else b,
    "exp": elementary.exp,
    "log": elementary.ln,
    "pow": special.real_power,
    "sin": elementary.sin,
    "cos": elementary.cos,
    "atan": special.atan,
    "gamma": special.gamma,
}
