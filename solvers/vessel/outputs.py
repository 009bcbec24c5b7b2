"""The variables and budgets of a vessel block."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.process import Variable
from wardian.solvers.numerics.summation import VALUE, total
from wardian.solvers.vessel import events
from wardian.solvers.vessel.evaluator import Measures, evaluate, measure
from wardian.solvers.vessel.state import State, books_of
from wardian.solvers.vessel.tables import Tables

TOLERANCE = 1e-10

_Result = TypeVar("_Result")


class Outputs:
    """`whole` has all the chemistry, and `active` the part that the state follows."""

    def __init__(
        self, whole: Tables, active: Tables, state: State, time: Callable[[], float]
    ) -> None:
        self._whole, self._active, self._state, self._time = whole, active, state, time
        # A live view of each book; of a running total, its value.
        self._entries = {
            name: entry[..., VALUE] if entry.ndim else entry
            for name, entry in books_of(state).items()
        }
        self.events = np.zeros(0, events.EVENT)
        self.substances = sorted(whole.index)
        self.reactions = _as_numbered(step.name for step in whole.chemistry.steps)
        self._reaction_order = _places(
            self.reactions, (step.name for step in whole.chemistry.steps)
        )
        self._active_substances = _places(active.index, whole.index)
        self._active_reactions = _places(
            (step.name for step in active.chemistry.steps), self.reactions
        )
        # Where in the state each listed amount is. What cannot form reads the 0 at its end.
        self._listed = np.array(
            [2 * active.index[n] + VALUE if n in active.index else -1 for n in self.substances]
        )
        self.measured = _once_per_state(state, self._measure)
        self._initial = self._stocks(self.measured())

    def amounts(self) -> Floats:
        """In the order of the whole tables."""
        amounts = np.zeros((len(self._whole.index), 2))
        amounts[self._active_substances] = self._state.amounts
        return amounts

    def add_events(self, drafts: Array) -> None:
        # As plain words, since NumPy takes many times longer to join records.
        words = np.concatenate([self.events.view(np.int64), drafts.view(np.int64)])
        self.events = words.view(events.EVENT)

    def evaluated(self, amounts: Floats, temperature: float) -> Array:
        return np.asarray(evaluate(self._whole, amounts, temperature)[self._reaction_order])

    def _measure(self) -> Measures:
        return measure(self._active.packed_matter, self._state.amounts, self._book("temperature"))

    def budgets(self) -> dict[str, Budget]:
        heat, measures = {"heat": self._book("heat")}, self.measured()
        return {
            name: Budget(
                initial=self._initial[name],
                stock=stock,
                flows=heat if name == "energy" else {},
                tolerance=TOLERANCE,
                scale=measures.energy_scale if name == "energy" else None,
            )
            for name, stock in self._stocks(measures).items()
        }

    @functools.cached_property
    def variables(self) -> dict[str, Variable]:
        def book(name: str, kind: type = float) -> Callable[[], ArrayLike]:
            entry = self._entries[name]
            return lambda: entry if kind is float else entry.astype(kind)

        evaluation = _once_per_state(
            self._state, lambda: self.evaluated(self.amounts(), self._book("temperature"))
        )

        def of_reactions(name: str) -> Callable[[], ArrayLike]:
            return lambda: evaluation()[name]

        on_tick: dict[str, tuple[str, str, Callable[[], ArrayLike]]] = {
            "time": ("s", "time of the chemistry", self._time),
            "pressure": ("Pa", "pressure", lambda: self.measured().pressure),
            "entropy": ("J K-1", "entropy", lambda: self.measured().entropy),
            "substeps": ("1", "substeps in the tick", book("substeps", np.int64)),
            "mass_drift": ("1", "relative change of mass in the tick", book("mass_drift")),
            "reaction_heat": ("J", "heat released by reactions so far", book("reaction_heat")),
            "scaled_ticks": ("1", "ticks forced into 64 substeps", book("scaled_ticks", np.int64)),
            "implicit_ticks": ("1", "ticks taken implicitly", book("implicit_ticks", np.int64)),
            "element_correction": ("mol", "atoms restored so far", book("element_correction")),
        }
        by_reaction, on_scale = ("tick", "reaction"), {"units_metadata": "temperature: on_scale"}
        return {
            "moles": Variable(
                ("tick", "substance"),
                "mol",
                "amount",
                lambda: self._state.whole.take(self._listed),
            ),
            "temperature": Variable(("tick",), "K", "temperature", book("temperature"), on_scale),
            **{name: Variable(("tick",), *entry) for name, entry in on_tick.items()},
            "extent": Variable(by_reaction, "mol", "extent so far", self._extents),
            "rate": Variable(by_reaction, "mol s-1", "net rate", of_reactions("rate")),
            "ln_q_over_k": Variable(
                by_reaction, "1", "ln(Q/K)", of_reactions("ln_q_over_k"), may_be_nan=True
            ),
            "event_tick": Variable(
                ("event",), "1", "tick of the event", lambda: self.events["tick"]
            ),
            "event_kind": Variable(
                ("event",),
                "1",
                "kind of event",
                lambda: np.array(events.KINDS, object)[self.events["kind"]],
            ),
            "event_subject": Variable(
                ("event",), "1", "its reaction or transition", self._subjects
            ),
        }

    def _book(self, name: str) -> float:
        return float(self._entries[name])

    def _stocks(self, measures: Measures) -> dict[str, float]:
        whole, moles = self._whole, self.amounts()[:, VALUE]
        elements = zip(whole.elements, whole.atoms, strict=True)
        return {
            "mass": total(whole.matter.substances["molar_mass"] * moles),
            **{f"element_{symbol}": total(atoms * moles) for symbol, atoms in elements},
            "energy": measures.energy,
        }

    def _extents(self) -> Floats:
        extents = np.zeros(len(self.reactions))
        extents[self._active_reactions] = self._state.extents[:, VALUE]
        return extents

    def _subjects(self) -> Array:
        chemistry = self._active.chemistry
        names = [step.name for step in chemistry.steps] + [c.name for c in chemistry.changes]
        skipped = np.where(self.events["kind"] >= events.BEGAN, len(chemistry.steps), 0)
        return np.asarray(np.array(names, object)[self.events["subject"] + skipped])


def _once_per_state(state: State, compute: Callable[[], _Result]) -> Callable[[], _Result]:
    """It goes by the state's own bits, so no change can leave a stale result for the audit."""
    latest: dict[bytes, _Result] = {}

    def current() -> _Result:
        bits = state.whole.tobytes()
        if bits not in latest:
            latest.clear()
            latest[bits] = compute()
        return latest[bits]

    return current


def _as_numbered(names: Iterable[str]) -> list[str]:
    """Sorted so that r2 comes before r10."""
    return sorted(names, key=lambda name: (re.sub(r"[0-9]+", lambda m: m[0].zfill(12), name), name))


def _places(names: Iterable[str], among: Iterable[str]) -> Array:
    index = {name: place for place, name in enumerate(among)}
    return np.array([index[name] for name in names], np.int64)
