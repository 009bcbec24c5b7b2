"""Where in the unit cube a study runs its model. SciPy places the points."""

import functools
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Floats, read_only

_MOST_SENT = 2**19


@dataclass(frozen=True)
class Design:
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
            return np.array(self._points[index])
        group, member = divmod(index, self.dimensions + 2)
        a, b = self._points[group].reshape(2, -1)
        if member < 2:
            return np.array(b if member else a)
        return np.asarray(np.where(np.arange(self.dimensions) == member - 2, b, a))

    def __getstate__(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        # A worker that is sent the points starts a third sooner, without `scipy.stats`.
        is_small = self.samples * self.dimensions <= _MOST_SENT
        return state | ({"_points": self._points} if is_small else {})

    @functools.cached_property
    def _points(self) -> Floats:
        from scipy.stats import qmc

        rng = np.random.default_rng(self.random_seed)
        if self.kind == "latin":
            return read_only(qmc.LatinHypercube(self.dimensions, rng=rng).random(self.samples))
        sobol = qmc.Sobol(self.dimensions * (2 if self.kind == "saltelli" else 1), rng=rng)
        return read_only(sobol.random_base2((self.samples - 1).bit_length())[: self.samples])
