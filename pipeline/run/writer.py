"""Streams a run into a dataset of format 1, and keeps its checkpoint."""

import contextlib
import errno
import os
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from wardian.pipeline.dataset.folder import checkpoint_of, draft_of, part_of
from wardian.pipeline.dataset.machine import free_disk
from wardian.pipeline.dataset.netcdf import (
    SLAB_BYTES,
    create_variable,
    in_slabs,
    write_array,
    write_sections,
)
from wardian.pipeline.dataset.provenance import provenance
from wardian.pipeline.run.layout import Layout
from wardian.pipeline.run.simulation import Simulation
from wardian.solvers.compiler.arrays import Array
from wardian.solvers.contract.process import Variable

# Small snapshots are written in batches, since each write to a variable has a fixed price.
_BATCH_SNAPSHOTS = 1024
_BATCH_SECONDS = 2.0
# HDF5 may wreck a file that it cannot finish writing to, so the writer stops short of a full disk.
_SPARE_DISK = 2**18


@dataclass(frozen=True)
class History:
    """The snapshots of an earlier file that a run goes on from, and that file's `history`."""

    path: Path
    rows: range
    lines: str


def checksum(so_far: int, rows: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data, so_far)


class Writer:
    """Writes `<path>.part`, which claims no audit, and renames it to `path` when closed."""

    def __init__(self, path: Path, simulation: Simulation, layout: Layout) -> None:
        self._path, self._simulation, self._layout = path, simulation, layout
        settings = simulation.scenario.settings
        self._compression = settings.output.compression
        self._batch_size = max(
            1, min(SLAB_BYTES // layout.snapshot_bytes, _BATCH_SNAPSHOTS, settings.snapshots)
        )
        self._waiting = self._written = 0
        self._last_flush = time.monotonic()
        self._batches: dict[str, Array] = {}
        self._checksums = dict.fromkeys(layout.history, 0)

    def open(self, history: History | None) -> None:
        """Until the new part is whole, an earlier part and its checkpoint stay as they are."""
        title = self._simulation.scenario.settings.name
        self._header = (
            provenance(title, "resumed", history.lines) if history else provenance(title, "run")
        )
        self._header |= {"status": "running", "config": self._simulation.config}
        self._header["processes"] = " ".join(self._simulation.processes)
        if history is None:
            self._write_checkpoint()
        self._file = self._create(draft_of(self._path))
        self._write_coordinates()
        for name, variable in self._layout.history.items():
            value = np.asarray(variable.read())
            batch = self._batches[name] = np.empty((self._batch_size, *value.shape), value.dtype)
            for dimension, size in zip(variable.dimensions[1:], value.shape, strict=True):
                if dimension not in self._file.dimensions:
                    self._file.createDimension(dimension, size)
            _describe(
                create_variable(self._file, name, variable.dimensions, batch, self._compression),
                variable,
            )
        if history is not None:
            self._copy(history)
        self._file.sync()
        draft_of(self._path).replace(part_of(self._path))
        if history is not None:
            self._write_checkpoint()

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

    def checkpoint(self) -> None:
        self._flush()
        self._file.sync()
        self._write_checkpoint()

    def close(self, attributes: Mapping[str, str | float]) -> None:
        self._flush()
        for name, variable in self._layout.closing.items():
            value = np.asarray(variable.read())
            _describe(
                write_array(self._file, name, variable.dimensions, value, self._compression),
                variable,
            )
        self._write_state(self._file)
        for block, process in self._simulation.processes.items():
            self._file.setncatts({f"{block}_{k}": v for k, v in process.attributes().items()})
        # All data is on disk before the file says how the run ended.
        self._file.sync()
        self._file.setncatts(attributes)
        self._file.close()
        part_of(self._path).replace(self._path)
        checkpoint_of(self._path).unlink(missing_ok=True)

    def abandon(self) -> None:
        """Let go of a file that cannot be finished, and leave it as `.part`."""
        with contextlib.suppress(OSError, RuntimeError, AttributeError):
            self._file.close()
        for path in (self._path, checkpoint_of(self._path)):
            draft_of(path).unlink(missing_ok=True)

    def _create(self, path: Path) -> netCDF4.Dataset:
        path.unlink(missing_ok=True)
        file = netCDF4.Dataset(path.absolute(), "w")
        file.setncatts(self._header)
        # compliance-checker 6.1 trips over any file with two groups, so an empty one is left out.
        if contents := self._simulation.reader.contents:
            write_sections(file.createGroup("inputs"), contents, self._compression)
        return file

    def _write_state(self, file: netCDF4.Dataset) -> None:
        write_sections(file.createGroup("restart"), self._simulation.state(), self._compression)
        file.setncattr("state_digest", self._simulation.state_digest())

    def _write_checkpoint(self) -> None:
        """At tick 0 it needs no state. The checksums vouch for the part's first snapshots."""
        draft = draft_of(checkpoint_of(self._path))
        with self._create(draft) as file:
            if self._simulation.tick:
                self._write_state(file)
                file.setncatts(
                    {"snapshots": self._written, "checksums": list(self._checksums.values())}
                )
        if self._simulation.tick:
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(checkpoint_of(self._path))

    def _copy(self, history: History) -> None:
        with netCDF4.Dataset(history.path.absolute()) as earlier:
            for name in self._batches:
                for rows, values in in_slabs(earlier[name], history.rows):
                    self._store(name, rows.start // rows.step, values)
        self._written = len(history.rows)

    def _flush(self) -> None:
        if (
            self._waiting
            and free_disk(self._path) < self._waiting * self._layout.snapshot_bytes + _SPARE_DISK
        ):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        for name, batch in self._batches.items():
            self._store(name, self._written, batch[: self._waiting])
        self._written += self._waiting
        self._waiting = 0
        self._last_flush = time.monotonic()

    def _store(self, name: str, first: int, rows: Array) -> None:
        if rows.size:
            self._file[name][first : first + len(rows)] = rows
            self._checksums[name] = checksum(self._checksums[name], rows)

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
