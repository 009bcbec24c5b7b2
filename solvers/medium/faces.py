"""What the faces between cells conduct, on a periodic grid."""

from dataclasses import dataclass

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, aligned_zeros
from wardian.solvers.compiler.kernels import inlined, kernel


@dataclass(frozen=True)
class Faces:
    """The face east and north of each cell, as Float32 shares of the `highest` permeability.

    In a uniform medium one row stands for all.
    """

    east: Array
    north: Array
    highest: float

    @staticmethod
    def uniform(nx: int, permeability: float = 1.0) -> "Faces":
        return Faces(np.ones((1, nx), np.float32), np.ones((1, nx), np.float32), permeability)

    @staticmethod
    def of(permeability: Floats) -> "Faces":
        highest = float(permeability.max())
        if permeability.min() == highest:
            return Faces.uniform(permeability.shape[1], highest)
        east, north = (aligned_zeros(permeability.shape, np.float32) for _ in range(2))
        _fill(permeability, highest, east, north)
        return Faces(east, north, highest)

    def walled(self, shape: tuple[int, int]) -> "Faces":
        """With the faces shut across which the grid wraps round."""
        east, north = aligned_zeros(self.east.shape, np.float32), aligned_zeros(shape, np.float32)
        east[:], north[:] = self.east, self.north
        east[:, -1] = north[-1] = 0
        return Faces(east, north, self.highest)


@kernel
def _fill(permeability: Floats, highest: float, east: Array, north: Array) -> None:
    nz, nx = permeability.shape
    for z in range(nz):
        for x in range(nx):
            here = permeability[z, x] / highest
            east[z, x] = _harmonic_mean(here, permeability[z, (x + 1) % nx] / highest)
            north[z, x] = _harmonic_mean(here, permeability[(z + 1) % nz, x] / highest)


@inlined
def _harmonic_mean(p: float, q: float) -> float:
    return 2 * p * q / (p + q) if p > 0 and q > 0 else 0.0
