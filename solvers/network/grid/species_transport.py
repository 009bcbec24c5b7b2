"""What moves each state across the grid: walls, obstacles, diffusion, drift and taxis."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.network.config import NetworkConfig, SpeciesRow
from wardian.solvers.network.grid.copying import ModelInTerms
from wardian.solvers.network.model.transport import StatedWall, is_moved, sides_of, stated_walls
from wardian.solvers.network.transport_config import Condition
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.system.model import SLOPE, NetworkModel
from wardian.solvers.system.terms import ByCell, Motion, Taxis
from wardian.solvers.transport.boundaries import FLOW_THROUGH, OF_STATED_FLUX, Walls, X, Z
from wardian.solvers.transport.faces import Faces, harmonic_faces, mean_faces
from wardian.solvers.transport.sensing import Sensed
from wardian.solvers.transport.stability import (
    excess_of,
    leaving_rate,
    stable_substeps,
    warn_of_upwinding,
)
from wardian.solvers.values.conversions import InUnits, PerTime, Target
from wardian.solvers.values.errors import NO_VALUE
from wardian.solvers.values.series import Series
from wardian.solvers.values.timeline import FOR_EVER
from wardian.solvers.values.units import DIFFUSIVITY, SPEED, Dimension
from wardian.solvers.values.varying import Varying

_InTime: TypeAlias = Series | Node | None
"""As given, or an expression of the model."""
_HIGHEST = 1e100
_NOT_UNDER_EULER = "needs error control; remove `integrator: euler`"


class MovingSpecies(NamedTuple):
    """One state's transport, as given. A rate is 0 where an expression stands for it."""

    name: str
    diffusion: Varying
    x: Varying
    z: Varying
    walls: Walls
    beyond: Sequence[_InTime]
    """By side, the value or the flux that its wall states."""
    exchange: Sequence[_InTime]
    exits: Sequence[bool]
    """By side, whether the species' own boundary says `outflow`."""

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

    def values_at(self, tick: int) -> list[float]:
        """By side, those that are series, and else 0."""
        return [each.at(tick) if isinstance(each, Series) else 0.0 for each in self.beyond]


class SpeciesTransport:
    def __init__(self, model: NetworkModel, config: NetworkConfig, inputs: Inputs) -> None:
        self._model, self._config, self._inputs = model, config, inputs
        self._series: dict[str, Series] = {}
        self.free: Array = inputs.field("obstacles", config.obstacles, low=-math.inf) == 0
        self._has_obstacles = not self.free.all()
        self.moving: dict[int, MovingSpecies] = {}
        """By index, the states that move or that a wall feeds."""
        sharing: dict[str, set[str]] = {}
        for index, state in enumerate(model.states):
            row = config.species.get(state.name) or SpeciesRow()
            walls = stated_walls(config, state.name, inputs.grid)
            if row.stock is None and not is_moved(row):
                walls = self._of_one_that_stays(walls)
            if row.stock is None and (is_moved(row) or any(w.kind == "flux" for w in walls)):
                self.moving[index] = self._moving(state.name, row, walls)
                for each in filter(_feeds_all, walls):
                    sharing.setdefault(each.key, set()).add(state.name)
        self._refuse_shared(sharing)
        self._blocks = Walls(*(each.kind for each in stated_walls(config, None, inputs.grid)))
        self.walls = next((each.walls for each in self.moving.values()), self._blocks)
        """Under `euler`, every moving state has these."""
        kinds = {*self._blocks, *(wall for each in self.moving.values() for wall in each.walls)}
        self.flows = tuple({flow: 0 for wall, flow in FLOW_THROUGH.items() if wall in kinds})
        """The names of those through walls."""

    def motions(self, model: ModelInTerms) -> dict[int, Motion]:
        return {index: self._motion(model, index) for index in self.moving}

    def check_scheme(self) -> None:
        half_cell = self._inputs.grid.spacing / 2
        for species in self.moving.values() if self._config.scheme == "upwind" else ():
            rates = zip(species.velocity_at(1), species.diffusion_at(1), strict=True)
            if any(np.any(np.abs(v) * half_cell > d) for v, d in rates):
                warn_of_upwinding(self._inputs)

    def values_at(self, tick: int) -> Floats:
        """On (state, side), the Dirichlet values that are series."""
        values = np.zeros((len(self._model.states), len(Walls._fields)))
        for state, species in self.moving.items():
            values[state] = species.values_at(tick)
        return values

    def values_steady_for(self, tick: int) -> int:
        return min((each.steady_for(tick) for each in self._series.values()), default=FOR_EVER)

    def sensed(self, field: Floats, state: int | None, tick: int) -> Sensed:
        """A wall counts as closed unless it wraps, or gives what moves a value that is a series."""
        grid, free = self._inputs.grid, self.free if self._has_obstacles else None
        if state not in self.moving:
            walls = Walls(*(wall if wall == "periodic" else "closed" for wall in self._blocks))
            return Sensed(field, grid, walls, free)
        species = self.moving[state]
        walls = Walls(
            *(
                "closed" if wall in OF_STATED_FLUX or isinstance(value, Node) else wall
                for wall, value in zip(species.walls, species.beyond, strict=True)
            )
        )
        return Sensed(field, grid, walls, free, tuple(species.values_at(max(tick, 1))))

    def check_trapped(self, initial: Floats) -> None:
        """A place on a map is easily put in a lake, and the run would then show nothing."""
        for index, species in self.moving.items() if self._has_obstacles else ():
            if initial[index].any() and not initial[index].any(where=self.free):
                remedy = "lies wholly inside `obstacles`, which it cannot leave; move it out"
                self._inputs.refuse_guess(f"species.{species.name}.initial", NO_VALUE, remedy)

    def check_plain_steps(self) -> None:
        """Refuse what `euler` cannot move, or not within a fair number of substeps."""
        for key in dict.fromkeys(self._beyond_euler()):
            self._inputs.problem(key, NO_VALUE, _NOT_UNDER_EULER)
        spacing, duration = self._inputs.grid.spacing, self._config.tick_duration
        for species in self.moving.values():
            speed = species.x.largest + species.z.largest
            leaving = leaving_rate(4 * species.diffusion.largest, speed, 0.0, spacing, False)
            if excess := excess_of(stable_substeps(leaving * duration)):
                key = f"species.{species.name}.diffusion"
                cause = f"with a drift of {speed:g} and tick_duration {duration:g}"
                self._inputs.problem(key, species.diffusion.largest, f"{cause} this needs {excess}")
        self._inputs.check()

    def _beyond_euler(self) -> Iterator[str]:
        yield from self._model.transport
        for state, species in self.moving.items():
            if state in self._model.storage:
                has_pores = self._config.species[species.name].porosity is not None
                yield f"species.{species.name}.{'porosity' if has_pores else 'retardation'}"
            stated = stated_walls(self._config, species.name, self._inputs.grid)
            for wall, shared in zip(stated, self.walls, strict=True):
                if wall.kind in OF_STATED_FLUX or wall.kind != shared:
                    yield wall.key

    def _of_one_that_stays(self, walls: Sequence[StatedWall]) -> list[StatedWall]:
        """Only a flux of its own can reach it."""
        for key, wall in dict(walls).items():
            if key.startswith("species") and isinstance(wall, Condition) and wall.kind != "flux":
                remedy = "cannot reach a species that does not move; add `diffusion` or `drift`"
                self._inputs.problem(key, NO_VALUE, remedy)
        closed = StatedWall("boundary", "closed")
        return [w if w.kind == "flux" and not w.is_the_blocks else closed for w in walls]

    def _refuse_shared(self, sharing: Mapping[str, set[str]]) -> None:
        for key, names in sharing.items():
            if len(names) > 1:
                first, second, *others = sorted(names)
                listed = f"{first}, {second} and others" if others else f"{first} and {second}"
                remedy = f"would feed {listed} alike; give each its own, as species.{first}.{key}"
                self._inputs.refuse_guess(key, NO_VALUE, remedy)

    def _moving(self, name: str, row: SpeciesRow, walls: Sequence[StatedWall]) -> MovingSpecies:
        inputs, key = self._inputs, f"species.{name}"
        diffusion, x, z = (
            0.0 if isinstance(rate, str) else rate
            for rate in (row.diffusion, row.drift.x, row.drift.z)
        )
        kinds = Walls(*(each.kind for each in walls))
        for axis in X, Z:
            if kinds.along(axis).count("periodic") == 1:
                low, high = sides_of(inputs.grid)[2 * axis :][:2]
                remedy = f"periodic walls come in pairs; make both {low} and {high} so, or neither"
                inputs.problem(f"{key}.boundary", NO_VALUE, remedy)
        return MovingSpecies(
            name,
            inputs.varying(f"{key}.diffusion", diffusion, 0, math.inf, DIFFUSIVITY),
            *inputs.varying_wind(f"{key}.drift", x, z),
            walls=kinds,
            beyond=[self._in_time(w, "flux" if w.kind == "flux" else "value", row) for w in walls],
            exchange=[self._in_time(each, "exchange", row) for each in walls],
            exits=[each.kind == "outflow" and not each.is_the_blocks for each in walls],
        )

    def _in_time(self, stated: StatedWall, part: str, row: SpeciesRow) -> _InTime:
        key, given = f"{stated.key}.{part}", getattr(stated.wall, part, None)
        if given is None or isinstance(given, str):
            return self._model.transport.get(key)
        if key not in self._series:
            low = -_HIGHEST if part == "flux" or (part == "value" and row.signed) else 0.0
            amount = row.units and f"({row.units}) m"
            wanted: dict[str, Dimension | Target]
            wanted = {"value": InUnits(row.units), "flux": PerTime(amount), "exchange": SPEED}
            self._series[key] = self._inputs.series(key, given, low, _HIGHEST, True, wanted[part])
            if part == "flux":
                self._inputs.require_amount(amount, {key: 1.0})
        return self._series[key]

    def _motion(self, model: ModelInTerms, state: int) -> Motion:
        terms, species, formulas = model.terms, self.moving[state], self._model.transport
        key, storage = f"species.{species.name}", self._model.storage.get(state)
        porosity = model.copy_of(storage.porosity) if storage else terms.graph.one

        def rate(part: str, given: Varying) -> Varying | ByCell:
            if f"{key}.{part}" in formulas:
                return ByCell(model.copy_of(formulas[f"{key}.{part}"]))
            is_plain = porosity == terms.graph.one or not given.largest
            return given if is_plain else ByCell(terms.input(given))

        def at_walls(stated: Sequence[_InTime]) -> list[Node]:
            return [
                terms.at_wall(model.copy_of(each), *divmod(side, 2))
                if isinstance(each, Node)
                else terms.input(each or 0.0)
                for side, each in enumerate(stated)
            ]

        taxis = None
        if f"{key}.taxis.up" in formulas:
            up, speed = (model.copy_of(formulas[f"{key}.taxis.{n}"]) for n in ("up", "speed"))
            taxis = Taxis(up, speed, terms.graph.input(SLOPE), species.exits)
        motion = terms.motion(
            species.walls,
            at_walls(species.beyond),
            rate("diffusion", species.diffusion),
            (rate("drift.x", species.x), rate("drift.z", species.z)),
            self.free,
            self._config.scheme == "limited",
        )
        exchange = at_walls(species.exchange)
        return motion._replace(exchange=exchange, taxis=(taxis, taxis), porosity=porosity)


def _feeds_all(stated: StatedWall) -> bool:
    """Whether it is the block's, and may bring something in."""
    amounts = (getattr(stated.wall, key, 0) for key in ("value", "flux"))
    return stated.is_the_blocks and any(amount != 0 for amount in amounts)
