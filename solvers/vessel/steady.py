"""A vessel on its way to a steady state. It is a reactor of its own, whose one tick is the span."""

from collections.abc import Callable

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.numerics.integration.stepper import REACHED
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.vessel import checks
from wardian.solvers.vessel.mechanism.tables import Tables
from wardian.solvers.vessel.stepping.implicit import find_rates_of_change
from wardian.solvers.vessel.stepping.reactor import Reactor
from wardian.solvers.vessel.stepping.state import OK, STUCK
from wardian.solvers.vessel.stepping.tick import NO_ROWS, Work, work_off

_MOST_WORK, _FEWEST_STEPS, _MOST_STEPS = 10**7, 20_000, 200_000
_STEPS_AT_ONCE, _NO_HEADWAY = 500, 0.1
_NOISE, _NOISE_OF_A_SEED = 1e-10, 1e-18
"""The share of its scale that is added to an amount, so that the steps' noise shows no change."""


class VesselRelaxation:
    """The variables are the amounts and the temperature. `watts` and `conductance` are in SI."""

    def __init__(
        self,
        reactor: Reactor,
        tables: Tables,
        watts: float,
        conductance: float,
        outside: float,
        start_from: Callable[[Reactor], None],
        is_isothermal: bool,
    ) -> None:
        self._is_isothermal = is_isothermal
        self._reactor, self._tables, self._start_from = reactor, tables, start_from
        self._watts, self._conductance, self._time = watts, conductance, 0.0
        self._work, self._integration = (
            pack(Work(reactor.batch, NO_ROWS)),
            pack(reactor.integration),
        )
        self._names = [*tables.index, "the temperature"]
        noise = np.where(reactor.integration.problem.depths < 1, _NOISE_OF_A_SEED, _NOISE)
        self._offsets = np.append(noise * reactor.model.state.scales, 0.0)
        self._is_empty = not reactor.model.state.amounts.any()
        self.rtol, self.steps = float(reactor.model.setup["rtol"]), 0
        size = len(tables.kinetics.terms) + 1
        self.most_steps = min(max(_MOST_WORK // size, _FEWEST_STEPS), _MOST_STEPS)
        reactor.batch.outside[0] = reactor.integration.problem.drive["outside"] = outside
        reactor.batch.volume[0] = reactor.volume
        reactor.model.setup["pause_after"] = _STEPS_AT_ONCE
        self._set_span(1.0)

    def values(self) -> Floats:
        amounts = self._reactor.model.state.amounts[:, VALUE]
        return np.asarray(np.append(amounts, self._reactor.ledger["temperature"]) + self._offsets)

    def parts(self) -> dict[str, Floats]:
        state = self._reactor.model.state
        parts = dict(zip(self._tables.index, state.amounts, strict=True))
        return (
            parts if self._is_isothermal else parts | {"temperature": state.ledger["temperature"]}
        )

    def rates(self, values: Floats) -> Floats:
        rates = np.zeros(len(values))
        if not self._is_empty:
            find_rates_of_change(self._integration, values - self._offsets, rates)
        return rates

    def floored(self, sizes: Floats) -> Floats:
        return sizes

    def name_of(self, index: int) -> str:
        return self._names[index]

    def advance(self, span: float) -> str | None:
        reactor = self._reactor
        if self._is_empty:
            return None
        if self._watts and not (self._conductance or reactor.integration.problem.design.renewal):
            trend = "grows" if self._watts > 0 else "falls"
            return f"the temperature {trend} without end under `heat`; add `ambient` or `flow`"
        before = reactor.batch.carried.copy()
        fault = self._cross(span)
        if fault is not None:
            reactor.batch.carried[:] = before
        return fault

    def _cross(self, left: float) -> str | None:
        """After a late ignition, rounding holds steps far below the span, though all is still."""
        reactor, progress = self._reactor, self._reactor.integration.progress
        report, clock = reactor.model.report[()], reactor.integration.stepper.clock
        sizes = np.append(reactor.model.state.scales, reactor.ledger["temperature"])
        while left > 0 and self.steps < 2 * self.most_steps:
            self._set_span(left)
            # Since it began before the tick, the restart ends a step with the tick.
            progress["mixed_at"], progress["disturbed"] = -max(self._time, left), 1.0
            before = self.values()
            work_off(self._work, 1, 1)
            if report["ending"] == STUCK:
                return "the implicit integrator did not converge; loosen `rtol`"
            if report["ending"] != OK:
                return checks.reason_for(report, self._tables, None)
            taken = float(clock[REACHED]) if reactor.runs_free else left
            self._time, left = self._time + taken, left - taken
            self.steps += int(reactor.ledger["substeps"])
            is_still = (np.abs(self.values() - before) <= self.rtol * sizes).all()
            if is_still and taken < _NO_HEADWAY * left:
                break
        return None

    def adopt(self) -> None:
        if not self._time:
            # Its contents may have been replaced, and the scales and the volume follow them.
            self._reactor.go_on_from_mixing(0.0, 0.0)
        self._start_from(self._reactor)

    def _set_span(self, span: float) -> None:
        reactor, setup = self._reactor, self._reactor.model.setup
        setup["seconds"], setup["conductance"] = span, self._conductance * span
        reactor.batch.heat[0] = reactor.integration.problem.drive["heat"] = self._watts * span
