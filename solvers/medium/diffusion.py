"""Diffusion of a block's fields through a medium, as the medium stands."""

from collections.abc import Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import MOST_SUBSTEPS
from wardian.solvers.contract.steps import Step
from wardian.solvers.medium.process import Conductances, Medium, aligned_float32
from wardian.solvers.transport.diffusion import InPlaceDiffusion
from wardian.solvers.transport.stability import excess_of, stable_substeps


class MediumDiffusion:
    """For diffusion coefficients by config key. With no medium the permeability is 1."""

    def __init__(
        self,
        diffusions: Mapping[str, float],
        kernel: InPlaceDiffusion,
        medium: Medium | None,
        duration: float,
        inputs: Inputs,
        is_implicit: bool,
    ) -> None:
        """If it `is_implicit`, the limit on substeps holds only once they are asked for."""
        self._diffusions, self._kernel, self._medium = diffusions, kernel, medium
        self._duration, self._inputs = duration, inputs
        self._uniform = Conductances.of(np.ones((1, inputs.grid.nx)))
        highest = 1.0 if medium is None else medium.highest_ever
        self._spreads, self._substeps = self._divide(highest, is_implicit)
        self._highest = None if is_implicit else highest
        self._prepared_for: Conductances | None = None
        self._steps: list[Step] | None = None

    def run(self, ticks: int) -> None:
        self._prepare()
        self._kernel.run(ticks)

    def steps(self) -> list[Step]:
        self._prepare()
        if self._steps is None:
            self._steps = self._kernel.steps()
        return self._steps

    def ticks_per_call(self, other_passes: int) -> int:
        """For a block that makes so many more passes over the grid in a tick. It may be 0."""
        self._prepare()
        return self._kernel.passes_per_call // max(1, other_passes + self._passes)

    def _prepare(self) -> None:
        faces = self._uniform if self._medium is None else self._medium.faces
        if faces is self._prepared_for:
            return
        if faces.highest != self._highest:
            divided = self._divide(faces.highest)
            self._inputs.check()
            self._highest, (self._spreads, self._substeps) = faces.highest, divided
        east, north = faces.east, faces.north
        if not self._inputs.periodic:
            east, north = (
                aligned_float32(east, east.shape),
                aligned_float32(north, self._inputs.grid.shape),
            )
            east[:, -1] = north[-1] = 0
        self._kernel.prepare(east, north, self._spreads, self._substeps)
        self._prepared_for, self._steps = faces, None
        self._passes = int(self._substeps[self._spreads > 0].sum())

    def _divide(self, highest: float, is_implicit: bool = False) -> tuple[Floats, Ints]:
        """Each field's a = D·max(p)·δ/h², and its substeps, for the leaving rate 4·D·max(p)/h²."""
        duration, h = self._duration, self._inputs.grid.spacing
        spreads, substeps = [], []
        for key, diffusion in self._diffusions.items():
            count = stable_substeps(4 * (diffusion * highest) * duration / (h * h))
            if excess := excess_of(count, is_implicit):
                cause = f"with permeability {highest:g} and tick_duration {duration:g}"
                self._inputs.problem(key, diffusion, f"{cause} needs {excess}")
                count = MOST_SUBSTEPS
            spreads.append(diffusion * highest * (duration / count) / (h * h))
            substeps.append(count)
        return np.array(spreads, np.float64), np.array(substeps, np.int64)
