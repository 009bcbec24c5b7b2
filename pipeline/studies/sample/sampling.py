"""`wardian sample`: an ensemble of runs, and which parameters matter to it."""

import contextlib
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from wardian.pipeline.dataset.cf import identifier, time_attributes, times_at
from wardian.pipeline.jobs.journal import Rows
from wardian.pipeline.scenario.study import StudyConfig
from wardian.pipeline.studies.measures import Measures, noise_of
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.parameters import Parameter, parameters_of
from wardian.pipeline.studies.sample.designs import Design
from wardian.pipeline.studies.sample.sensitivity import (
    DESCRIPTIONS,
    LocalDesign,
    indices_of,
    local_design_of,
)
from wardian.pipeline.studies.trial import trial
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.errors import InputError, Problem, WardianWarning

_TEXTS = "status", "failure", "warnings"
_RESERVED = {
    *("sample", "tick", "time", "measure", "parameter", "equation", "elasticity"),
    *("status", "failure", "conservation_max_error", *DESCRIPTIONS),
}
_MOST_BYTES = 2e9
_MOST_WARNINGS = 5
_NUMBER = re.compile(r"(?<![\w.])[-+]?\d+\.?\d*(e[-+]?\d+)?")


class Sample:
    """A task is one run."""

    batch_size = 250

    def __init__(self, model: Model) -> None:
        config = model.scenario.settings.study or StudyConfig()
        self._model, self._config, self._noise = model, config, noise_of(model)
        problems: list[Problem] = []
        try:
            self._parameters = parameters_of(model, config.design != "local", need_keys=True)
        except InputError as error:
            problems += error.problems
        try:
            self._measures = Measures(model)
        except InputError as error:
            problems += error.problems
        if problems:
            raise InputError(*problems)
        self._ticks = model.scenario.settings.ticks
        self._shapes = {
            name: (self._ticks + 1,) if config.measures[name].reduce == "none" else ()
            for name in self._measures.names
        }
        self._scalars = [name for name, shape in self._shapes.items() if not shape]
        self._design: Design | LocalDesign = (
            local_design_of(model, self._parameters, self._noise)
            if config.design == "local"
            else Design(config.design, config.samples, len(self._parameters), config.random_seed)
        )
        self.count = self._design.count
        if problems := list(self._problems()):
            raise InputError(*problems)

    def work(self, indices: range) -> Rows:
        count, keys = len(indices), [str(parameter.key) for parameter in self._parameters]
        rows: dict[str, Array] = {name: np.full(count, "", object) for name in _TEXTS}
        rows["values"] = np.empty((count, len(keys)))
        rows["conservation_max_error"] = np.empty(count)
        measured = {name: np.full((count, *shape), np.nan) for name, shape in self._shapes.items()}
        for row, index in enumerate(indices):
            rows["values"][row] = values = self._values(index)
            run = trial(
                self._model, dict(zip(keys, values, strict=True)), self._measures.selections
            )
            reduced = self._measures.reduced(run) if run.status == "complete" else {}
            failure = self._fault_in(reduced) if reduced else run.failure
            if not failure:
                for name, value in reduced.items():
                    measured[name][row] = value
            rows["status"][row] = "failed" if failure else "complete"
            rows["failure"][row] = failure.replace("\n", "; ")
            rows["warnings"][row] = "\n".join(map(str, run.warnings))
            rows["conservation_max_error"][row] = run.conservation_max_error
        return rows | {f"measure_{place}": array for place, array in enumerate(measured.values())}

    def dataset(self, rows: Rows) -> xr.Dataset:
        measured = {name: rows[f"measure_{place}"] for place, name in enumerate(self._shapes)}
        dataset = xr.Dataset(self._per_run(rows, measured), self._coordinates())
        design, failed = self._config.design, int(np.sum(rows["status"] != "complete"))
        doubts: list[str] = []
        if design in ("saltelli", "local"):
            dataset.coords["measure"] = "measure", self._scalars, {"long_name": "measure"}
            found, doubts = self._sensitivities(np.array([measured[n] for n in self._scalars]))
            dataset = dataset.assign(found)
        dataset.attrs |= {"design": design, "failed_runs": failed, "doubts": "\n".join(doubts)}
        if failed == self.count or (failed and design in ("saltelli", "local")):
            dataset.attrs |= {"status": "failed", "failure": self._why_failed(rows)}
        for count, first, text in kinds_of(rows["warnings"])[:_MOST_WARNINGS]:
            told = f"{count} of {self.count} runs warned as sample {first} did: {text}"
            warnings.warn(told, WardianWarning, stacklevel=2)
        return dataset

    def finish(self, dataset: xr.Dataset, folder: Path, final_folder: Path) -> None:
        """Nothing lies beside an ensemble."""

    def _problems(self) -> Iterator[Problem]:
        config, samples = self._config, self._config.samples
        taken = set(_RESERVED)
        named = [("vary", parameter.name) for parameter in self._parameters]
        for section, name in [*named, *(("measures", name) for name in self._shapes)]:
            # NetCDF strips this prefix from a name.
            if identifier(name) in taken or name.startswith("_nc4_non_coord_"):
                remedy = "is a name that ensemble.nc needs; give it another name"
                yield Problem(f"study.{section}", name, remedy)
            taken.add(identifier(name))
        if config.design in ("saltelli", "local") and not self._scalars:
            remedy = "ranks parameters by a measure that is one number; add one with a `reduce`"
            yield Problem("study.design", config.design, remedy)
        if config.design == "saltelli" and (samples < 8 or samples.bit_count() > 1):
            larger = max(8, 1 << samples.bit_length())
            remedy = f"`saltelli` needs a power of two, from 8 up; use {larger}"
            yield Problem("study.samples", samples, remedy)
        timed = [n for n, m in config.measures.items() if m.reduce in ("none", "time_of_max")]
        for parameter in filter(self._moves_the_ticks, self._parameters if timed else ()):
            remedy = (
                f"changes the time of each tick, which the measure `{timed[0]}` needs fixed;"
                " give that another `reduce`, or use `wardian refine`"
            )
            yield Problem("study.vary", parameter.name, remedy)
        numbers = len(self._parameters) + sum(map(math.prod, self._shapes.values()))
        if (size := 8 * self.count * (numbers + 1 + len(_TEXTS))) > _MOST_BYTES:
            remedy = (
                f"would keep {size / 1e9:.1f} GB, and the limit is {_MOST_BYTES / 1e9:.0f} GB;"
                " take fewer samples, or keep fewer series"
            )
            yield Problem("study.samples", samples, remedy)

    def _moves_the_ticks(self, parameter: Parameter) -> bool:
        if (own := self._model.scenario.settings.clock) is None:
            return False
        for value in parameter.low, parameter.high, parameter.start * 1.01:
            number = int(value) if math.isfinite(value) and value == int(value) else value
            with contextlib.suppress(InputError):
                clock = self._model.scenario_with({str(parameter.key): number}).settings.clock
                if clock is not None and times_at(1, clock) != times_at(1, own):
                    return True
        return False

    def _values(self, index: int) -> list[float]:
        if isinstance(self._design, LocalDesign):
            return list(self._design.values(index).tolist())
        point = self._design.point(index).tolist()
        return [p.from_quantile(unit) for p, unit in zip(self._parameters, point, strict=True)]

    def _fault_in(self, reduced: dict[str, Any]) -> str:
        for name, value in reduced.items():
            if not (np.isfinite(value).all() if self._shapes[name] else math.isfinite(value)):
                return f"the measure `{name}` is not a finite number"
            if self._shapes[name] and value.shape != self._shapes[name]:
                return f"the series `{name}` has {len(value) - 1} ticks, not {self._ticks}"
        return ""

    def _why_failed(self, rows: Rows) -> str:
        failed = rows["failure"][rows["status"] != "complete"]
        return f"{len(failed)} of {self.count} runs failed, the first thus: {failed[0]}"

    def _per_run(self, rows: Rows, measured: dict[str, Array]) -> dict[str, Any]:
        variables: dict[str, Any] = {}
        for parameter, values in zip(self._parameters, rows["values"].T, strict=True):
            about = {"long_name": parameter.name, "key": parameter.key, "scale": parameter.scale}
            kind = np.int64 if parameter.scale == "integer" else np.float64
            variables[identifier(parameter.name)] = "sample", values.astype(kind), about
        for name, values in measured.items():
            measure = self._config.measures[name]
            how = "" if measure.reduce == "none" else f"{measure.reduce.replace('_', ' ')} of "
            about = {"long_name": how + measure.variable, "measure": name}
            if units := self._measures.units[name]:
                about["units"] = units
            variables[identifier(name)] = ("sample", "tick")[: values.ndim], values, about
        for name, text in (
            ("status", "how the run ended"),
            ("failure", "why the run failed"),
            ("conservation_max_error", "worst relative error of a budget"),
        ):
            variables[name] = "sample", rows[name], {"long_name": text}
        return variables

    def _coordinates(self) -> dict[str, Any]:
        names = [parameter.name for parameter in self._parameters]
        coordinates: dict[str, Any] = {
            "sample": ("sample", np.arange(self.count), {"long_name": "sample"}),
            "parameter": ("parameter", names, {"long_name": "parameter"}),
        }
        if any(equations := self._equations()):
            coordinates["equation"] = "parameter", equations, {"long_name": "its reaction"}
        if len(self._scalars) < len(self._shapes):
            ticks = np.arange(self._ticks + 1)
            coordinates["tick"] = "tick", ticks, {"long_name": "tick"}
            if clock := self._model.scenario.settings.clock:
                coordinates["time"] = "tick", times_at(ticks, clock), time_attributes(clock)
        return coordinates

    def _equations(self) -> list[str]:
        """Of the row in which each parameter's key lies, or else empty."""
        rows = {
            ".".join((block, *place, "")): equation
            for block, process in self._model.unchanged().processes.items()
            for place, equation in process.equations().items()
        }
        return [
            rows.get(max(filter(str(p.key).startswith, rows), key=len, default=""), "")
            for p in self._parameters
        ]

    def _sensitivities(self, measures: Floats) -> tuple[dict[str, Any], list[str]]:
        """Variables on (measure, parameter), and the reasons to doubt or to miss some."""
        names = [parameter.name for parameter in self._parameters]
        if isinstance(self._design, LocalDesign):
            found = {"elasticity": self._design.elasticities(measures)}
            doubts = list(self._design.doubts(measures, self._scalars, names, self._noise))
        else:
            found = indices_of(measures, len(names), self._noise, self._config.random_seed)
            doubts = [
                f"`{name}` varies no more than the solvers' noise, and so has no indices."
                for name, values, total in zip(
                    self._scalars, measures, found["total_order"], strict=True
                )
                if np.isfinite(values).all() and np.isnan(total).all()
            ]
        texts = DESCRIPTIONS | {"elasticity": "d ln measure / d ln parameter"}
        return {
            name: (("measure", "parameter"), values, {"long_name": texts[name], "units": "1"})
            for name, values in found.items()
        }, doubts


def kinds_of(texts: Iterable[object]) -> list[tuple[int, int, str]]:
    """Of lines that differ only in their numbers: how many runs, the first, and its line."""
    counts: Counter[str] = Counter()
    first: dict[str, tuple[int, str]] = {}
    for run, text in enumerate(texts):
        lines = {_NUMBER.sub("#", line): line for line in str(text).splitlines()}
        for kind, line in lines.items():
            counts[kind] += 1
            first.setdefault(kind, (run, line))
    return [(count, *first[kind]) for kind, count in counts.most_common()]
