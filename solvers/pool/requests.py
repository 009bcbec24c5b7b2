"""The checks and the sharing behind the pool's operations on listed cells."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.contract.inputs import numbers
from wardian.solvers.numerics.float32 import LARGEST_FLOAT32
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.grid import Grid


@dataclass(frozen=True)
class Places:
    """The distinct flat `cells` of a request, and for each entry the one that it is `at`."""

    cells: Ints
    at: Ints

    @staticmethod
    def of(cells: ArrayLike, grid: Grid) -> "Places":
        pairs = np.asarray(cells)
        pairs = pairs.reshape(-1, 2) if pairs.shape in ((0,), (2,)) else pairs
        if pairs.ndim != 2 or pairs.shape[1] != 2 or (pairs.size and pairs.dtype.kind not in "iu"):
            raise bad_input("cells", pairs.tolist(), "give [x, z] pairs of whole numbers")
        x, z = pairs.astype(np.int64).T
        if (outside := (x < 0) | (x >= grid.nx) | (z < 0) | (z >= grid.nz)).any():
            remedy = f"is off the grid; give x below {grid.nx} and z below {grid.nz}, from 0"
            raise bad_input("cells", pairs[outside][0].tolist(), remedy)
        return Places(*np.unique(z * grid.nx + x, return_inverse=True))

    def amounts(self, key: str, given: ArrayLike) -> Floats:
        """One checked amount for each entry."""
        amounts = numbers(key, given)
        if amounts.shape not in ((), self.at.shape):
            remedy = f"give one number, or one for each of the {len(self.at)} cells"
            raise bad_input(key, amounts.tolist(), remedy)
        if (faulty := ~((amounts >= 0) & (amounts <= LARGEST_FLOAT32))).any():
            remedy = "give a number of at least 0 that does not overflow Float32 (3.4e38)"
            raise bad_input(key, amounts[faulty][0], remedy)
        return np.broadcast_to(amounts, self.at.shape)

    def gathered(self, amounts: Floats) -> Floats:
        """The amounts summed by cell."""
        return np.bincount(self.at, amounts, len(self.cells)).astype(np.float64)

    def shared(self, moved: Floats, amounts: Floats) -> Floats:
        """What moved in each cell, split among its entries in proportion to their amounts."""
        asked = self.gathered(amounts)[self.at]
        shares = np.divide(amounts, asked, out=np.zeros(len(asked)), where=asked > 0)
        return np.minimum(shares * moved[self.at], amounts)
