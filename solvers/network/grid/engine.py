"""A network as terms of a system: one of its own, or the one that it shares with its partners."""

import functools
import math
from collections.abc import Callable, Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Refusal
from wardian.solvers.contract.state import copied
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.grid.cell_events import CellEvents
from wardian.solvers.network.grid.copying import ModelInTerms
from wardian.solvers.network.grid.species_transport import SpeciesTransport
from wardian.solvers.network.model.faults import fault_in_transport, not_finite, warn_of_negatives
from wardian.solvers.network.model.parameters import Parameters
from wardian.solvers.network.model.surroundings import Surroundings
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.system.frames import Evaluator
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.planning import first_clock
from wardian.solvers.system.system import System, memory_for
from wardian.solvers.system.terms import Entries, Field, Terms
from wardian.solvers.values.tick_times import time_of

Trade = Callable[[float], Entries]
"""Where an amount is booked that, times this factor, is added to a borrowed species."""


class SystemEngine:
    def __init__(
        self,
        model: NetworkModel,
        parameters: Parameters,
        config: NetworkConfig,
        inputs: Inputs,
        threads: int | None,
    ) -> None:
        self._model, self._parameters, self._config = model, parameters, config
        self._inputs, self._threads = inputs, threads
        self._grid = grid = inputs.grid if parameters.initial.ndim > 1 else None
        self.transport = None if grid is None else SpeciesTransport(model, config, inputs)
        moves = bool(self.transport and (self.transport.moving or model.graph.integrals()))
        inputs.reserve(memory_for(parameters.initial.size, moves))
        self.states: Floats = np.array(parameters.initial, np.float64, order="C")
        self._surroundings = Surroundings(model, parameters, grid)
        count, cells = len(model.states), self.states[0].size
        self._extents = np.zeros((len(model.fluxes), 2))
        names = self.transport.flows if self.transport else ()
        self._flows = {name: np.zeros((count, 2)) for name in names}
        self._added = np.zeros((count, 2))
        self._were_true = np.zeros((len(model.events), cells), np.uint8)
        self.is_shared, self.is_alone = False, True
        """Whether its system is one of several blocks; whether nothing else acts between ticks."""
        self._in_terms: ModelInTerms | None = None
        self._indices: list[int] = []
        if self.transport:
            self.transport.check_scheme()

    @property
    def extents(self) -> Floats:
        return self._extents[:, VALUE]

    @property
    def flows(self) -> Mapping[str, Floats]:
        events = {"events": self._added} if self._model.events else {}
        return {name: totals[:, VALUE] for name, totals in (self._flows | events).items()}

    @property
    def peaks(self) -> Floats:
        return np.asarray(self.in_terms.terms.peaks[self._indices])

    @property
    def owed(self) -> Floats:
        return np.asarray(self.in_terms.terms.owed[self._indices] * self._own_share)

    def run_first_events(self) -> None:
        """What fails here is not kept, and fails again in the first tick."""
        if self._model.events:
            self._surroundings.move_to(1)
            started = CellEvents(self._surroundings, self.states).arrays()
            self._were_true[:], self._added[:] = (
                started["event_conditions"],
                started["added_by_events"],
            )

    def arrays(self) -> Mapping[str, Array]:
        own = {"states": self.states, "extents": self._extents, **self._flows}
        if self._model.events:
            own |= {"event_conditions": self._were_true, "added_by_events": self._added}
        return own if self.is_shared else own | _prefixed(self._system.arrays())

    def fresh_state(self, peaks: Floats) -> dict[str, Array]:
        """For a saved state that has none of the integrator's."""
        arrays = copied(self._system.arrays())
        for name in "clocks", "owed", "shown_owed", "all_owed":
            arrays[name][...] = first_clock() if name == "clocks" else 0.0
        arrays["peaks"][:], arrays["all_peaks"][:], arrays["is_disturbed"][()] = peaks, peaks, 1
        return _prefixed(arrays)

    def changed(self) -> None:
        self._surroundings.forget()
        if self.is_shared:
            return
        system = self._system
        if self._form != self._present_form():
            del self._system
            self._system.put_back(system.arrays())
        self._system.changed()

    def take_ticks(self, first: int, count: int) -> Refusal | None:
        return self._system.take_ticks(first, count, math.inf if self.is_alone else first)

    def look_ahead(self, tick: int, share: float) -> bool:
        return self.is_alone and self._system.look_ahead(tick, share, math.inf)

    def declare_fields(self, terms: Terms, borrowed: Mapping[int, int]) -> None:
        """`borrowed` are, by state, the fields that other blocks have declared."""
        self._indices = []
        self._share = self.states[0].size / math.prod(terms.shape)
        """A box among blocks on a grid stands in every cell."""
        self._own_share = np.array(
            [self._share * (i not in borrowed) for i in range(len(self.states))]
        )
        for index, state in enumerate(self._model.states):
            cells, settings = (
                self.states[index, ...],
                {"signed": state.signed, "atol": self._config.atol},
            )
            own = index not in borrowed
            self._indices.append(
                terms.add_field(self, state.name, Field.of(state.name, cells, **settings))
                if own
                else borrowed[index]
            )
        self._in_terms = ModelInTerms(self._model, self._parameters, terms, self._indices)

    def declare_terms(self, trades: Mapping[int, Trade]) -> None:
        copies, model, indices, share = self.in_terms, self._model, self._indices, self._share
        terms = copies.terms
        copies.declare_storage()
        slots, nodes = self._surroundings.slots, [c for flux in model.fluxes for _, c in flux.terms]
        factors = iter(
            Evaluator(slots, nodes).at(slots.frame(0, self._parameters.numbers(0))).tolist()
        )
        rates = copies.copied([flux.rate for flux in model.fluxes])
        for flux, rate, extent in zip(model.fluxes, rates, self._extents, strict=True):
            changes = {state: next(factors) for state, _ in flux.terms}
            traded = [
                e for state, c in changes.items() if state in trades for e in trades[state](c)
            ]
            terms.add_flux(
                flux.name,
                rate,
                {indices[s]: c for s, c in changes.items()},
                [(extent, share), *traded],
            )
        for index, motion in self.transport.motions(copies).items() if self.transport else ():
            books = {name: [(totals[index], 1.0)] for name, totals in self._flows.items()}
            terms.move(indices[index], motion._replace(books=books), True)
        for own, were_true in zip(
            () if terms.is_held else model.events, self._were_true, strict=False
        ):
            nodes = own.nodes()
            event = own.rewritten(dict(zip(nodes, copies.copied(nodes), strict=True)))
            targets = [state for state, _ in event.assignments]
            assignments = [(indices[state], value) for state, value in event.assignments]
            terms.events.append(event._replace(assignments=assignments))
            terms.were_true.append(were_true)
            for state in targets:
                traded = [*trades[state](1.0)] if state in trades else []
                terms.event_books.setdefault(indices[state], [(self._added[state], share), *traded])
        terms.explainers.append(self._explain)
        terms.observers.append(self._warn_of_negatives)
        terms.told_of_negatives.append(self._warn_in_patch)

    @property
    def in_terms(self) -> ModelInTerms:
        if self._in_terms is None:
            _ = self._system
        assert self._in_terms is not None
        return self._in_terms

    @functools.cached_property
    def _system(self) -> System:
        config, self._form = self._config, self._present_form()
        self.declare_fields(terms := Terms(self._grid), {})
        self.declare_terms({})
        assert config.rtol is not None
        return System(terms, config.tick_duration, config.rtol, config.integrator, self._threads)

    def _present_form(self) -> list[bool]:
        """Rates that are 0 are left out of the code, until a script sets them."""
        moving = self.transport.moving.values() if self.transport else ()
        return [rate.largest > 0 for each in moving for rate in (each.diffusion, each.x, each.z)]

    def _with_patch(self, first: int, patch: Floats, time: float) -> tuple[Floats, Ints]:
        """The states on (state, cell) with those of the system's patch, and its cells."""
        states = self.states.reshape(len(self.states), -1).copy()
        self._surroundings.move_to(math.floor(time / self._config.tick_duration) + 1)
        cells = np.arange(first, first + patch.shape[1]) if self._grid else np.zeros(1, int)
        states[:, cells] = patch[self._indices, : len(cells)]
        return states, cells

    def _explain(self, first: int, patch: Floats, time: float) -> str | None:
        around, (states, cells) = self._surroundings, self._with_patch(first, patch, time)
        rates = Evaluator(around.slots, [flux.rate for flux in self._model.fluxes])
        are_finite = np.isfinite(around.everywhere(rates, states, time)[:, cells])
        cell = int(cells[are_finite.all(axis=0).argmin()])
        return not_finite(around, cell, states[:, cell], time) or fault_in_transport(
            around, states, time
        )

    def _warn_in_patch(self, first: int, patch: Floats, time: float) -> None:
        states, _ = self._with_patch(first, patch, time)
        warn_of_negatives(self._surroundings, states, time, self._config.negligible, self._inputs)

    def _warn_of_negatives(self, ticks: float) -> None:
        if self.states.min() < -self._config.negligible:
            time = time_of(ticks, self._config.tick_duration)
            self._surroundings.move_to(math.ceil(ticks))
            warn_of_negatives(
                self._surroundings, self.states, time, self._config.negligible, self._inputs
            )


def _prefixed(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"system_{name}": array for name, array in arrays.items()}
