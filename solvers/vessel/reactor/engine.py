"""The reactor, as the vessel drives it."""

import functools
import io
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import pack, specialised
from wardian.solvers.contract.samples import NOTHING_SAMPLED
from wardian.solvers.numerics.integration.stepper import IMPLICIT, NEXT_STEP, new_stepper, state_of
from wardian.solvers.numerics.summation import VALUE, total
from wardian.solvers.vessel.elements import new_elements
from wardian.solvers.vessel.events import EVENT
from wardian.solvers.vessel.ledger import add_to
from wardian.solvers.vessel.reactor import books, equations, ticks
from wardian.solvers.vessel.reactor.gates import gate_terms
from wardian.solvers.vessel.reactor.mixture import new_mixture
from wardian.solvers.vessel.reactor.survey import SURVEY
from wardian.solvers.vessel.state import NOBODY, OK, REPORT, Model, books_of, new_state
from wardian.solvers.vessel.steepest import IGNITING_RISE, joined_late
from wardian.solvers.vessel.tables import Tables
from wardian.solvers.vessel.thermo import GAS_CONSTANT, update_energies

_ENDING, _EVENTS, _EXTRAPOLATED = map(
    (REPORT.names or ()).index, ("ending", "events", "extrapolated")
)


class Feed(NamedTuple):
    residence_time: float
    temperature: float
    fractions: Floats
    """Mole fractions, in the tables' order."""


def suits(tables: Tables) -> bool:
    return bool(tables.matter.substances["gas"].all())


class Reactor:
    """It keeps the model's state at the latest tick. With `moves`, the volume is a series."""

    def __init__(
        self,
        tables: Tables,
        model: Model,
        hold_pressure: bool = False,
        moves: bool = False,
        feed: Feed | None = None,
    ) -> None:
        self._model, self._design = model, _design(tables, hold_pressure, moves, feed)
        course = self._course = _new_course(tables, model, self._design)
        self._flows = course.flows[:, VALUE]
        course.progress["volume"], course.progress["disturbed"] = tables.matter.volume, 1.0
        moles, temperature = total(model.state.amounts[:, VALUE]), model.state.books["temperature"]
        pressure = moles * GAS_CONSTANT * temperature[0] / tables.matter.volume
        course.problem.drive["pressure"] = pressure
        self._packed = pack(course)
        changing: list[Array] = [
            model.state.whole,
            course.origin.whole,
            course.flows,
            course.origin_flows,
            course.stepper.atol,
            *state_of(course.stepper).values(),
            *(course.progress, course.problem.drive, course.surveys),
        ]
        # As bytes, which Python joins many times faster than NumPy copies small arrays.
        self._changing = [np.frombuffer(array, np.uint8).data for array in changing]
        self._report_words = np.frombuffer(model.report, np.int64).data

    def take_ticks(
        self,
        first: int,
        heat: Floats,
        outside: Floats,
        volume: Floats,
        drafts: Array,
        sampled: tuple[Ints, Floats],
    ) -> tuple[int, bool]:
        """The series are by tick, and `heat` has one entry for each that is wanted.

        Returns the ticks taken, and whether the model's report has news, such as why no more.
        """
        saved, words = b"".join(self._changing), self._report_words
        taken = self._kernel(self._packed, first, heat, outside, volume, drafts, *sampled)
        if words[_ENDING] == OK:
            return taken, words[_EVENTS] > 0 or words[_EXTRAPOLATED] != NOBODY
        refusal, source = self._model.report.copy(), io.BytesIO(saved)
        for part in self._changing:
            source.readinto(part)
        if taken:
            self._kernel(self._packed, first, heat[:taken], outside, volume, drafts, *sampled)
        self._model.report[...] = refusal
        return taken, True

    @functools.cached_property
    def _kernel(self) -> Callable[..., int]:
        series, drafts = [np.zeros(0)] * 3, np.zeros(0, EVENT)
        return specialised(ticks.take_ticks, self._packed, 0, *series, drafts, *NOTHING_SAMPLED)

    def restart(self) -> None:
        """Take the next tick from the amounts, energy and temperature that the state then has."""
        self._course.progress["disturbed"] = 1.0

    def go_on_from_mixing(self, time: float, work: float) -> None:
        """The state has other contents now, so the step that reaches beyond `time` is void."""
        course, state = self._course, self._model.state
        add_to(course.flows[books.WORK_DONE], work)
        if self._design.holds_pressure:
            pv = total(state.amounts[:, VALUE]) * GAS_CONSTANT * state.books["temperature"][0]
            course.progress["volume"] = pv / course.problem.drive["pressure"]
        course.origin.whole[:] = state.whole
        course.surveys["released"] = 0.0
        course.surveys[books.BEHIND] = course.surveys[books.NOW]
        course.progress["unsurveyed"], course.progress["mixed_at"] = 0.0, time
        course.stepper.clock[NEXT_STEP] = 0.0
        self.restart()

    def take_over(self, earlier: "Reactor", substances: Ints) -> None:
        """The books of a reactor whose substances stand here at these places. Mixing follows."""
        ours, theirs, first = self._course, earlier._course, books.FIRST_MOLES_LOST
        ours.flows[:first], ours.flows[first + substances] = np.split(theirs.flows, [first])
        ours.progress[...], ours.surveys[...] = theirs.progress, theirs.surveys
        ours.problem.drive[...] = theirs.problem.drive

    def as_steepest(self, time: float) -> Array:
        """What it has seen of an ignition, for the engine whose steps end with each tick."""
        survey, found = self._course.surveys[books.NOW], joined_late(time, 0.0)
        found["rise"], found["highest_rise"] = survey["rise"], survey["highest_rise"]
        found["slope"], found["time"] = survey["steepest"], survey["steepest_time"]
        return found

    @property
    def volume(self) -> float:
        return float(self._course.progress["volume"])

    @property
    def ignition_delay(self) -> float:
        survey = self._course.surveys[books.NOW]
        ignited = survey["highest_rise"] >= IGNITING_RISE
        return float(survey["steepest_time"]) if ignited else math.nan

    @property
    def work(self) -> float:
        """Done on the gas so far."""
        return float(self._flows[books.WORK_DONE])

    @property
    def energy_in(self) -> float:
        return float(self._flows[books.MOLES_FED] * self._design.feed_enthalpy)

    @property
    def energy_out(self) -> float:
        return float(self._flows[books.ENERGY_LOST])

    @property
    def moles_in(self) -> Floats:
        return np.asarray(self._flows[books.MOLES_FED] * self._design.feed)

    @property
    def moles_out(self) -> Floats:
        return self._flows[books.FIRST_MOLES_LOST :]

    def arrays(self) -> dict[str, Array]:
        """What later ticks depend on, beside the model's state."""
        course = self._course
        named = {
            "flows": course.flows,
            "origin_flows": course.origin_flows,
            "origin_amounts": course.origin.amounts,
            "origin_extents": course.origin.extents,
            **{f"origin_{name}": book for name, book in books_of(course.origin).items()},
            "step_atol": course.stepper.atol,
            **{f"step_{name}": array for name, array in state_of(course.stepper).items()},
        }
        for records in (course.progress, course.problem.drive):
            named |= {name: records[name] for name in records.dtype.names}
        for place, name in ((books.BEHIND, "surveyed"), (books.NOW, "present")):
            survey = course.surveys[place, ...]
            named |= {f"{name}_{field}": survey[field] for field in SURVEY.names or ()}
        return {f"reactor_{name}": array for name, array in named.items()}

    def upgraded(self, state: Mapping[str, Array]) -> dict[str, Array]:
        """From a state of the engine whose steps end with each tick, in a closed, rigid vessel."""
        blank = {name: np.zeros_like(array) for name, array in self.arrays().items()}
        blank |= {
            f"reactor_step_{name}": array
            for name, array in state_of(
                new_stepper(self._course.stepper.system, 0.0, method=IMPLICIT, rtol=1.0, atol=0.0)
            ).items()
        }
        known = {
            "reactor_volume": np.array(self._model.matter.volume),
            "reactor_disturbed": np.array(1.0),
            "reactor_step_atol": np.full_like(self._course.stepper.atol, 1e-300),
            "reactor_origin_reaction_heat": state["reaction_heat"],
        }
        return blank | known | dict(state)


def _design(
    tables: Tables, hold_pressure: bool, moves: bool, feed: Feed | None
) -> equations.Design:
    renewal, fractions, enthalpy = 0.0, np.zeros(len(tables.index)), 0.0
    if feed is not None:
        renewal, fractions = 1.0 / feed.residence_time, np.array(feed.fractions, np.float64)
        substances = tables.matter.substances
        update_energies(substances, tables.matter.pieces, float(feed.temperature))
        enthalpy = total(fractions * (substances["u"] + GAS_CONSTANT * feed.temperature))
    return equations.Design(bool(hold_pressure), bool(moves), renewal, fractions, enthalpy)


def _new_course(tables: Tables, model: Model, design: equations.Design) -> books.Course:
    count, reactions = len(tables.index), len(tables.kinetics.reactions)
    gates = gate_terms(tables.kinetics)
    system, efficiencies, reaction_slopes = equations.new_equations(tables.kinetics, gates, design)
    problem = equations.Problem(
        model=model,
        design=design,
        mixture=new_mixture(tables.matter.substances, tables.matter.pieces),
        drive=np.zeros((), equations.DRIVE),
        latest=np.zeros((), equations.LATEST),
        evaluated_at=np.zeros(system.unknowns),
        scaled=np.zeros((count, 2)),
        efficiencies=efficiencies,
        gates=gates,
        places=system.pattern.places,
        chain=system.chain,
        reaction_slopes=reaction_slopes,
    )
    return books.Course(
        problem=problem,
        stepper=new_stepper(
            system, 0.0, method=IMPLICIT, rtol=float(model.setup["rtol"]), atol=0.0
        ),
        progress=np.zeros((), books.PROGRESS),
        surveys=np.zeros(2, SURVEY),
        flows=np.zeros((books.FIRST_MOLES_LOST + count, 2)),
        origin=new_state(count, reactions),
        origin_flows=np.zeros((books.FIRST_MOLES_LOST + count, 2)),
        before=new_state(count, reactions),
        elements=new_elements(tables.atoms),
        point=np.zeros(system.unknowns),
        integrals=np.zeros(system.rates.shape[1]),
        unclipped=np.zeros((count, 2)),
    )
