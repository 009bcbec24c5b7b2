"""How a measure keeps its meaning when cells are cut."""

import enum
import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.scenario.study import Measure
from wardian.pipeline.studies.selection import Selection
from wardian.solvers.values.geometry import Plane
from wardian.solvers.values.refinement import BUDGETS, Refinement


class Growth(enum.Enum):
    """Whether a selected number grows with the number of cells."""

    WITH_CELLS = enum.auto()
    NONE = enum.auto()
    UNKNOWN = enum.auto()


def final_stocks(simulation: Simulation) -> dict[str, Measure]:
    budgets = (f"{b}_{name}" for b, p in simulation.processes.items() for name in p.budgets())
    return {name: Measure(variable="budget_stock", select={"budget": name}) for name in budgets}


def growths(
    simulation: Simulation, measures: Mapping[str, Measure]
) -> tuple[dict[str, Growth], frozenset[str]]:
    """That of each measure, and the outputs off the grid that are sums over cells."""
    outputs, budgets, sums = {}, {}, set()
    for block, process in simulation.processes.items():
        declared = process.sums_over_cells()
        other = Growth.UNKNOWN if declared is None else Growth.NONE
        sums |= {f"{block}_{name}" for name in declared or ()}
        for name, variable in process.variables().items():
            grows = {"x", "z"} <= set(variable.dimensions) or name in (declared or ())
            outputs[f"{block}_{name}"] = Growth.WITH_CELLS if grows else other
        for name in process.budgets():
            budgets[f"{block}_{name}"] = Growth.WITH_CELLS if BUDGETS in (declared or ()) else other

    def growth(measure: Measure) -> Growth:
        for name in measure.variable, measure.variable.removesuffix("_probe"):
            if name in outputs:
                return outputs[name]
        given = measure.select.get("budget", measure.select.get("flow", tuple(budgets)))
        labels = given if isinstance(given, tuple) else [str(given)]
        kinds = {budgets.get(n) or budgets.get(n.rpartition(".")[0]) for n in labels}
        return (kinds.pop() if len(kinds) == 1 else None) or Growth.UNKNOWN

    return {name: growth(measure) for name, measure in measures.items()}, frozenset(sums)


def rounding_of_trades(simulation: Simulation) -> dict[str, float]:
    """By budget, the most that it may hold only because a Float32 partner cannot yet show it."""
    roundings: dict[str, float] = {}
    for block, process in simulation.processes.items():
        sizes = (
            abs(term)
            for partner in process.partners
            for budget in partner.budgets().values()
            for term in (budget.initial, budget.stock, *budget.flows.values())
        )
        rounding = float(np.finfo(np.float32).eps) * max(sizes, default=0.0)
        roundings |= {
            f"{block}_{n}": rounding for n, b in process.budgets().items() if not b.initial
        }
    return roundings


def parts_of(selection: Selection, by: Refinement) -> list[Selection]:
    """The selection in each part of the cell, row or column that it names."""
    if by.cells == 1 or by.grid is None:
        return [selection]
    centres = {}
    for name, place in selection.place.items():
        axis = getattr(Plane.of(by.grid, False), name)
        parts = axis.cell_of(np.array([place]), 0.0) + (np.arange(by.cells) + 0.5) / by.cells
        centres[name] = (axis.origin + parts * axis.spacing).tolist()
    places = itertools.product(*centres.values())
    return [replace(selection, place=dict(zip(centres, at, strict=True))) for at in places]
