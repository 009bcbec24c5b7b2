import copy
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.kernels import kernel, pack


class Step(NamedTuple):
    size: float
    is_taken: bool


class Parts(NamedTuple):
    values: np.ndarray
    column: int
    first: Step
    second: Step


@kernel
def take_steps(parts):
    for step in (parts.first, parts.second):
        if step.is_taken:
            parts.values[1, parts.column] += step.size
    return parts.values[1, parts.column]


def test_a_kernel_reads_parts_by_name_and_a_copy_has_its_own_arrays():
    values = np.zeros((2, 3))
    parts = pack(Parts(values, 2, Step(0.5, True), Step(8.0, False)))
    take_steps(parts)
    assert take_steps(copy.deepcopy(parts)) == 1.0
    assert values.tolist() == [[0, 0, 0], [0, 0, 0.5]]
