"""Streams a run into a file, and keeps its checkpoint."""

import contextlib
import errno
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import netCDF4
import numpy as np

from wardian.pipeline.dataset.appending import Appender
from wardian.pipeline.dataset.contents import STEP, Attributes, Contents, attributes_of
from wardian.pipeline.dataset.folder import checkpoint_of, inputs_of, part_of
from wardian.pipeline.dataset.netcdf import (
    CHUNK_BYTES,
    SLAB_BYTES,
    create_variable,
    how_many_fit,
    in_slabs,
    new_netcdf,
    reopened,
    write_array,
    write_sections,
)
from wardian.pipeline.dataset.restart import write_restart
from wardian.pipeline.files.atomic import check_replaceable, put_in_place
from wardian.pipeline.files.io_errors import file_size_limit, free_disk, naming_netcdf_failures
from wardian.pipeline.inputs.netcdf.lock import NETCDF_LOCK
from wardian.pipeline.scenario.settings import Output
from wardian.solvers.compiler.arrays import Array
from wardian.solvers.compiler.threads import choose_threads

# Small snapshots are written in batches, since each write to a variable has a fixed price.
_BATCH_SNAPSHOTS = 1024
_BATCH_SECONDS = 2.0
# HDF5 may wreck a file that it cannot finish writing to, so the writer stops short of the limit.
_SPARE_DISK = 2**18
_BYTES_PER_VARIABLE = 2**12


@dataclass(frozen=True)
class EarlierSnapshots:
    """The rows of an earlier file that a run goes on from, and the digest of the state it has."""

    path: Path
    rows: range
    state_digest: str
    steps: int
    """How many ticks its probes have given, with tick 0."""


def checksum(so_far: int, rows: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data, so_far)


class Writer:
    """Writes `<path>.part`, which claims no audit, and renames it to `path` when closed."""

    def __init__(
        self,
        path: Path,
        contents: Contents,
        output: Output,
        earlier: EarlierSnapshots | None,
        threads: int | None = None,
    ) -> None:
        self._path, self._contents, self._earlier = path, contents, earlier
        self._compression, self._checkpoint_seconds = output.compression, output.checkpoint_seconds
        fitting = min(SLAB_BYTES // contents.snapshot_bytes, _BATCH_SNAPSHOTS)
        self._batch_size = how_many_fit(fitting, contents.most_snapshots)
        batch_bytes = self._batch_size * contents.snapshot_bytes
        self._threads = choose_threads(threads, batch_bytes, CHUNK_BYTES)
        self._waiting = self._written = self._steps = 0
        self._appender: Appender | None = None
        self._under_way: list[Callable[[], None]] = []
        self._rows_under_way = 0
        self._last_flush = self._last_checkpoint = time.monotonic()
        self._size_limit: int | None = None
        self._batches: dict[str, Array] = {}
        self._checksums = dict.fromkeys([*contents.history, *contents.steps], 0)

    def open(self, header: Attributes) -> None:
        """Until the new part is whole, an earlier part and its checkpoint stay as they are."""
        self._header = header
        for name, variable in self._contents.history.items():
            value = np.asarray(variable.read())
            self._batches[name] = np.empty((self._batch_size, *value.shape), value.dtype)
        self._spare = {name: np.empty_like(batch) for name, batch in self._batches.items()}
        with self._writing():
            check_replaceable(self._path)
            if self._contents.inputs:
                # The part has them too, but a part may be wrecked when its writer is killed.
                with self._creating(inputs_of(self._path)) as file:
                    self._embed_inputs(file)
            if self._earlier is None:
                with self._creating(checkpoint_of(self._path)):
                    pass  # At tick 0 it needs no state.
            with self._creating(part_of(self._path)) as self._file:
                self._embed_inputs(self._file)
                self._define_variables()
                if self._earlier is not None:
                    self._appender = Appender(self._file, self._threads)
                    self._copy(self._earlier)
                    self._appender.close()
            # Windows cannot rename a file that is open.
            self._file = reopened(part_of(self._path))
            self._appender = Appender(self._file, self._threads)
        if self._earlier is not None:
            self.checkpoint(self._earlier.state_digest)

    def take_snapshot(self) -> None:
        for name, variable in self._contents.history.items():
            if self._batch_size == 1:
                self._batches[name] = np.asarray(variable.read())[None]
            else:
                self._batches[name][self._waiting] = variable.read()
        self._note(1)

    def take_snapshots(self, rows: Mapping[str, Array]) -> None:
        first, count = 0, len(rows["tick"])
        while first < count:
            room = self._batch_size - (self._written + self._waiting) % self._batch_size
            some = min(count - first, room)
            for name in self._contents.history:
                if self._batch_size == 1:
                    self._batches[name] = rows[name][first : first + 1]
                else:
                    self._batches[name][self._waiting :][:some] = rows[name][first : first + some]
            self._note(some)
            first += some

    def _note(self, snapshots: int) -> None:
        self._waiting += snapshots
        # A batch of one is the solver's own array, which the next tick changes.
        if self._batch_size == 1 or time.monotonic() - self._last_flush > _BATCH_SECONDS:
            with self._writing():
                self._flush()
        elif (self._written + self._waiting) % self._batch_size == 0:
            with self._writing():
                self._pass_on()

    def take_steps(self) -> None:
        batches = {name: np.asarray(v.read()) for name, v in self._contents.steps.items()}
        with self._writing():
            size = sum(rows.nbytes for rows in batches.values())
            self._require_room(size, self._contents.step_batch * self._contents.step_bytes)
            for name, rows in batches.items():
                self._begin(name, self._steps, rows)()
            self._steps += len(batches[STEP])

    def checkpoint_due(self) -> bool:
        return time.monotonic() - self._last_checkpoint >= self._checkpoint_seconds

    def checkpoint(self, state_digest: str) -> None:
        """The checksums vouch for the part's first snapshots."""
        state = self._contents.read_state()
        with self._writing():
            self._flush()
            with self._creating(checkpoint_of(self._path)) as file:
                write_restart(file, state, self._compression)
                file.setncattr("state_digest", state_digest)
                file.setncattr("snapshots", self._written)
                file.setncattr("checksums", list(self._checksums.values()))
        self._last_checkpoint = time.monotonic()
        # Stopping short goes by sizes before compression, so it waits until there is work to lose.
        self._size_limit = file_size_limit()

    def close(self, attributes: Attributes) -> None:
        closing, state = self._contents.closing, self._contents.read_state()
        values = {name: np.asarray(variable.read()) for name, variable in closing.items()}
        with self._writing():
            self._flush()
            arrays = [*values.values(), *(a for block in state.values() for a in block.values())]
            self._require_size(sum(array.nbytes + _BYTES_PER_VARIABLE for array in arrays))
            for name, variable in closing.items():
                stored = write_array(
                    self._file, name, variable.dimensions, values[name], self._compression
                )
                stored.setncatts(attributes_of(variable))
            write_restart(self._file, state, self._compression)
            self._file["restart"].setncattr("checksums", list(self._checksums.values()))
            # All data is on disk before the file says how the run ended.
            self._file.sync()
            self._file.setncatts(attributes)
            self._file.close()
            put_in_place(part_of(self._path), self._path)
            checkpoint_of(self._path).unlink(missing_ok=True)
            inputs_of(self._path).unlink(missing_ok=True)

    def abandon(self) -> None:
        """Let go of a file that cannot be finished, and leave it as `.part`."""
        if self._appender is not None:
            self._appender.close()
        with NETCDF_LOCK, contextlib.suppress(OSError, RuntimeError, AttributeError):
            # Closing twice would close whichever file has been given the same number since.
            if self._file.isopen():
                self._file.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with NETCDF_LOCK, naming_netcdf_failures(self._path):
            yield

    @contextlib.contextmanager
    def _creating(self, path: Path) -> Iterator[netCDF4.Dataset]:
        with new_netcdf(path, internal=True) as file:
            # While a private result is taken further, what lies beside it is private too.
            with contextlib.suppress(OSError):
                shutil.copymode(self._path, file.filepath())
            file.setncatts(self._header)
            yield file

    def _embed_inputs(self, file: netCDF4.Dataset) -> None:
        # compliance-checker 6.1 trips over any file with two groups, so an empty one is left out.
        if self._contents.inputs:
            write_sections(file.createGroup("inputs"), self._contents.inputs, self._compression)

    def _define_variables(self) -> None:
        self._file.createDimension("tick", None)
        for name, coordinate in self._contents.coordinates.items():
            stored = write_array(self._file, name, [name], coordinate.values, self._compression)
            stored.setncatts(coordinate.attributes)
        batches = dict(self._batches)
        if self._contents.steps:
            self._file.createDimension(STEP, None)
        for name, variable in self._contents.steps.items():
            rows = np.asarray(variable.read())
            batches[name] = np.empty((self._contents.step_batch, *rows.shape[1:]), rows.dtype)
        for name, variable in {**self._contents.history, **self._contents.steps}.items():
            batch = batches[name]
            for dimension, size in zip(variable.dimensions, batch.shape, strict=True):
                if dimension not in self._file.dimensions:
                    self._file.createDimension(dimension, size)
            # Compressing probes would show in the time of a fast run, and saves little.
            compression = 0 if name in self._contents.steps else self._compression
            stored = create_variable(self._file, name, variable.dimensions, batch, compression)
            stored.setncatts(attributes_of(variable))

    def _copy(self, earlier: EarlierSnapshots) -> None:
        with netCDF4.Dataset(earlier.path.absolute()) as file:
            for name in self._batches:
                for rows, values in in_slabs(file[name], earlier.rows):
                    self._begin(name, rows.start // rows.step, values)()
            for name in self._contents.steps:
                for rows, values in in_slabs(file[name], range(earlier.steps)):
                    self._begin(name, rows.start, values)()
        self._written, self._steps = len(earlier.rows), earlier.steps

    def _flush(self) -> None:
        """Put all that has been taken on disk."""
        self._pass_on()
        self._write_under_way()
        self._file.sync()

    def _pass_on(self) -> None:
        """Begin to compress the waiting snapshots, and write the batch before them."""
        begun = [
            self._begin(name, self._written, batch[: self._waiting])
            for name, batch in self._batches.items()
        ]
        self._write_under_way()
        self._under_way, self._rows_under_way = begun, self._waiting
        if self._batch_size > 1:
            self._batches, self._spare = self._spare, self._batches
        self._written += self._waiting
        self._waiting = 0
        self._last_flush = time.monotonic()

    def _write_under_way(self) -> None:
        """A batch goes in at one time, so that between two the file on disk is sound."""
        if self._rows_under_way:
            chunks = sum(min(batch.nbytes, CHUNK_BYTES) for batch in self._batches.values())
            self._require_room(self._rows_under_way * self._contents.snapshot_bytes, chunks)
            for write in self._under_way:
                write()
            self._file.sync()
        self._under_way, self._rows_under_way = [], 0

    def _require_room(self, rows: int, chunks: int) -> None:
        """In bytes. One row may open a whole chunk, or have one written anew."""
        if free_disk(self._path) < rows + _SPARE_DISK:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._require_size(rows + chunks)

    def _require_size(self, more: int) -> None:
        limit = self._size_limit
        if limit is not None and part_of(self._path).stat().st_size + more + _SPARE_DISK > limit:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))

    def _begin(self, name: str, first: int, rows: Array) -> Callable[[], None]:
        assert self._appender is not None
        write = self._appender.begin(name, first, rows)
        self._checksums[name] = checksum(self._checksums[name], rows)
        return write
