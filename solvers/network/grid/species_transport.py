"""What moves each state across the grid: walls, obstacles, diffusion and drift."""

import math
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.network.config import NetworkConfig, SpeciesRow
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.terms import Motion, Terms
from wardian.solvers.transport.boundaries import Walls, WallValues, walls_of
from wardian.solvers.transport.faces import Faces, harmonic_faces, mean_faces
from wardian.solvers.transport.sensing import Sensed
from wardian.solvers.transport.stability import (
    excess_of,
    leaving_rate,
    stable_substeps,
    warn_of_upwinding,
)
from wardian.solvers.values.errors import NO_VALUE
from wardian.solvers.values.units import DIFFUSIVITY
from wardian.solvers.values.varying import Varying


class MovingSpecies(NamedTuple):
    """One state's diffusion and drift, as given."""

    name: str
    diffusion: Varying
    x: Varying
    z: Varying
    walls: Walls

    def velocity_at(self, tick: int) -> Faces:
        if self.x.series is not None and self.z.series is not None:
            return Faces(self.x.series.at(tick), self.z.series.at(tick))
        return mean_faces(self.x.at(tick), self.z.at(tick), self.walls)

    def diffusion_at(self, tick: int) -> Faces:
        series = self.diffusion.series
        cells = self.diffusion.at(tick) if series is None else series.at(tick)
        return harmonic_faces(cells, self.walls)

    def steady_for(self, tick: int) -> int:
        return min(given.steady_for(tick) for given in (self.diffusion, self.x, self.z))


class SpeciesTransport:
    def __init__(self, model: NetworkModel, config: NetworkConfig, inputs: Inputs) -> None:
        self.walls = walls_of(config.boundary, inputs.grid)
        units = {row.units for row in config.species.values()}
        shared = units.pop() if len(units) == 1 else None
        self.wall_values = WallValues(config.boundary, inputs, shared)
        """They are the same for every state."""
        self.free: Array = inputs.field("obstacles", config.obstacles, low=-math.inf) == 0
        self._has_obstacles = not self.free.all()
        self.moving: dict[int, MovingSpecies] = {}
        """By index, the states that diffuse or drift."""
        for index, state in enumerate(model.states):
            row, key = config.species.get(state.name) or SpeciesRow(), f"species.{state.name}"
            given = row.diffusion, row.drift.x, row.drift.z
            if row.stock is None and any(not isinstance(g, int | float) or g for g in given):
                spread = inputs.varying(f"{key}.diffusion", row.diffusion, 0, math.inf, DIFFUSIVITY)
                x, z = inputs.varying_wind(f"{key}.drift", row.drift.x, row.drift.z)
                self.moving[index] = MovingSpecies(state.name, spread, x, z, self.walls)
        self._duration, self._inputs = config.tick_duration, inputs
        self._is_limited = config.scheme == "limited"

    def motions(self, terms: Terms) -> dict[int, Motion]:
        return {index: self._motion(terms, species) for index, species in self.moving.items()}

    def _motion(self, terms: Terms, species: MovingSpecies) -> Motion:
        half_cell = self._inputs.grid.spacing / 2
        rates = zip(species.velocity_at(1), species.diffusion_at(1), strict=True)
        if not self._is_limited and any(np.any(np.abs(v) * half_cell > d) for v, d in rates):
            warn_of_upwinding(self._inputs)
        drift = species.x, species.z
        return terms.motion(
            self.walls, self.wall_values, species.diffusion, drift, self.free, self._is_limited
        )

    def sensed(self, field: Floats, state: int | None, tick: int) -> Sensed:
        """To a species that does not move, open and Dirichlet walls are closed."""
        grid, free = self._inputs.grid, self.free if self._has_obstacles else None
        if state in self.moving:
            return Sensed(field, grid, self.walls, free, self.wall_values.at(max(tick, 1)))
        walls = Walls(*(wall if wall == "periodic" else "closed" for wall in self.walls))
        return Sensed(field, grid, walls, free)

    def check_trapped(self, initial: Floats) -> None:
        """A place on a map is easily put in a lake, and the run would then show nothing."""
        for index, species in self.moving.items() if self._has_obstacles else ():
            if initial[index].any() and not initial[index].any(where=self.free):
                remedy = "lies wholly inside `obstacles`, which it cannot leave; move it out"
                self._inputs.refuse_guess(f"species.{species.name}.initial", NO_VALUE, remedy)

    def check_substeps(self) -> None:
        """Refuse a state whose strongest diffusion and drift need too many substeps."""
        spacing = self._inputs.grid.spacing
        for species in self.moving.values():
            speed = species.x.largest + species.z.largest
            leaving = leaving_rate(4 * species.diffusion.largest, speed, 0.0, spacing, False)
            if excess := excess_of(stable_substeps(leaving * self._duration)):
                key = f"species.{species.name}.diffusion"
                cause = f"with a drift of {speed:g} and tick_duration {self._duration:g}"
                self._inputs.problem(key, species.diffusion.largest, f"{cause} this needs {excess}")
        self._inputs.check()
