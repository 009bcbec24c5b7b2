"""A first pass over a sweep's results: how each job ended, and what all of them hold together."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from wardian.pipeline.dataset.cf import GRID_MAPPING, TIME_COORDINATES
from wardian.pipeline.dataset.contents import STEP
from wardian.pipeline.dataset.folder import checkpoint_of
from wardian.pipeline.dataset.netcdf import read_array
from wardian.pipeline.dataset.stored import UnusableFile, config_tree, has_probes, opened
from wardian.pipeline.inputs.paths import without_folders
from wardian.pipeline.scenario.tree.timing import clock_of
from wardian.pipeline.sweep.damage import read_through
from wardian.pipeline.sweep.manifest import Job, Manifest
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import InputError

GRID = ("z", "x")


@dataclass(frozen=True)
class Ending:
    status: str
    failure: str = ""
    conservation_status: str = ""
    conservation_max_error: float = np.nan
    last_tick: float = np.nan
    state_digest: str = ""


@dataclass
class Column:
    """One variable, over all the jobs that have it."""

    dimensions: tuple[str, ...]
    dtype: np.dtype[Any]
    attributes: dict[str, Any]
    cells: int = 0
    """How many values the jobs have for it."""
    width: int = 1
    """The bytes of its longest text."""


@dataclass
class Survey:
    endings: list[Ending] = field(default_factory=list)
    columns: dict[str, Column] = field(default_factory=dict)
    labels: dict[str, dict[Any, None]] = field(default_factory=dict)
    """The values along each dimension that has a coordinate."""
    label_attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    """The largest size of each other dimension."""
    left_out: set[str] = field(default_factory=set)
    clocks: dict[Path, Clock | None] = field(default_factory=dict)
    """By result."""
    mappings: dict[str | None, dict[str, Any]] = field(default_factory=dict)
    """The attributes of each grid mapping, by its WKT."""
    titles: dict[str, None] = field(default_factory=dict)
    blocks: dict[str, None] = field(default_factory=dict)

    def add(self, manifest: Manifest, job: Job, note: str) -> None:
        """`note` says why the job left no result, if its journal knows."""
        path = manifest.result(job)
        ending = self._add_result(manifest, path) if path.is_file() else Ending("missing")
        short = ending.last_tick < (manifest.ticks or 0)
        if ending.status in ("complete", "missing") and (short or checkpoint_of(path).exists()):
            ending = replace(ending, status="interrupted")
        # A job that was since finished on its own has outlived its note.
        if ending.status != "complete" and note:
            ending = replace(ending, status="failed", failure=note)
        failure = without_folders(ending.failure, manifest.folder)
        self.endings.append(replace(ending, failure=failure))

    def _add_result(self, manifest: Manifest, path: Path) -> Ending:
        try:
            with opened(path) as result:
                read_through(result, path)
                ending = _ending_of(result)
                timed = "time" in result.variables
                self.clocks[path] = clock_of(config_tree(result.config, path)) if timed else None
                self._add_contents(result, TIME_COORDINATES if self.clocks[path] else ())
        except UnusableFile as error:
            remedy = "`wardian resume` runs it again" if manifest.journal.exists else "run it again"
            return Ending("failed", f"{path.name} {error.fault}; {remedy}")
        except InputError as error:
            return Ending("failed", str(error))
        return ending

    def kept(self) -> Mapping[str, Column]:
        return {n: c for n, c in self.columns.items() if not self.left_out & {n, *c.dimensions}}

    def _add_contents(self, result: netCDF4.Dataset, apart: Container[str]) -> None:
        self.titles[str(result.title)] = None
        self.blocks |= dict.fromkeys(str(result.processes).split())
        variables = {name: v for name, v in result.variables.items() if name not in apart}
        if "x" in variables:
            mapping = _attributes(variables.pop(GRID_MAPPING)) if GRID_MAPPING in variables else {}
            self.mappings[mapping.get("crs_wkt")] = mapping
            if len(self.mappings) > 1:
                self.left_out.update(GRID)
        for name, variable in variables.items():
            is_text = variable.dtype.kind == "S"
            dimensions = variable.dimensions[: variable.ndim - is_text]
            if name == STEP and has_probes(result):
                self.sizes[STEP] = max(self.sizes.get(STEP, 0), len(variable))
                self.label_attributes.setdefault(STEP, _attributes(variable))
                continue
            if dimensions == (name,):
                values = dict.fromkeys(read_array(variable).tolist())
                if name in GRID and list(self.labels.get(name, values)) != list(values):
                    self.left_out.update(GRID)
                elif name not in self.left_out:
                    self.labels.setdefault(name, {}).update(values)
                    self.label_attributes.setdefault(name, _attributes(variable))
                continue
            column = self.columns.get(name) or Column(
                dimensions, variable.dtype, _attributes(variable)
            )
            self.columns[name] = column
            if (column.dimensions, column.dtype) != (dimensions, variable.dtype):
                self.left_out.add(name)
            column.cells += int(np.prod(variable.shape[: len(dimensions)]))
            column.width = max(column.width, variable.shape[-1] if is_text else 1)
            for dimension, size in zip(dimensions, variable.shape, strict=False):
                self.sizes[dimension] = max(self.sizes.get(dimension, 0), size)


def _ending_of(result: netCDF4.Dataset) -> Ending:
    return Ending(
        str(result.status),
        str(result.failure),
        str(result.conservation_status),
        float(result.conservation_max_error),
        float(result["tick"][-1]),
        str(result.state_digest),
    )


def _attributes(variable: Any) -> dict[str, Any]:
    return {
        name: variable.getncattr(name) for name in variable.ncattrs() if not name.startswith("_")
    }
