"""Checks every budget at every snapshot."""

import warnings
from dataclasses import replace

from wardian.pipeline.naming import identifier
from wardian.pipeline.simulation import Simulation
from wardian.solvers.budget import Budget
from wardian.solvers.errors import InputError, Problem, WardianWarning, suggest
from wardian.solvers.exchange import EXCHANGE_TOLERANCE, exchanges_of


class Audit:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._rules = simulation.scenario.settings.conservation
        self._block_of: dict[str, str] = {}
        self.budgets = self._measure()
        self.max_errors = dict.fromkeys(self.budgets, 0.0)
        self.exchange_errors: dict[str, float] = {}
        """The worst disagreement between each process and each partner that it trades with."""
        self.violated: set[str] = set()
        self._last_audited = -1
        problems = [
            Problem(f"conservation.tolerance.{name}", value, f"no such budget; {remedy}")
            for name, value in self._rules.tolerance.items()
            if name not in self.budgets and (remedy := suggest(name, self.budgets))
        ]
        if problems:
            raise InputError(*problems)

    @property
    def flows(self) -> dict[str, float]:
        return {
            f"{name}.{flow}": amount
            for name, budget in self.budgets.items()
            for flow, amount in budget.flows.items()
        }

    def check(self) -> str | None:
        """Audit the present state, and return the reason to stop if there is one."""
        self.budgets = self._measure()
        first, last = self._last_audited + 1, self._simulation.tick
        self._last_audited = last
        ticks = f"tick {last}" if first == last else f"ticks {first} to {last}"
        faults = []
        for name, budget in self.budgets.items():
            error = budget.error
            self.max_errors[name] = max(self.max_errors[name], error)
            if error > budget.tolerance and name not in self.violated:
                self.violated.add(name)
                faults.append(
                    f"{self._block_of[name]} broke the budget {name} in {ticks}: residual "
                    f"{budget.residual:.6g}, error {error:.3g}, tolerance {budget.tolerance:.3g}"
                )
        for block, process in self._simulation.processes.items():
            for exchange in exchanges_of(process):
                name = f"exchange_{block}_{exchange.partner}"
                self.exchange_errors[name] = max(self.exchange_errors.get(name, 0), exchange.error)
                if exchange.error > EXCHANGE_TOLERANCE and name not in self.violated:
                    self.violated.add(name)
                    faults.append(f"{block} {exchange.disagreement}, in {ticks}")
        if self._rules.on_violation == "stop":
            return "; ".join(faults) or None
        for fault in faults:
            warnings.warn(fault, WardianWarning, stacklevel=2)
        return None

    def attributes(self) -> dict[str, str | float]:
        broken = [error for name, error in self.exchange_errors.items() if name in self.violated]
        attributes: dict[str, str | float] = {
            "conservation_status": "failed" if self.violated else "passed",
            "conservation_max_error": max([0.0, *self.max_errors.values(), *broken]),
        }
        for name, error in self.exchange_errors.items():
            attributes[f"conservation_{name}_max_error"] = error
        for name, budget in self.budgets.items():
            terms = {
                "initial": budget.initial,
                "final": budget.stock,
                "residual": budget.residual,
                "max_error": self.max_errors[name],
                "tolerance": budget.tolerance,
                **budget.flows,
            }
            for term, value in terms.items():
                attributes[identifier(f"conservation_{name}_{term}")] = float(value)
        return attributes

    def _measure(self) -> dict[str, Budget]:
        budgets = {}
        for block, process in self._simulation.processes.items():
            for quantity, budget in process.budgets().items():
                name = f"{block}_{quantity}"
                self._block_of[name] = block
                tolerance = self._rules.tolerance.get(name)
                budgets[name] = (
                    budget if tolerance is None else replace(budget, tolerance=tolerance)
                )
        return budgets
