"""How a box's kernels call the model's code.

All its routines share one frame: two times, then the states, the parameters, the modes of the
switches, and each routine's results.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.expressions.program import Routine, run

TIME, UNTIL, STATES = range(3)
"""Places in the frame."""


class Call(NamedTuple):
    routine: Routine
    results: Floats
    """A part of the frame."""


@inlined
def call(code: Call, frame: Floats) -> Floats:
    run(code.routine, frame)
    return code.results


@kernel
def differ(these: Floats, those: Floats) -> bool:
    """A NaN does not differ from another."""
    for index in range(len(these)):
        a, b = these[index], those[index]
        if a != b and not (np.isnan(a) and np.isnan(b)):
            return True
    return False


@kernel
def copy(source: Floats, target: Floats) -> None:
    for index in range(len(target)):
        target[index] = source[index]
