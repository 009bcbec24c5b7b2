"""The pool's budgets and output variables."""

from collections.abc import Callable, Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.process import Variable
from wardian.solvers.numerics.summation import total
from wardian.solvers.pool.flows import Flows
from wardian.solvers.pool.resources import MASS_FLOWS, SMALLEST_FLOAT32, Resources
from wardian.solvers.values.grid import Grid

TOLERANCE = 1e-6


def budgets(stock: Resources, initial: Sequence[float], owed: Floats | float) -> dict[str, Budget]:
    ledger, masses = stock.ledger, np.subtract(stock.masses(), owed).tolist()
    flows = {name: sign * ledger[name][:, 0] + 0.0 for name, sign in MASS_FLOWS.items()}
    # Below its smallest normal number, Float32 rounds to a fixed step.
    least = SMALLEST_FLOAT32 * stock.values.shape[1]
    made, spent = ledger["made"][:, 0].tolist(), ledger["spent"][:, 0].tolist()
    result = {
        f"mass_{resource}": Budget(
            initial=initial[index],
            stock=masses[index],
            flows={name: float(flow[index]) for name, flow in flows.items()}
            | {"converted": made[index] - spent[index]},
            tolerance=TOLERANCE,
            # What passed through an intermediate cancels in `converted`, but its rounding stays.
            scale=max(initial[index], masses[index]) + 2 * min(made[index], spent[index]) + least,
        )
        for index, resource in enumerate(stock.names)
    }
    potential = ledger["potential"]
    result["potential"] = Budget(
        initial=total(potential * initial),
        stock=total(potential * masses),
        flows={name: total(potential * flow) for name, flow in flows.items()}
        | {name: 0.0 - total(ledger[name][:, 0]) for name in ("work", "heat")},
        tolerance=TOLERANCE,
        scale=total(potential * (np.maximum(initial, masses) + least)),
    )
    return result


def variables(
    stock: Resources, flows: Flows, grid: Grid, tick: Callable[[], int]
) -> dict[str, Variable]:
    ledger, by_resource = stock.ledger, ("tick", "resource")

    def booked(name: str) -> Callable[[], Floats]:
        return lambda: ledger[name][:, 0]

    def of_rows(kind: str) -> dict[str, Variable]:
        rows = flows.of[kind]
        return {
            f"{kind}_mask": Variable(
                (kind, "z", "x"),
                "1",
                f"mask of the {kind}",
                lambda: flows.masks_at(tick())[rows].reshape(-1, *grid.shape),
            ),
            f"{kind}_rate": Variable(
                (kind,), "1", f"last rate of the {kind}", lambda: flows.rates(tick())[0, rows]
            ),
            f"{kind}_remaining": Variable(
                (kind,),
                "1",
                f"what is left of the {kind}'s budget",
                lambda: flows.remaining()[rows],
            ),
        }

    return {
        "concentration": Variable(
            (*by_resource, "z", "x"), "1", "concentration", lambda: stock.fields
        ),
        "mass": Variable(by_resource, "1", "mass", lambda: np.array(stock.masses())),
        "potential": Variable(
            by_resource, "1", "potential held", lambda: ledger["potential"] * stock.masses()
        ),
        **{
            name: Variable(by_resource, "1", f"mass {name} so far", booked(name))
            for name in MASS_FLOWS
        },
        "work": Variable(("tick",), "1", "work so far", lambda: total(booked("work")())),
        "heat": Variable(("tick",), "1", "heat so far", lambda: total(booked("heat")())),
        **of_rows("source"),
        **of_rows("sink"),
    }
