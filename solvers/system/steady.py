"""The steady state to which a system's initial values lead.

The system's own implicit integrator follows it over spans of time that keep doubling. That is
pseudo-transient continuation under error control: it stays in the basin of the start, it keeps
conserved totals, and as its steps grow they become those of Newton's method.

A state that hardly changes may still hide a slow mode or a seed. So the search ends when each rate
of change is lost in the rounding of its own terms, or else when no longer span can be taken.
"""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats

_ROUNDING = 1e-13
"""A residual that rounding explains."""
_VANISHED = 1e-15
"""The share of its peak below which a variable that is still falling counts as 0."""
_END_OF_TIME, _LONGEST_FIRST_SPAN = 1e100, 1.0
_SPANS_JUDGED, _FEWEST_SPANS = 8, 2
_MOST_FAULTS, _CUT_AFTER_A_FAULT = 6, 1 / 16
_MANY_STEPS, _SUDDEN = 200, 8
"""A span that takes so many more steps than so many times the last has met something new."""
_RUNAWAY = 1e3
"""A growth in the last span that explains a fault."""
_SAMPLES, _STEPS_IN_A_SAMPLE, _FEWEST_SWINGS = 1000, 8, 3
_PERTURBATION = 2.0**-20
_IRRATIONALS = 0.6180339887498949, 0.41421356237309515, 0.7320508075688772


class Relaxation(Protocol):
    """A copy of a system as it stands, with no events, and with time and forcing held."""

    rtol: float
    most_steps: int
    """After so many, a state that is still moving is given up."""

    @property
    def steps(self) -> int:
        """Those taken so far."""

    def values(self) -> Floats:
        """The variables as they stand, in a new flat array."""

    def parts(self) -> Mapping[str, Floats]:
        """The species or fields by name. What is written to them is what `adopt` hands on."""

    def rates(self, values: Floats) -> Floats:
        """Their rates of change at any values. It leaves the state alone."""

    def floored(self, sizes: Floats) -> Floats:
        """Sizes of the variables, raised where a field's largest makes a cell's negligible."""

    def name_of(self, index: int) -> str:
        """Of a variable, for a message."""

    def advance(self, span: float) -> str | None:
        """Go on by a span of time. Or else say why not, and stand as before.

        The last step must end there, since a stiff mode is not damped in the dense output.
        """

    def adopt(self) -> None:
        """Make this state the start of the system itself, from which its budgets count."""


class Settling(Protocol):
    """A lone continuous block, or a coupled system of them."""

    def relaxation(self) -> Relaxation: ...


class Settled(NamedTuple):
    residual: float
    failure: str | None = None


def settle(system: Settling) -> Settled:
    """Start the system from its steady state. If it has none, it stays as it was."""
    relaxation = system.relaxation()
    settled = relax(relaxation)
    if settled.failure is None:
        relaxation.adopt()
    return settled


def relax(relaxation: Relaxation) -> Settled:
    with np.errstate(all="ignore"):
        search = _Search(relaxation)
        failure = search.run()
        return Settled(search.residual(), failure)


class _Search:
    def __init__(self, system: Relaxation) -> None:
        self._system, self._time = system, 0.0
        self._values = system.values()
        self._peaks = system.floored(np.abs(self._values))
        self._history = deque([self._values], _SPANS_JUDGED + 1)
        """The values each time that the span has doubled."""
        counts = np.arange(1, len(self._values) + 1)
        self._factors = [1 + _PERTURBATION * (2 * (counts * x % 1) - 1) for x in _IRRATIONALS]

    def run(self) -> str | None:
        """Returns why there is no steady state, if there is none."""
        system, span, faults, age, cost = self._system, self._first_span(), 0, 0.0, 0
        while self._time < _END_OF_TIME and system.steps < system.most_steps:
            before, steps = self._values, system.steps
            if (fault := self._advance(span)) is not None:
                if self._has_come_to_rest():
                    return None
                if (faults := faults + 1) > _MOST_FAULTS:
                    return self._explained(fault)
                span *= _CUT_AFTER_A_FAULT
                continue
            if self._change(before, self._values) <= system.rtol and self.residual() <= _ROUNDING:
                return None
            is_sudden = system.steps - steps > _MANY_STEPS + _SUDDEN * cost
            age, cost = age + span, system.steps - steps
            if is_sudden and not faults:
                # As after an ignition. What is left may be over in a fraction of the time so far.
                span, age = self._first_span(), 0.0
                self._history = deque([self._values], _SPANS_JUDGED + 1)
            elif not faults:
                span = age
                self._history.append(self._values)
                # Where a kink keeps the steps short, each doubling costs as much as all before it.
                if cost > _MANY_STEPS and self._has_come_to_rest(_FEWEST_SPANS, 10 * system.rtol):
                    return None
        if self._has_come_to_rest():
            return None
        return self._cycle(span / max(2 * cost, 1)) or self._growth() or self._unrest()

    def residual(self) -> float:
        """The largest |dy/dt| as a share of its turnover, Σ |y·∂(dy/dt)/∂y| + |dy/dt|."""
        values = self._values
        rates, residuals = self._residuals(values)
        worst, is_steady = residuals.max(initial=0.0), residuals <= _ROUNDING
        is_tiny = (values != 0) & (np.abs(values) <= _VANISHED * self._peaks)
        is_falling = np.sign(values) * rates < 0
        # A tiny value that does not rise may be a true one, or only what rounding has left of 0.
        for vanished in is_tiny & is_falling & ~is_steady, is_tiny & (is_falling | is_steady):
            if vanished.any():
                worst = np.fmin(worst, self._residuals(np.where(vanished, 0.0, values))[1].max())
        return float(worst)

    def _residuals(self, values: Floats) -> tuple[Floats, Floats]:
        rates = self._system.rates(values)
        return rates, np.where(rates == 0, 0.0, np.abs(rates) / self._turnover(values, rates))

    def _turnover(self, values: Floats, rates: Floats) -> Floats:
        """Perturbations of uneven size stand in for the Jacobian, and cannot all cancel."""
        responses = [np.abs(self._system.rates(values * each) - rates) for each in self._factors]
        return self._system.floored(np.abs(rates) + np.fmax.reduce(responses) / _PERTURBATION)

    def _first_span(self) -> float:
        values = self._values
        times = np.abs(values) / self._turnover(values, self._system.rates(values))
        return float(times[times > 1 / _END_OF_TIME].min(initial=_LONGEST_FIRST_SPAN))

    def _advance(self, span: float) -> str | None:
        if (fault := self._system.advance(span)) is None:
            self._time, self._values = self._time + span, self._system.values()
            np.maximum(self._peaks, self._system.floored(np.abs(self._values)), out=self._peaks)
        return fault

    def _changes(self, before: Floats, after: Floats) -> Floats:
        """Relative ones. A fall from next to nothing is none."""
        sizes = self._system.floored(np.maximum(np.abs(before), np.abs(after)))
        sizes = np.where(np.abs(after) < np.abs(before), sizes + _VANISHED * self._peaks, sizes)
        return np.where(before == after, 0.0, np.abs(after - before) / sizes)

    def _change(self, before: Floats, after: Floats) -> float:
        return float(self._changes(before, after).max(initial=0.0))

    def _has_come_to_rest(self, spans: int = _SPANS_JUDGED, noise: float = 0.0) -> bool:
        """Whether the time has doubled again and again with no change beyond the steps' error."""
        if len(self._history) <= spans:
            return False
        system, lately = self._system, [*self._history][-spans - 1 :]
        sizes = np.maximum(system.floored(np.abs(self._values)), system.rtol * self._peaks)
        is_still = np.ptp([*lately, self._values], axis=0) <= 10 * system.rtol * sizes
        is_noise = np.abs(lately[-1] - lately[0]) < noise * sizes
        return bool(is_still.all() and not (self._keeps_its_pace(spans) & ~is_noise).any())

    def _keeps_its_pace(self, spans: int = _SPANS_JUDGED) -> Array:
        """For each variable, whether it moved one way, and about as far or further each time."""
        moves = np.diff([*self._history][-spans - 1 :], axis=0)
        return np.asarray((moves[1:] / moves[:-1] > 0.99).all(axis=0))

    def _growth(self) -> str | None:
        sizes = np.abs(self._history[-1]) / np.abs(self._history[0])
        growing = self._keeps_its_pace() & (sizes > 1) & (len(self._history) > _SPANS_JUDGED)
        return self._grows(int(np.argmax(np.where(growing, sizes, 0)))) if growing.any() else None

    def _explained(self, fault: str) -> str:
        earlier = np.abs(self._history[-1])
        growth = np.where(earlier > 0, np.abs(self._values) / earlier, 0.0)
        if growth.max(initial=0.0) > _RUNAWAY:
            return self._grows(int(np.argmax(growth)))
        return f"the search stopped after a time of {self._time:.3g}: {fault}"

    def _grows(self, index: int) -> str:
        return (
            f"{self._system.name_of(index)} grows without end, and is {self._values[index]:.3g} "
            f"after a time of {self._time:.3g}; give it a loss that can balance its gain"
        )

    def _cycle(self, step: float) -> str | None:
        """`step` is the mean length of late."""
        samples = [self._values]
        for _ in range(min(_SAMPLES, self._system.most_steps // _STEPS_IN_A_SAMPLE)):
            if self._time >= _END_OF_TIME or self._advance(_STEPS_IN_A_SAMPLE * step) is not None:
                break
            samples.append(self._values)
        low, high = np.min(samples, axis=0), np.max(samples, axis=0)
        swings = np.abs(np.diff(samples, axis=0)).sum(axis=0) / (high - low)
        widths = np.where(swings >= _FEWEST_SWINGS, (high - low) / self._peaks, 0.0)
        if not widths.max(initial=0.0) > self._system.rtol:
            return None
        index = int(np.argmax(widths))
        return (
            f"the state cycles: {self._system.name_of(index)} still swings between "
            f"{low[index]:.3g} and {high[index]:.3g} after a time of {self._time:.3g}; "
            "remove `initial_state` to follow it"
        )

    def _unrest(self) -> str:
        index = int(np.argmax(self._changes(self._history[0], self._values)))
        return (
            f"{self._system.name_of(index)} is still changing after {self._system.steps:,} steps "
            f"and a time of {self._time:.3g}; remove `initial_state` to follow it"
        )
