"""Streams a run into a dataset of format 1."""

import contextlib
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from wardian import __version__
from wardian.pipeline.layout import Layout
from wardian.pipeline.netcdf import create_variable, write_array, write_sections
from wardian.pipeline.simulation import Simulation
from wardian.solvers.process import Variable

FORMAT_VERSION = 1
RESULT_NAME = "result.nc"

# Small snapshots are written in batches, since each write to a variable has a fixed price.
_BATCH_BYTES = 2**22
_BATCH_SNAPSHOTS = 1024
_BATCH_SECONDS = 2.0


def part_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.part")


class Writer:
    """Writes `<path>.part`, which claims no audit, and renames it to `path` when closed."""

    def __init__(self, path: Path, simulation: Simulation, layout: Layout) -> None:
        self._path, self._simulation, self._layout = path, simulation, layout
        settings = simulation.scenario.settings
        self._compression = settings.output.compression
        self._batch_size = max(
            1, min(_BATCH_BYTES // layout.snapshot_bytes, _BATCH_SNAPSHOTS, settings.snapshots)
        )
        self._waiting = self._written = 0
        self._last_flush = time.monotonic()

        self._file = netCDF4.Dataset(part_of(path), "w", clobber=False)
        started = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self._file.setncatts(
            {
                "Conventions": "CF-1.11",
                "title": settings.name,
                "history": f"{started} run by wardian {__version__}",
                "wardian_version": __version__,
                "format_version": FORMAT_VERSION,
                "status": "running",
                "config": simulation.config(),
            }
        )
        self._write_coordinates()
        self._batches = {}
        for name, variable in layout.history.items():
            value = np.asarray(variable.read())
            batch = self._batches[name] = np.empty((self._batch_size, *value.shape), value.dtype)
            for dimension, size in zip(variable.dimensions[1:], value.shape, strict=True):
                if dimension not in self._file.dimensions:
                    self._file.createDimension(dimension, size)
            stored = create_variable(
                self._file, name, variable.dimensions, batch, self._compression
            )
            _describe(stored, variable)
        # compliance-checker 6.1 trips over any file with two groups, so an empty one is left out.
        if simulation.reader.contents:
            inputs = self._file.createGroup("inputs")
            write_sections(inputs, simulation.reader.contents, self._compression)
        self._file.sync()

    def write_snapshot(self) -> None:
        for name, variable in self._layout.history.items():
            if self._batch_size == 1:
                self._batches[name] = np.asarray(variable.read())[None]
            else:
                self._batches[name][self._waiting] = variable.read()
        self._waiting += 1
        if (
            self._waiting == self._batch_size
            or time.monotonic() - self._last_flush > _BATCH_SECONDS
        ):
            self._flush()
            self._file.sync()

    def close(self, attributes: Mapping[str, str | float]) -> None:
        self._flush()
        for name, variable in self._layout.closing.items():
            value = np.asarray(variable.read())
            stored = write_array(self._file, name, variable.dimensions, value, self._compression)
            _describe(stored, variable)
        restart = self._file.createGroup("restart")
        write_sections(restart, self._simulation.state(), self._compression)
        for block, process in self._simulation.processes.items():
            self._file.setncatts({f"{block}_{k}": v for k, v in process.attributes().items()})
        self._file.setncattr("state_digest", self._simulation.state_digest())
        # All data is on disk before the file says how the run ended.
        self._file.sync()
        self._file.setncatts(attributes)
        self._file.close()
        part_of(self._path).replace(self._path)

    def abandon(self) -> None:
        """Let go of a file that cannot be finished, and leave it as `.part`."""
        with contextlib.suppress(OSError, RuntimeError):
            self._file.close()

    def _flush(self) -> None:
        for name, batch in self._batches.items():
            if batch[: self._waiting].size:
                rows = slice(self._written, self._written + self._waiting)
                self._file[name][rows] = batch[: self._waiting]
        self._written += self._waiting
        self._waiting = 0
        self._last_flush = time.monotonic()

    def _write_coordinates(self) -> None:
        self._file.createDimension("tick", None)
        grid = self._simulation.scenario.settings.grid
        for name, axis in (("z", "Y"), ("x", "X")):
            if name in self._layout.dimensions:
                write_array(self._file, name, [name], getattr(grid, name), 0).setncatts(
                    {
                        "units": "m",
                        "long_name": f"{name} of the cell centre",
                        "standard_name": f"projection_{axis.lower()}_coordinate",
                        "axis": axis,
                    }
                )
        for name, labels in self._layout.labels.items():
            stored = write_array(
                self._file, name, [name], np.array(labels, object), self._compression
            )
            stored.setncattr("long_name", name)


def _describe(stored: Any, variable: Variable) -> None:
    stored.setncatts(
        {"units": variable.units, "long_name": variable.long_name, **variable.attributes}
    )
