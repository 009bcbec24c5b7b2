"""A study's files, and how they reach their folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from wardian.pipeline.dataset.folder import journal_of
from wardian.pipeline.dataset.netcdf import new_netcdf
from wardian.pipeline.dataset.stored import opened
from wardian.pipeline.files.atomic import put_in_place
from wardian.pipeline.files.io_errors import naming_failures
from wardian.pipeline.inputs.netcdf.lock import NETCDF_LOCK
from wardian.pipeline.jobs.journal import remove_folder, write_folder


def write_study(dataset: xr.Dataset, path: Path) -> None:
    # Text is stored as characters, as in a result.
    encoding = {
        name: {"dtype": "S1", "char_dim_name": _unused(f"{name}_bytes", dataset)}
        for name, variable in dataset.variables.items()
        if variable.dtype.kind in "OU"
    }
    unfilled = {name: {"_FillValue": None} for name in dataset.coords if name not in encoding}
    # `to_netcdf` would wait for ever on xarray's own lock, which ours holds.
    with NETCDF_LOCK, new_netcdf(path) as file:
        store = xr.backends.NetCDF4DataStore(file, lock=NETCDF_LOCK)  # type: ignore[no-untyped-call]
        dataset.dump_to_store(store, encoding={**encoding, **unfilled})


def _unused(dimension: str, dataset: xr.Dataset) -> str:
    """A variable of the same name would be taken for its coordinate."""
    while dimension in dataset.variables:
        dimension += "_"
    return dimension


def read_study(path: Path) -> xr.Dataset:
    with NETCDF_LOCK, opened(path) as file:
        store = xr.backends.NetCDF4DataStore(file, lock=NETCDF_LOCK)  # type: ignore[no-untyped-call]
        dataset = xr.open_dataset(store, decode_timedelta=False).load()
    dataset.set_close(None)
    return dataset


@dataclass(frozen=True)
class Outbox:
    """Exists once a study's files are all written, and holds those not yet delivered."""

    result: Path

    @property
    def folder(self) -> Path:
        return journal_of(self.result) / "outbox"

    def fill(self, write: Callable[[Path], None]) -> None:
        """`write` is given an empty folder, unless an earlier attempt has got past this."""
        if not self.folder.exists():
            write_folder(self.folder, write, self.result)

    def has_delivered(self, path: Path) -> bool:
        """If so, the file is the study's own, and the user may have edited it since."""
        waiting = self.folder / path.name
        # A file is moved by giving it its new name, and then taking the old one away.
        return self.folder.exists() and (
            not waiting.exists() or (path.exists() and path.samefile(waiting))
        )

    def deliver(self) -> None:
        """The study's own file comes last, so that the others are there if it is."""
        for file in sorted(self.folder.iterdir(), key=lambda file: file.name == self.result.name):
            if not self.has_delivered(path := self.result.with_name(file.name)):
                with naming_failures(path):
                    put_in_place(file, path, replace=False)
        remove_folder(journal_of(self.result))
