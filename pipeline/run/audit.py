"""Checks every budget and every exchange at every snapshot."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from wardian.pipeline.dataset.cf import identifier
from wardian.pipeline.run.simulation import Simulation
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.exchange import EXCHANGE_TOLERANCE, Exchange, exchanges_of
from wardian.solvers.contract.process import Process
from wardian.solvers.values.errors import InputError, Problem, WardianWarning, suggest


@dataclass(frozen=True)
class _BrokenBudget:
    block: str
    name: str
    budget: Budget

    def describe(self, ticks: str) -> str:
        budget = self.budget
        return (
            f"{self.block} broke the budget {self.name} in {ticks}: residual "
            f"{budget.residual:.6g}, error {budget.error:.3g}, tolerance {budget.tolerance:.3g}"
        )


@dataclass(frozen=True)
class _BrokenExchange:
    block: str
    exchange: Exchange

    def describe(self, ticks: str) -> str:
        return f"{self.block} {self.exchange.disagreement}, in {ticks}"


class Audit:
    """`budgets` and `exchanges` are as last measured. The rest goes by the names of both."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._rules = simulation.scenario.settings.conservation
        self.budgets: dict[str, Budget] = {}
        self.exchanges: dict[str, float] = {}
        self.blocks: dict[str, str] = {}
        """The block that answers for each."""
        self._errors: dict[str, float] = {}
        self._faults: dict[str, _BrokenBudget | _BrokenExchange] = {}
        self._measure()
        self.flows = {
            f"{name}.{flow}": (name, flow)
            for name, budget in self.budgets.items()
            for flow in budget.flows
        }
        """By label, the budget and the name of each flow that is recorded."""
        self.max_errors = dict.fromkeys([*self.budgets, *self.exchanges], 0.0)
        self.violated: set[str] = set()
        self._last_audited = -1

    def unknown_tolerances(self) -> list[Problem]:
        return [
            Problem(f"conservation.tolerance.{name}", value, f"no such budget; {remedy}")
            for name, value in self._rules.tolerance.items()
            if name not in self.budgets and (remedy := suggest(name, self.budgets))
        ]

    def stocks(self) -> list[float]:
        return [float(budget.stock) for budget in self.budgets.values()]

    def residuals(self) -> list[float]:
        return [float(budget.residual) for budget in self.budgets.values()]

    def errors(self) -> list[float]:
        return list(self._errors.values())

    def amounts(self) -> list[float]:
        """Of the `flows`, in their order."""
        return [float(self.budgets[name].flows[flow]) for name, flow in self.flows.values()]

    def terms(self, name: str) -> dict[str, float]:
        """A budget as the dataset's attributes give it."""
        budget = self.budgets[name]
        return {
            "initial": budget.initial,
            "final": budget.stock,
            "residual": budget.residual,
            "max_error": self.max_errors[name],
            "tolerance": budget.tolerance,
            **budget.flows,
        }

    def tolerance(self, name: str) -> float:
        return self.budgets[name].tolerance if name in self.budgets else EXCHANGE_TOLERANCE

    def check(self) -> str | None:
        """Audit the present state, and return the reason to stop if there is one."""
        for name, error in self._measure().items():
            if error > self.max_errors[name]:
                self.max_errors[name] = error
        first, last = self._last_audited + 1, self._simulation.tick
        self._last_audited = last
        if not self._faults:
            return None
        ticks = f"tick {last}" if first == last else f"ticks {first} to {last}"
        faults = [
            fault.describe(ticks)
            for name, fault in self._faults.items()
            if name not in self.violated
        ]
        self.violated.update(self._faults)
        if self._rules.on_violation == "stop":
            return "; ".join(faults) or None
        for fault in faults:
            warnings.warn(fault, WardianWarning, stacklevel=2)
        return None

    def rewind(self) -> None:
        """Forget all checks, for a simulation that starts again."""
        self.max_errors = dict.fromkeys(self.max_errors, 0.0)
        self.violated, self._last_audited = set(), -1

    def recall(self, max_errors: Iterable[float], last_audited: int) -> None:
        """Go on from earlier snapshots, whose worst errors come in the order of `max_errors`."""
        self._measure()
        self.max_errors = dict(zip(self.max_errors, max_errors, strict=True))
        self.violated = {n for n, error in self.max_errors.items() if error > self.tolerance(n)}
        self._last_audited = last_audited

    def itemised(self) -> list[str]:
        """The budgets and exchanges that are spelt out. NetCDF is slow with many attributes."""
        left_out: set[str] = set()
        for block, process in self._simulation.processes.items():
            if most := process.most_budgets_itemised:
                left_out.update([n for n in self.budgets if self.blocks[n] == block][:-most])
        return [name for name in self.max_errors if name not in left_out or name in self.violated]

    def attributes(self) -> dict[str, str | float]:
        worst = [
            error
            for name, error in self.max_errors.items()
            if name in self.budgets or name in self.violated
        ]
        attributes: dict[str, str | float] = {
            "conservation_status": "failed" if self.violated else "passed",
            "conservation_max_error": max(worst, default=0.0),
        }
        for name in filter(self.budgets.__contains__, self.itemised()):
            for term, value in self.terms(name).items():
                attributes[identifier(f"conservation_{name}_{term}")] = float(value)
        return attributes

    def _measure(self) -> dict[str, float]:
        """The errors of budgets and exchanges, by name."""
        self._errors, self._faults = {}, {}
        for block, process in self._simulation.processes.items():
            for quantity, budget in process.budgets().items():
                self._measure_budget(block, f"{block}_{quantity}", budget)
            if process.partners:
                self._measure_exchanges(block, process)
        return self._errors | self.exchanges

    def _measure_budget(self, block: str, name: str, budget: Budget) -> None:
        if name in self._errors:
            remedy = f"has the budget {name}, as another block does; give it another suffix"
            raise InputError(Problem("processes", block, remedy))
        if name in self._rules.tolerance:
            budget = replace(budget, tolerance=self._rules.tolerance[name])
        self.budgets[name], self.blocks[name] = budget, block
        error = self._errors[name] = float(budget.error)
        if error > budget.tolerance:
            self._faults[name] = _BrokenBudget(block, name, budget)

    def _measure_exchanges(self, block: str, process: Process[Any]) -> None:
        for partner in process.partners:
            name = f"{block}.{partner.name}"
            self.exchanges[name], self.blocks[name] = 0.0, block
        for exchange in exchanges_of(process):
            name = f"{block}.{exchange.partner}"
            if exchange.error > self.exchanges[name]:
                self.exchanges[name] = exchange.error
                if exchange.error > EXCHANGE_TOLERANCE:
                    self._faults[name] = _BrokenExchange(block, exchange)
