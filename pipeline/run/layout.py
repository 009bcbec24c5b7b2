"""The names and dimensions of a run's dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from wardian.pipeline.run.audit import Audit
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.scenario.registry import solver_of
from wardian.solvers.contract.process import Variable
from wardian.solvers.values.errors import InputError, Problem, suggest

_SHARED_DIMENSIONS = ("tick", "z", "x")


class Layout:
    """`history` is written at every snapshot, and `closing` once, when the run ends."""

    def __init__(self, simulation: Simulation, audit: Audit) -> None:
        self.labels: dict[str, Sequence[str]] = {
            "budget": list(audit.budgets),
            "flow": list(audit.flows),
            "exchange": list(audit.exchanges),
        }
        variables = self._gather(simulation)
        own = dict(_own_variables(simulation, audit))
        wanted = simulation.scenario.settings.output.variables
        if wanted is not None:
            if unknown := [name for name in wanted if name not in variables and name not in own]:
                remedies = {
                    name: f"no such variable; {suggest(name, variables)}" for name in unknown
                }
                raise InputError(*(Problem("output.variables", *item) for item in remedies.items()))
            variables = {name: variable for name, variable in variables.items() if name in wanted}
        variables |= own
        self.history = {n: v for n, v in variables.items() if v.dimensions[:1] == ("tick",)}
        self.closing = {n: v for n, v in variables.items() if n not in self.history}
        self.dimensions = {name for v in variables.values() for name in v.dimensions}
        self.labels = {name: row for name, row in self.labels.items() if name in self.dimensions}
        self.snapshot_bytes = sum(np.asarray(v.read()).nbytes for v in self.history.values())

    def _gather(self, simulation: Simulation) -> dict[str, Variable]:
        variables: dict[str, Variable] = {}
        for block, process in simulation.processes.items():
            prefix = "" if block == solver_of(block) else f"{block}_"
            labels = {prefix + name: row for name, row in process.labels().items()}
            own = {
                f"{block}_{name}": replace(
                    variable,
                    dimensions=tuple(
                        d if d in _SHARED_DIMENSIONS else prefix + d for d in variable.dimensions
                    ),
                )
                for name, variable in process.variables().items()
            }
            for name in sorted({*labels, *own} & {*self.labels, *variables}):
                remedy = f"would write '{name}', as another block does; give it another suffix"
                raise InputError(Problem("processes", block, remedy))
            self.labels |= labels
            variables |= own
        return variables


def _own_variables(simulation: Simulation, audit: Audit) -> Iterator[tuple[str, Variable]]:
    yield "tick", Variable(("tick",), "1", "tick", lambda: np.int64(simulation.tick))
    for term, long_name in (
        ("stock", "stock of the conserved quantity, in its own units"),
        ("residual", "stock less initial stock and flows"),
        ("error", "residual relative to stock and flows"),
    ):

        def read(term: str = term) -> list[float]:
            return [float(getattr(budget, term)) for budget in audit.budgets.values()]

        yield f"budget_{term}", Variable(("tick", "budget"), "1", long_name, read)
    if audit.exchanges:
        long_name = "disagreement between two blocks about what passed between them"
        yield (
            "exchange_error",
            Variable(("tick", "exchange"), "1", long_name, lambda: list(audit.exchanges.values())),
        )
    yield (
        "budget_flow",
        Variable(
            ("tick", "flow"),
            "1",
            "cumulative flow, inward positive",
            lambda: np.array(list(audit.flows.values()), np.float64),
        ),
    )
