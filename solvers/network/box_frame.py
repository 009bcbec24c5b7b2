"""How a box's kernels call the model's code.

All its routines share one frame: two times, then the states, the parameters, the modes of the
switches, and each routine's results.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.numerics.expressions.program import Routine, run

TIME, UNTIL, STATES = range(3)
"""Places in the frame."""


class Call(NamedTuple):
    routine: Routine
    results: Floats
    """A part of the frame."""


@inlined
def call(code: Call, frame: Floats) -> None:
    run(code.routine, frame)


@out_of_line
def differ(code: Call, frame: Floats, before: Floats) -> bool:
    """Whether the results are not as before. A NaN does not differ from another."""
    call(code, frame)
    for index in range(len(before)):
        a, b = code.results[index], before[index]
        if a != b and not (np.isnan(a) and np.isnan(b)):
            return True
    return False


@kernel
def copy(source: Floats, target: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]
