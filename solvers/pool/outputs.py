"""The pool's budgets and output variables."""

from collections.abc import Callable, Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.process import Variable, agreed, with_labels
from wardian.solvers.numerics.summation import total
from wardian.solvers.pool.config import PoolConfig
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
    stock: Resources, flows: Flows, config: PoolConfig, grid: Grid, tick: Callable[[], int]
) -> dict[str, Variable]:
    ledger, by_resource = stock.ledger, ("tick", "resource")

    units = [config.resources[name].units for name in stock.names]
    names = [config.resources[name].long_name for name in stock.names]

    def held(long_name: str, read: Callable[[], Array], *place: str) -> Variable:
        """A mass is a sum over cells, and so has the units of the concentration."""
        variable = Variable((*by_resource, *place), "", long_name, read)
        return with_labels(variable, units=units, long_name=names)

    def booked(name: str) -> Callable[[], Floats]:
        return lambda: ledger[name][:, 0]

    def of_rows(kind: str) -> dict[str, Variable]:
        rows = flows.of[kind]
        return {
            f"{kind}_mask": Variable(
                (kind, "z", "x"),
                "",
                f"mask of the {kind}",
                lambda: flows.masks_at(tick())[rows].reshape(-1, *grid.shape),
            ),
            f"{kind}_rate": Variable(
                (kind,), "", f"last rate of the {kind}", lambda: flows.rates(tick())[0, rows]
            ),
            f"{kind}_remaining": Variable(
                (kind,),
                "",
                f"what is left of the {kind}'s budget",
                lambda: flows.remaining()[rows],
            ),
        }

    return {
        "concentration": held(agreed(names) or "concentration", lambda: stock.fields, "z", "x"),
        "mass": held("mass", lambda: np.array(stock.masses())),
        "potential": Variable(
            by_resource, "", "potential held", lambda: ledger["potential"] * stock.masses()
        ),
        **{name: held(f"mass {name} so far", booked(name)) for name in MASS_FLOWS},
        "work": Variable(("tick",), "", "work so far", lambda: total(booked("work")())),
        "heat": Variable(("tick",), "", "heat so far", lambda: total(booked("heat")())),
        **of_rows("source"),
        **of_rows("sink"),
    }
