"""Transport between two half ticks of reaction, at second order in its duration.

The transport engine's substeps are of first order. Taking s of them, each 1/(s − 1) of a stretch
long, and keeping 1/s of the start cancels that error and makes no cell negative. The limited
scheme's drift is of second order as it is, so half of it comes before diffusion and half after.
"""

from collections.abc import Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.network.grid.species_transport import MovingSpecies, SpeciesTransport
from wardian.solvers.numerics.summation import VALUE, accumulate
from wardian.solvers.transport import ledger
from wardian.solvers.transport.engine import FieldForcing, FieldTransport
from wardian.solvers.transport.faces import Faces
from wardian.solvers.transport.stability import warn_of_upwinding

_STILL = Faces(0.0, 0.0)
# What one blend keeps of the start would stand out as a spike after a long tick.
_MOST_BLENDS = 4


class SplitTransport:
    def __init__(
        self,
        transport: SpeciesTransport,
        states: Floats,
        scheme: str,
        inputs: Inputs,
        threads: int | None,
    ) -> None:
        """It changes `states` in place."""
        self._transport, self._states = transport, states
        self._movers = {
            index: _Mover(species, transport, scheme, inputs, threads)
            for index, species in transport.moving.items()
        }
        self._flows = {name: np.zeros((len(states), 2)) for name in transport.walls.flows}

    @property
    def flows(self) -> Mapping[str, Floats]:
        return {name: totals[:, VALUE] for name, totals in self._flows.items()}

    def arrays(self) -> Mapping[str, Array]:
        return self._flows

    def forget(self) -> None:
        """Call this when a series has been set."""
        for mover in self._movers.values():
            mover.prepared = range(0)

    def move(self, tick: int, duration: float) -> None:
        forcing = FieldForcing(self._transport.wall_values.at(tick))
        for index, mover in self._movers.items():
            moved = mover.move(self._states[index], tick, duration, forcing)
            for name, totals in self._flows.items():
                accumulate(totals[index], moved[name])


class _Mover:
    def __init__(
        self,
        species: MovingSpecies,
        transport: SpeciesTransport,
        scheme: str,
        inputs: Inputs,
        threads: int | None,
    ) -> None:
        self._species, self._inputs, self._is_limited = species, inputs, scheme == "limited"
        self._settings = transport.free, transport.walls, inputs.grid.spacing, threads
        self._engines: dict[str, FieldTransport] = {}
        self.prepared, self._duration = range(0), 0.0
        self._drifts_apart, self._blends, self._substeps = False, 0, 0

    def move(
        self, field: Floats, tick: int, duration: float, forcing: FieldForcing
    ) -> dict[str, float]:
        """Returns what crossed the walls, inward positive."""
        if tick not in self.prepared or duration != self._duration:
            self._prepare(tick, duration)
        moved = {"escaped": 0.0, "entered": 0.0}

        def run(name: str, ticks: int, share: float) -> None:
            engine = self._engines[name]
            engine.field[:], engine.ledger[:] = field, 0.0
            engine.run(ticks, forcing)
            _blend(field.reshape(-1), engine.field.reshape(-1), share)
            moved["escaped"] += share * engine.ledger[ledger.ESCAPED, VALUE]
            moved["entered"] += share * engine.ledger[ledger.ENTERED, VALUE]

        if self._drifts_apart:
            run("drift", 1, 1.0)
        for _ in range(self._blends):
            run("blended", self._substeps + 1, self._substeps / (self._substeps + 1))
        if self._drifts_apart and self._blends:
            run("drift", 1, 1.0)
        return moved

    def _prepare(self, tick: int, duration: float) -> None:
        species = self._species
        velocity, diffusion = species.velocity_at(tick), species.diffusion_at(tick)
        self._drifts_apart = self._is_limited and any(map(np.any, velocity))
        blended = _STILL if self._is_limited else velocity
        self._blends = 0
        if any(map(np.any, (*blended, *diffusion))):
            engine = self._engine("blended")
            needed = engine.prepare(blended, diffusion, 0.0, duration)
            self._blends = min(needed, _MOST_BLENDS)
            self._substeps, stretch = -(-needed // self._blends), duration / self._blends
            while (
                needed > 1 and engine.prepare(blended, diffusion, 0, stretch / self._substeps) > 1
            ):
                self._substeps += 1
        if self._drifts_apart:
            share = 0.5 if self._blends else 1.0
            self._engine("drift").prepare(velocity, _STILL, 0.0, share * duration)
        half_cell = self._inputs.grid.spacing / 2
        if any(np.any(np.abs(v) * half_cell > d) for v, d in zip(blended, diffusion, strict=True)):
            warn_of_upwinding(self._inputs)
        self.prepared, self._duration = range(tick, tick + species.steady_for(tick)), duration

    def _engine(self, name: str) -> FieldTransport:
        if name not in self._engines:
            # Blending cancels the error of first-order substeps, and would add one to Heun's.
            scheme = "limited" if name == "drift" else "upwind"
            free, walls, spacing, threads = self._settings
            field = np.zeros(self._inputs.grid.shape)
            self._engines[name] = FieldTransport(field, free, walls, scheme, spacing, threads)
        return self._engines[name]


@kernel
def _blend(field: Floats, moved: Floats, share: float) -> None:
    for cell in range(len(field)):
        field[cell] = (
            moved[cell] if share == 1 else field[cell] + share * (moved[cell] - field[cell])
        )
