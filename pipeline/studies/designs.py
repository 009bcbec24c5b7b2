"""Where in the unit cube a study runs its model. SciPy places the points."""

import functools
from dataclasses import dataclass

import numpy as np

from wardian.solvers.compiler.arrays import Floats, read_only


@dataclass(frozen=True)
class Design:
    """It pickles as four numbers and words, and each process works out the points once."""

    kind: str
    samples: int
    dimensions: int
    random_seed: int

    @property
    def count(self) -> int:
        return self.samples * (self.dimensions + 2 if self.kind == "saltelli" else 1)

    def point(self, index: int) -> Floats:
        """Saltelli's come in groups: A, B, and then A with each coordinate in turn from B."""
        if self.kind != "saltelli":
            return np.array(_points(self)[index])
        group, member = divmod(index, self.dimensions + 2)
        a, b = _points(self)[group].reshape(2, -1)
        if member < 2:
            return np.array(b if member else a)
        return np.where(np.arange(self.dimensions) == member - 2, b, a)


@functools.lru_cache(maxsize=1)
def _points(design: Design) -> Floats:
    from scipy.stats import qmc

    rng = np.random.default_rng(design.random_seed)
    if design.kind == "latin":
        return read_only(qmc.LatinHypercube(design.dimensions, rng=rng).random(design.samples))
    sobol = qmc.Sobol(design.dimensions * (2 if design.kind == "saltelli" else 1), rng=rng)
    return read_only(sobol.random_base2((design.samples - 1).bit_length())[: design.samples])
