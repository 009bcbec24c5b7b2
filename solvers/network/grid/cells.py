"""A network in every cell: half a tick of reaction, a tick of transport, and the other half.

Reaction comes last so that what is fast has settled when the tick's values are read.
"""

from collections.abc import Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Refusal
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.grid.cell_events import CellEvents
from wardian.solvers.network.grid.reactor import CellReactions
from wardian.solvers.network.grid.species_transport import SpeciesTransport
from wardian.solvers.network.grid.splitting import SplitTransport
from wardian.solvers.network.model.faults import warn_of_negatives
from wardian.solvers.network.model.parameters import Parameters
from wardian.solvers.network.model.surroundings import Surroundings
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.values.tick_times import time_of

# The share of a species that one tick may misplace, beyond what the tolerances allow.
_MOST_MISPLACED, _TOLERANCES = 0.02, 10
# Before this tick, a sharp start may be all that the splitting gets wrong.
_FIRST_LOOK = 4
_MOST_BLUR = 1e-6


class CellsEngine:
    def __init__(
        self,
        model: NetworkModel,
        parameters: Parameters,
        config: NetworkConfig,
        inputs: Inputs,
        threads: int | None,
    ) -> None:
        self._config, self._inputs = config, inputs
        self.transport = transport = SpeciesTransport(model, config, inputs)
        fields = 3 * (len(model.states) + len(transport.moving)) + len(model.events) + 6
        inputs.reserve(8 * fields * inputs.grid.cells)
        self.states: Floats = np.array(parameters.initial, np.float64, order="C")
        self._surroundings = around = Surroundings(model, parameters, inputs.grid)
        around.move_to(1)
        self._events = CellEvents(around, self.states) if model.events else None
        self._reactor = CellReactions(around, self.states, config, threads)
        self._splitting = SplitTransport(transport, self.states, config.scheme, inputs, threads)
        self.peaks = self._reactor.peaks
        self._saved = {name: np.empty_like(array) for name, array in self._continuous().items()}

    @property
    def extents(self) -> Floats:
        return self._reactor.extents

    @property
    def flows(self) -> Mapping[str, Floats]:
        return {**self._splitting.flows, **({"events": self._events.added} if self._events else {})}

    def arrays(self) -> Mapping[str, Array]:
        events = self._events.arrays() if self._events else {}
        return {**self._continuous(), **events}

    def changed(self) -> None:
        self._surroundings.forget()
        self._splitting.forget()
        self.transport.check_substeps()

    def take_ticks(self, first: int, count: int) -> Refusal | None:
        around, config = self._surroundings, self._config
        for tick in range(first, first + count):
            around.move_to(tick)
            for name, array in self._continuous().items():
                self._saved[name][...] = array
            if self._is_time_to_look(tick):
                self._check_splitting(tick)
            end = time_of(tick, config.tick_duration)
            reason = self._take_tick(tick)
            if self._events and not reason:
                reason = self._events.apply(self.states, end)
            if reason:
                self._put_back()
                return Refusal(tick, reason)
            lowest, highest = self.states.min(axis=(1, 2)), self.states.max(axis=(1, 2))
            np.maximum(self.peaks, np.maximum(highest, -lowest), out=self.peaks)
            if lowest.min() < -config.negligible:
                warn_of_negatives(around, self.states, end, config.negligible, self._inputs)
        if self._reactor.worst_blur > _MOST_BLUR:
            self._inputs.warn(
                "integrator",
                "a condition on t cannot be located, since its terms cancel or it flips very "
                "often, so brief pulses may be missed; simplify it, or shorten the tick",
            )
        return None

    def _continuous(self) -> Mapping[str, Array]:
        return {"states": self.states, **self._reactor.arrays(), **self._splitting.arrays()}

    def _put_back(self) -> None:
        for name, array in self._continuous().items():
            array[...] = self._saved[name]

    def _take_tick(self, tick: int) -> str | None:
        if self.transport.moving:
            return self._split(tick, (0.5, 0.5), (1.0,))
        return self._split(tick, (1.0,), ())

    def _split(
        self, tick: int, reacting: tuple[float, ...], moving: tuple[float, ...]
    ) -> str | None:
        """React and move in turn, for these shares of the tick."""
        duration = self._config.tick_duration
        now = time_of(tick - 1, duration)
        for turn, share in enumerate(reacting):
            if share and (reason := self._reactor.cross(now, share * duration)):
                return reason
            now += share * duration
            if turn < len(moving):
                self._splitting.move(tick, moving[turn] * duration)
        return None

    def _is_time_to_look(self, tick: int) -> bool:
        """At ticks 4, 16, 64 and so on, or at the last of a shorter run."""
        if not (self.transport.moving and len(self.extents)):
            return False
        is_power_of_4 = tick.bit_count() == 1 and tick.bit_length() % 2 == 1
        is_due = is_power_of_4 if tick >= _FIRST_LOOK else tick == self._inputs.last_tick
        return is_due and "tick_duration" not in self._inputs.warned

    def _check_splitting(self, tick: int) -> None:
        """Try the tick split once and split twice, with the same substeps of transport in both."""
        results = []
        for reacting in (0.5, 0.0, 0.5), (0.25, 0.5, 0.25):
            reason = self._split(tick, reacting, (0.5, 0.5))
            results.append(self.states.reshape(len(self.states), -1).copy())
            self._put_back()
            if reason:
                return
        config, (once, twice) = self._config, results
        sizes = np.maximum(np.abs(once).sum(axis=1), np.abs(twice).sum(axis=1))
        allowed = _TOLERANCES * (config.rtol * sizes + config.negligible * once.shape[1])
        differences = np.abs(once - twice).sum(axis=1)
        shares = np.divide(differences, sizes, np.zeros(len(once)), where=differences > allowed)
        if shares.max() > _MOST_MISPLACED:
            name = self._surroundings.model.states[int(shares.argmax())].name
            self._inputs.warn(
                "tick_duration",
                f"reaction and transport take turns, and taking them twice as often in tick {tick} "
                f"changes {name} by {shares.max():.0%}; shorten it until the result settles",
            )
