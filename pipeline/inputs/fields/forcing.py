"""What a result keeps of a field in time: its frames, or else the path and digest of its file."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wardian.pipeline.inputs.fields.static import is_netcdf
from wardian.pipeline.inputs.given_arrays import given_dataset
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.reader import Conversion
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import each_file
from wardian.solvers.values.timeline import EXTENT
from wardian.solvers.values.varying import Frames, VaryingFile

if TYPE_CHECKING:
    from wardian.pipeline.inputs.fields.frames import NetcdfFrames

MOST_EMBEDDED_BYTES = 100_000_000


class Forcing:
    def __init__(
        self,
        key: str,
        source: VaryingFile,
        grid: Grid,
        clock: Clock | None,
        convert: Conversion | None,
        as_released: bool,
    ) -> None:
        self._key, self._source, self._grid = key, source, grid
        self._clock, self._convert, self._as_released = clock, convert, as_released

    def is_in_time(self) -> bool:
        if len(parts := self._source.one_by_one()) > 1:
            for part in parts:
                if not is_netcdf(self._key, part):
                    remedy = "has no times to be joined along; list NetCDF files, or name one file"
                    raise bad_input(self._key, part.file, remedy)
            return True
        if self._source.band is not None or not is_netcdf(self._key, self._source):
            if self._source.time is not None:
                remedy = "needs a NetCDF variable; for a table of dates, add `column`"
                raise bad_input(f"{self._key}.time", self._source.time, remedy)
            return False
        # xarray is slow to import.
        from wardian.pipeline.inputs.fields.frames import is_in_time

        return is_in_time(self._key, self._source, self._grid)

    def record(self, embedded: int) -> dict[str, Array]:
        """Reads every frame, so that a fault is found before the run.

        `embedded` is the bytes that the result's other inputs take.
        """
        files = each_file(self._source.file)
        frames = self._opened(files)
        count = len(frames.times)
        fits = embedded + 8 * count * self._grid.cells <= MOST_EMBEDDED_BYTES
        record: dict[str, Array] = {"times": frames.times, **frames.extent}
        record |= {"least": np.empty(count), "most": np.empty(count)}
        # A DataArray has no path to go by.
        if fits or any(given_dataset(file) is not None for file in files):
            record["frames"] = np.empty((count, *self._grid.shape))
        else:
            paths = [Path(file).absolute() for file in files]
            record["path"] = np.array(list(map(str, paths)), object)
            record["sha256"] = np.array([_sha256(self._key, path) for path in paths], object)
            record["checksums"] = np.empty(count, np.int64)
        for entry in range(count):
            frame = frames.read(entry)
            record["least"][entry], record["most"][entry] = frame.min(), frame.max()
            if "frames" in record:
                record["frames"][entry] = frame
            else:
                record["checksums"][entry] = _checksum(frame)
        return record

    def frames(self, record: Mapping[str, Array]) -> Frames:
        read = record["frames"].__getitem__ if "frames" in record else self._from_file(record)
        extent = {name: record[name] for name in EXTENT if name in record}
        return Frames(record["times"], record["least"], record["most"], read, extent)

    def is_whole(self, record: Mapping[str, Array]) -> bool:
        each = (record["times"].size,)
        common: dict[str, object] = dict.fromkeys(("times", "least", "most"), ("f", each))
        common |= {name: form for name, form in EXTENT.items() if name in record}
        texts = "O", (len(each_file(self._source.file)),)
        return each != (0,) and {name: (a.dtype.kind, a.shape) for name, a in record.items()} in (
            common | {"frames": ("f", (*each, *self._grid.shape))},
            common | {"checksums": ("i", each), "path": texts, "sha256": texts},
        )

    def require_unchanged(self, record: Mapping[str, Array]) -> None:
        for path, then in zip(record.get("path", ()), record.get("sha256", ()), strict=True):
            if (now := _sha256(self._key, Path(path))) != then:
                remedy = (
                    f"has changed since the run began: its SHA-256 was {then} and is {now}; "
                    "put the original back, or start a new run"
                )
                raise bad_input(self._key, str(path), remedy)

    def _from_file(self, record: Mapping[str, Array]) -> Callable[[int], Floats]:
        frames = self._opened(tuple(map(str, record["path"])))

        def read(entry: int) -> Floats:
            frame = frames.read(entry)
            if _checksum(frame) != record["checksums"][entry]:
                self.require_unchanged(record)
                remedy = (
                    "gives other values on the grid than when the run began; use the same "
                    "versions of wardian and its libraries, or start a new run"
                )
                raise bad_input(self._key, self._source.file, remedy)
            return frame

        return read

    def _opened(self, files: tuple[str, ...]) -> NetcdfFrames:
        from wardian.pipeline.inputs.fields.frames import NetcdfFrames

        source = self._source.model_copy(update={"file": files if len(files) > 1 else files[0]})
        return NetcdfFrames(
            self._key, source, self._grid, self._clock, self._convert, self._as_released
        )


def _checksum(frame: Floats) -> int:
    return zlib.crc32(np.ascontiguousarray(frame, "<f8").data)


def _sha256(key: str, path: Path) -> str:
    try:
        # A device or a pipe might never end.
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        cause = "no such file"
    except OSError as error:
        cause = str(error.strerror)
    remedy = f"is too large for the result to hold, and cannot be read ({cause}); put it back"
    raise bad_input(key, str(path), remedy)
