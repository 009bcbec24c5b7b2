"""What the kernels share.

A line is a row of cells with a margin: cell x, and the face to its west, are at `LANES + x`.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints

WEST, EAST, SOUTH, NORTH = range(4)
X, Z = range(2)
FORWARD, BACKWARD, REACH = range(3)
"""A face's shares. Upwind, its flux is FORWARD·(the cell before) − BACKWARD·(the cell after)."""
SPREAD, DRIFT = FORWARD, BACKWARD
"""The limited scheme keeps a = Dδ/h² and b = vδ/h in their place, and REACH is |b|(1 − |b|)."""
STRIP = 4 * LANES
"""So many faces in a line have one of `headings`."""

# What changes from one wind to the next. `sent` is what a plain cell sends towards each side.
# Comparing with `zero` takes one instruction, where LLVM spends two on a constant 0.
STEP = np.dtype(
    [("sent", np.float64, 4), ("survival", np.float64), ("zero", np.float64)]
    + [(name, np.bool_) for name in ("carries_x", "carries_z", "diffuses_apart")],
    align=True,
)
NO_SUPPLY = np.zeros((0, 0)), np.zeros(0)


class Shares(NamedTuple):
    """One substep's coefficients."""

    nx: int
    nz: int
    wraps_x: bool
    wraps_z: bool
    is_limited: bool
    step: Any
    """One `STEP`."""
    line_of: Ints
    """Each row's line in `faces` and `spans`. Rows that are alike share one, to stay in cache."""
    faces: Floats
    """By axis, share, line and column. Along z, a line has the faces to its row's south."""
    survival: Floats
    """A line for each row, or one for all."""
    spans: Array
    """For each line, the places where plain and other vectors end, in turn.

    `step` holds for all the cells of a plain vector, so that no face need be read.
    """
    headings: Array
    """By axis, line and strip: which way the limited scheme's faces drift."""


def line_width(nx: int) -> int:
    """An odd number of vectors, so that lines fall into different sets of the cache."""
    return (-(-nx // LANES) + 3 | 1) * LANES


def shared_if_alike(lines: Floats) -> Floats:
    """One line for all if they are the same, since that stays in cache."""
    is_alike = all(np.array_equal(lines[row], lines[0]) for row in (-1, len(lines) // 2))
    return lines[:1] if is_alike and (lines == lines[0]).all() else lines
