"""What carries each state across the grid: walls, obstacles, diffusion and drift."""

import math
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import MOST_SUBSTEPS
from wardian.solvers.network.config import NetworkConfig, SpeciesRow
from wardian.solvers.network.model import Model
from wardian.solvers.transport import Faces, Walls, harmonic_faces, mean_faces
from wardian.solvers.transport.boundaries import WallValues, walls_of
from wardian.solvers.transport.rates import STABILITY_MARGIN
from wardian.solvers.transport.sensing import Sensed
from wardian.solvers.values.errors import NO_VALUE
from wardian.solvers.values.units import DIFFUSIVITY
from wardian.solvers.values.varying import Varying


class Carried(NamedTuple):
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


class Carriage:
    def __init__(self, model: Model, config: NetworkConfig, inputs: Inputs) -> None:
        self.walls = walls_of(config.boundary)
        self.held = WallValues(config.boundary, inputs)
        """The values at held walls, which are the same for every state."""
        self.free: Array = inputs.field("obstacles", config.obstacles, low=-math.inf) == 0
        self._has_obstacles = not self.free.all()
        self.carried: dict[int, Carried] = {}
        """By index, the states that diffuse or drift."""
        still = SpeciesRow()
        for index, state in enumerate(model.states):
            row, key = config.species.get(state.name) or still, f"species.{state.name}"
            if row.stock is None and (row.diffusion, row.drift) != (still.diffusion, still.drift):
                spread = inputs.varying(f"{key}.diffusion", row.diffusion, 0, math.inf, DIFFUSIVITY)
                x, z = inputs.varying_wind(f"{key}.drift", row.drift.x, row.drift.z)
                self.carried[index] = Carried(state.name, spread, x, z, self.walls)
        self._duration, self._inputs = config.tick_duration, inputs
        self.check_substeps()

    @property
    def wall_flows(self) -> tuple[str, ...]:
        """The names of the flows through these walls, as the surface has them."""
        escapes = "open" in self.walls or "outflow" in self.walls
        return ("escaped",) * escapes + ("entered",) * ("dirichlet" in self.walls)

    def sensed(self, field: Floats, state: int | None, tick: int) -> Sensed:
        """To a species that does not move, open and held walls are closed."""
        grid, free = self._inputs.grid, self.free if self._has_obstacles else None
        if state in self.carried:
            return Sensed(field, grid, self.walls, free, self.held.at(max(tick, 1)))
        walls = Walls(*(wall if wall == "periodic" else "closed" for wall in self.walls))
        return Sensed(field, grid, walls, free)

    def check_trapped(self, initial: Floats) -> None:
        """A place on a map is easily put in a lake, and the run would then show nothing."""
        for index, carried in self.carried.items() if self._has_obstacles else ():
            if initial[index].any() and not initial[index].any(where=self.free):
                remedy = "lies wholly inside `obstacles`, which it cannot leave; move it out"
                self._inputs.refuse_guess(f"species.{carried.name}.initial", NO_VALUE, remedy)

    def check_substeps(self) -> None:
        """Refuse a state whose strongest diffusion and drift need too many substeps."""
        spacing = self._inputs.grid.spacing
        for carried in self.carried.values():
            speed = carried.x.largest + carried.z.largest
            with np.errstate(over="ignore"):
                leaving = (4 * carried.diffusion.largest / spacing + speed) / spacing
            substeps = leaving * self._duration / STABILITY_MARGIN
            if not substeps <= MOST_SUBSTEPS:
                self._inputs.problem(
                    f"species.{carried.name}.diffusion",
                    carried.diffusion.largest,
                    f"with a drift of {speed:g} and tick_duration {self._duration:g} this needs "
                    f"{substeps:.3g} substeps a tick, past the limit of 10^7; lower one of them, "
                    "or widen grid.spacing",
                )
        self._inputs.check()
