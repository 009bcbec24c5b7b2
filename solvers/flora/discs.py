"""Discs of cells. A radius r covers the offsets with dx² + dz² ≤ r², within rounding."""

import math
from typing import Any

import numpy as np

from wardian.solvers.compiler.kernels import inlined
from wardian.solvers.values.geometry import ROUNDING

_WITH_RIM = 1 + ROUNDING


@inlined
def disc_limit(radius: float) -> float:
    """The largest dx² + dz² inside. In Float64 the square of √13 falls just short of 13."""
    return float(np.floor(radius * radius * _WITH_RIM))


def disc_cells(radius: float) -> int:
    """The cells of a whole disc, on the grid or not."""
    limit = int(radius * radius * _WITH_RIM)
    reach = math.isqrt(limit)
    return sum(2 * math.isqrt(limit - dz * dz) + 1 for dz in range(-reach, reach + 1))


@inlined
def disc_rows(stand: Any, radius: float, nz: int) -> tuple[int, int]:
    """The range of rows of the grid that a disc around a stand touches."""
    reach = int(np.sqrt(disc_limit(radius)))
    return max(stand.z - reach, 0), min(stand.z + reach + 1, nz)


@inlined
def disc_span(stand: Any, radius: float, z: int, nx: int) -> tuple[int, int]:
    """The range of flat cell indices that it covers in one of those rows."""
    dz = z - stand.z
    reach = int(np.sqrt(disc_limit(radius) - dz * dz))
    start = z * nx
    return start + max(stand.x - reach, 0), start + min(stand.x + reach + 1, nx)
