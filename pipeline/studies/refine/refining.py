"""`wardian refine`: the same span with shorter ticks, and the same extent with smaller cells."""

import enum
import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from wardian.pipeline.dataset.cf import times_at
from wardian.pipeline.jobs.journal import Rows
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.scenario.study import Measure
from wardian.pipeline.studies.measures import Measures, noise_of
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.refine.finer import FinerModel
from wardian.pipeline.studies.selection import Selection, units_along
from wardian.pipeline.studies.trial import trial
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.notes import unwarned
from wardian.solvers.values.errors import NO_VALUE, WardianWarning, bad_input
from wardian.solvers.values.geometry import Plane
from wardian.solvers.values.refinement import BUDGETS, Refinement

# Differences that shrink more slowly than this have no limit worth naming.
_LEAST_RATIO = 1.25
# No scheme here passes order 5, so differences that shrink faster do so by chance.
_MOST_RATIO = 32.0
_REFINED = "tick", "spacing"
_PARTS = 1, 2, 4
# Rounding and an integrator's errors add up over a run.
_NOISE_MARGIN = 10
# What has fallen below this share of its peak keeps the noise that it had there.
_FADED = 1e-3


class Convergence(NamedTuple):
    verdict: str
    order: float = math.nan
    error: float = math.nan
    """The first value minus the limit."""


def convergence_of(values: Sequence[float], noise: float) -> Convergence:
    """Richardson's extrapolation. A difference of up to `noise` means nothing."""
    coarse, middle, fine = values
    first, second = coarse - middle, middle - fine
    if not (math.isfinite(first) and math.isfinite(second)):
        return Convergence("not finite")
    if abs(second) <= noise:
        if abs(first) > _MOST_RATIO * noise:
            return Convergence("erratic")
        return Convergence("noise", error=coarse - fine)
    ratio = first / second
    if not 0 < ratio <= _MOST_RATIO:
        return Convergence("erratic")
    if ratio < _LEAST_RATIO:
        return Convergence("diverges")
    return Convergence("converges", math.log2(ratio), first * ratio / (ratio - 1))


class CellScaling(enum.Enum):
    """Whether a selected number grows with the number of cells."""

    WITH_CELLS = enum.auto()
    NONE = enum.auto()
    UNKNOWN = enum.auto()


def final_stocks(simulation: Simulation) -> dict[str, Measure]:
    budgets = (f"{b}_{name}" for b, p in simulation.processes.items() for name in p.budgets())
    return {name: Measure(variable="budget_stock", select={"budget": name}) for name in budgets}


def growths(
    simulation: Simulation, measures: Mapping[str, Measure]
) -> tuple[dict[str, CellScaling], frozenset[str]]:
    """That of each measure, and the outputs off the grid that are sums over cells."""
    outputs, budgets, sums = {}, {}, set()
    for block, process in simulation.processes.items():
        declared = process.sums_over_cells()
        other = CellScaling.UNKNOWN if declared is None else CellScaling.NONE
        sums |= {f"{block}_{name}" for name in declared or ()}
        for name, variable in process.variables().items():
            grows = {"x", "z"} <= set(variable.dimensions) or name in (declared or ())
            outputs[f"{block}_{name}"] = CellScaling.WITH_CELLS if grows else other
        for name in process.budgets():
            budgets[f"{block}_{name}"] = (
                CellScaling.WITH_CELLS if BUDGETS in (declared or ()) else other
            )

    def growth(measure: Measure) -> CellScaling:
        for name in measure.variable, measure.variable.removesuffix("_probe"):
            if name in outputs:
                return outputs[name]
        given = measure.select.get("budget", measure.select.get("flow", tuple(budgets)))
        labels = given if isinstance(given, tuple) else [str(given)]
        kinds = {budgets.get(n) or budgets.get(n.rpartition(".")[0]) for n in labels}
        return (kinds.pop() if len(kinds) == 1 else None) or CellScaling.UNKNOWN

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


class Refine:
    """A task is a run. The first is the scenario's own, which is level 0 of both refinements."""

    batch_size = 1

    def __init__(self, model: Model) -> None:
        settings = model.scenario.settings
        with unwarned():
            simulation = model.simulation_with({}, 1)
        self._model, self._noise = model, _NOISE_MARGIN * noise_of(FinerModel(model, Refinement()))
        given = settings.study.measures if settings.study else {}
        self._measures = given or final_stocks(simulation)
        if not self._measures:
            remedy = "is needed, since no block has a budget; name a variable to measure"
            raise bad_input("study.measures", NO_VALUE, remedy)
        self._uncut = Refinement(grid=settings.grid)
        own = FinerModel(model, self._uncut)
        own.measure(self._measures)
        self._reducer = Measures(own)
        self._growths, sums = growths(simulation, self._measures)
        self._uncut = replace(self._uncut, sums_over_cells=sums)
        self._obstacles = {
            refined: FinerModel(model, self._refinement(refined, 2)).obstacles
            for refined in _REFINED
        }
        if settings.grid is None:
            self._obstacles["spacing"] = ["the scenario has no grid"]
        self._runs = [("tick", 0)] + [
            (refined, level)
            for refined, level in itertools.product(_REFINED, (1, 2))
            if not self._obstacles[refined]
        ]
        self.count = len(self._runs)

    def work(self, indices: range) -> Rows:
        rows = zip(*(self._run(*self._runs[index]) for index in indices), strict=True)
        names = {"value": float, "floor": float, "audit": float, "failure": object}
        return {name: np.array(row, names[name]) for name, row in zip(names, rows, strict=True)}

    def dataset(self, rows: Rows) -> xr.Dataset:
        shape = len(_REFINED), len(_PARTS)
        values = np.full((len(self._measures), *shape), np.nan)
        audit, failure = np.full(shape, np.nan), np.full(shape, "", object)
        status = np.full(shape, "not run", object)
        for index, (refined, level) in enumerate(self._runs):
            place = [_REFINED.index(refined)] if level else slice(None), level
            values[:, place[0], level] = rows["value"][index][:, np.newaxis]
            audit[place], failure[place] = rows["audit"][index], rows["failure"][index]
            status[place] = "failed" if rows["failure"][index] else "complete"
        found = []
        for row, (name, floor) in enumerate(zip(self._measures, rows["floor"][0], strict=True)):
            if self._growths[name] is CellScaling.UNKNOWN and _grows_with_cells(values[row, 1]):
                values[row, 1] /= np.square(_PARTS)
            found.append(
                [
                    self._judged(name, refined, values[row, axis], floor, any(failure[axis]))
                    for axis, refined in enumerate(_REFINED)
                ]
            )
        table = np.array(found, object)
        by_measure, by_run = ("measure", "refined"), ("refined", "level")
        obstacles = np.array(["\n".join(self._obstacles[r]) for r in _REFINED], object)
        variables = {
            "value": (("measure", *by_run), values, "the measure"),
            "order": (by_measure, table[..., 1].astype(float), "observed order of convergence"),
            "error": (by_measure, table[..., 2].astype(float), "value at level 0 minus the limit"),
            "verdict": (by_measure, table[..., 0], "what the values show"),
            "step": (by_run, self._steps(), "length of the tick, or side of a cell"),
            "status": (by_run, status, "how the run ended"),
            "failure": (by_run, failure, "why the run failed"),
            "conservation_max_error": (by_run, audit, "largest error of any budget"),
            "obstacle": (("refined",), obstacles, "what cannot be refined"),
        }
        failures = [text for text in rows["failure"] if text]
        return xr.Dataset(
            {name: (*data, {"long_name": text}) for name, (*data, text) in variables.items()},
            {
                "measure": np.array(list(self._measures), object),
                "refined": np.array(_REFINED, object),
                "level": ("level", np.arange(len(_PARTS)), {"long_name": "halvings"}),
                **units_along("measure", [self._reducer.units[name] for name in self._measures]),
            },
            {"status": "failed", "failure": failures[0]} if rows["failure"][0] else {},
        )

    def finish(self, dataset: xr.Dataset, folder: Path, final_folder: Path) -> None:
        """Nothing lies beside the file."""

    def _refinement(self, refined: str, level: int) -> Refinement:
        if refined == "tick":
            return replace(self._uncut, ticks=_PARTS[level])
        return replace(self._uncut, cells=_PARTS[level] if self._uncut.grid else 1)

    def _run(self, refined: str, level: int) -> tuple[list[float], list[float], float, str]:
        """Each measure's value and the least noise in it, the audit's error, any failure."""
        by, nothing = self._refinement(refined, level), [math.nan] * len(self._measures)
        selections = zip(self._reducer.names, self._reducer.selections, strict=True)
        parts = {name: parts_of(selection, by) for name, selection in selections}
        # Its warnings were given when the study was checked.
        with warnings.catch_warnings(action="ignore", category=WardianWarning):
            model = FinerModel(self._model, by)
        outcome = trial(model, {}, list(itertools.chain(*parts.values())))
        if outcome.status != "complete":
            return nothing, nothing, outcome.conservation_max_error, outcome.failure
        of_parts, series = iter(outcome.series), {}
        for name, own in parts.items():
            cells = by.parts_of_cell if self._growths[name] is CellScaling.WITH_CELLS else 1
            series[name] = sum((next(of_parts) for _ in own), np.zeros(1)) / cells
        reduced = self._reducer.reduced(replace(outcome, series=list(series.values())))
        values = [_number(reduced[name], measure, by) for name, measure in self._measures.items()]
        roundings, floors = rounding_of_trades(model.last_built), []
        for name, measure in self._measures.items():
            peak = float(np.abs(series[name]).max())
            rounding = roundings.get(str(measure.select.get("budget")), 0.0)
            floors.append(2 * rounding if peak <= rounding else self._noise * _FADED * peak)
        return values, floors, outcome.conservation_max_error, ""

    def _judged(
        self, name: str, refined: str, values: Floats, floor: float, has_failed: bool
    ) -> Convergence:
        reduce = self._measures[name].reduce
        if self._obstacles[refined]:
            return Convergence("not refined")
        if has_failed:
            return Convergence("failed")
        if reduce == "none":
            return Convergence("series")
        if reduce == "time_of_max":
            # A time is known only to the nearest tick of each run.
            clock = self._model.scenario.settings.clock
            tick = float(times_at(1, clock)) if clock else 1.0
            noise = tick * (0.51 if refined == "tick" else 1.01)
        else:
            noise = max(self._noise * np.abs(values).max(), floor)
        return convergence_of(values.tolist(), noise)

    def _steps(self) -> Floats:
        clock, grid = self._model.scenario.settings.clock, self._uncut.grid
        first = clock.tick_length if clock else 1.0, grid.spacing if grid else math.nan
        return np.asarray(np.array(first)[:, np.newaxis] / _PARTS)


def _number(reduced: float | Floats, measure: Measure, by: Refinement) -> float:
    if measure.reduce == "none":
        return math.nan
    # It was reduced as if every tick were as long as the scenario's own.
    return float(reduced) / (by.ticks if measure.reduce == "time_of_max" else 1)


def _grows_with_cells(values: Floats) -> bool:
    with np.errstate(all="ignore"):
        ratios = values[1:] / values[:-1]
    return bool(((ratios > 3) & (ratios < 5.3)).all())
