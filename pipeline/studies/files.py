"""A study's files, and how they reach their folder."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

from wardian.pipeline.dataset.cf import identifier
from wardian.pipeline.dataset.folder import journal_of
from wardian.pipeline.dataset.netcdf import new_netcdf
from wardian.pipeline.dataset.stored import opened
from wardian.pipeline.files.atomic import put_in_place
from wardian.pipeline.files.io_errors import naming_failures
from wardian.pipeline.inputs.netcdf.lock import NETCDF_LOCK
from wardian.pipeline.jobs.journal import remove_folder, write_folder

POSTERIOR = "posterior"
"""In memory, a variable on (chain, draw, parameter). In the file, the group that ArviZ reads."""
_OF_DRAWS = ("chain", "draw")


def write_study(dataset: xr.Dataset, path: Path) -> None:
    draws = None
    if dataset.attrs.get("study") == "fit" and POSTERIOR in dataset:
        draws, dataset = _by_name(dataset[POSTERIOR]), dataset.drop_vars([POSTERIOR, *_OF_DRAWS])
    # Text is stored as characters, as in a result.
    encoding = {
        name: {"dtype": "S1", "char_dim_name": _unused(f"{name}_bytes", dataset)}
        for name, variable in dataset.variables.items()
        if variable.dtype.kind in "OU"
    }
    unfilled = {name: {"_FillValue": None} for name in dataset.coords if name not in encoding}
    # `to_netcdf` would wait for ever on xarray's own lock, which ours holds.
    with NETCDF_LOCK, new_netcdf(path) as file:
        dataset.dump_to_store(_store(file), encoding={**encoding, **unfilled})
        if draws is not None:
            draws.dump_to_store(_store(file, POSTERIOR))


def _store(file: netCDF4.Dataset, group: str | None = None) -> xr.backends.NetCDF4DataStore:
    if group and group not in file.groups:
        file.createGroup(group)
    return xr.backends.NetCDF4DataStore(file[group] if group else file, lock=NETCDF_LOCK)  # type: ignore[no-untyped-call]


def _by_name(draws: xr.DataArray) -> xr.Dataset:
    """A variable for each parameter, under its own name if NetCDF allows that."""
    group = xr.Dataset(coords={name: draws[name].variable for name in _OF_DRAWS})
    for index, name in enumerate(draws["parameter"].values):
        is_allowed = re.fullmatch(r"\w([ -.0-~]{0,200}[!-.0-~])?", name) and name not in _OF_DRAWS
        spelt = name if is_allowed else f"{identifier(name)}_{index}"
        group[spelt] = _OF_DRAWS, draws.values[..., index], {"long_name": name}
    return group.assign_attrs(inference_library="emcee")


def _unused(dimension: str, dataset: xr.Dataset) -> str:
    """A variable of the same name would be taken for its coordinate."""
    while dimension in dataset.variables:
        dimension += "_"
    return dimension


def read_study(path: Path) -> xr.Dataset:
    with NETCDF_LOCK, opened(path) as file:
        dataset = xr.open_dataset(_store(file), decode_timedelta=False).load()
        if POSTERIOR in file.groups:
            group = xr.open_dataset(_store(file, POSTERIOR)).load()
            draws = np.stack([variable.values for variable in group.values()], axis=-1)
            dataset = dataset.assign_coords(group.coords)
            dataset[POSTERIOR] = (
                (*_OF_DRAWS, "parameter"),
                draws,
                {"long_name": "draw from the posterior"},
            )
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
