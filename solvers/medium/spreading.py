"""How many substeps diffusion takes through a medium."""

from collections.abc import Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import MOST_SUBSTEPS
from wardian.solvers.medium.faces import Faces
from wardian.solvers.medium.process import Medium

_STABILITY_MARGIN = 0.85
# A kernel hears no signal, so one call updates at most this many cells: under 0.1 s of work.
_UPDATES_PER_CALL = 20_000_000
_UPDATES_TO_START_A_ROW = 32


def passes_per_call(shape: tuple[int, ...]) -> int:
    """How many passes over a grid a kernel may make before it returns to Python."""
    nz, nx = shape
    return max(1, _UPDATES_PER_CALL // (nz * (nx + _UPDATES_TO_START_A_ROW)))


class Spreading:
    """For diffusion coefficients by config key. With no medium the permeability is 1."""

    def __init__(
        self,
        diffusions: Mapping[str, float],
        medium: Medium | None,
        duration: float,
        inputs: Inputs,
    ) -> None:
        self._diffusions, self._medium = diffusions, medium
        self._duration, self._inputs = duration, inputs
        self._uniform = Faces.uniform(inputs.grid.nx)
        self._unwalled = self._faces = self._uniform
        self._wall_in(self._uniform)
        self._highest = 1.0 if medium is None else medium.highest_ever
        self._substeps, self._shares = self._divide(self._highest)

    def plan(self) -> tuple[Faces, Ints, Floats]:
        """The faces as they stand, and each coefficient's substeps and share per face."""
        faces = self._uniform if self._medium is None else self._medium.faces
        if faces.highest != self._highest:
            divided = self._divide(faces.highest)
            self._inputs.check()
            self._highest, (self._substeps, self._shares) = faces.highest, divided
        if faces is not self._unwalled:
            self._wall_in(faces)
        return self._faces, self._substeps, self._shares

    def _wall_in(self, faces: Faces) -> None:
        self._unwalled = faces
        self._faces = faces if self._inputs.periodic else faces.walled(self._inputs.grid.shape)

    def _divide(self, highest: float) -> tuple[Ints, Floats]:
        """N = max(1, ceil(4·D·max(p)·T/h²/0.85)), and the share D·max(p)·(T/N)/h²."""
        duration, h = self._duration, self._inputs.grid.spacing
        with np.errstate(over="ignore", invalid="ignore"):
            fastest = np.array([*self._diffusions.values()]) * highest
            substeps = np.maximum(
                1.0, np.ceil(4 * fastest * duration / (h * h) / _STABILITY_MARGIN)
            )
            shares = fastest * (duration / substeps) / (h * h)
        for (key, diffusion), count in zip(self._diffusions.items(), substeps, strict=True):
            if not count <= MOST_SUBSTEPS:
                remedy = (
                    f"with permeability {highest:g} and tick_duration {duration:g} needs "
                    f"{count:.3g} substeps a tick, past the limit of 10^7; "
                    "lower one, or widen grid.spacing"
                )
                self._inputs.problem(key, diffusion, remedy)
        return np.fmin(substeps, MOST_SUBSTEPS).astype(np.int64), shares
