"""A study's file."""

import os
from pathlib import Path
from typing import Any

import xarray as xr

from wardian.pipeline.dataset.folder import draft_of
from wardian.pipeline.dataset.stored import opened
from wardian.pipeline.inputs.netcdf_lock import NETCDF_LOCK


def write_study(dataset: xr.Dataset, path: Path) -> None:
    # Text is stored as characters, as in a result.
    encoding = {
        name: {"dtype": "S1", "char_dim_name": f"{name}_bytes"}
        for name, variable in dataset.variables.items()
        if variable.dtype.kind in "OU"
    }
    unfilled = {name: {"_FillValue": None} for name in dataset.coords if name not in encoding}
    draft = draft_of(path)
    try:
        # `to_netcdf` would wait for ever on xarray's own lock, which ours holds.
        open_store: Any = xr.backends.NetCDF4DataStore.open
        with NETCDF_LOCK, open_store(draft, "w", lock=NETCDF_LOCK) as store:
            dataset.dump_to_store(store, encoding={**encoding, **unfilled})
    except RuntimeError as error:
        raise OSError(str(error)) from error  # This is how netCDF reports a full disk.
    # The journal is about to go, so the file must be on the disk.
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    draft.replace(path)


def read_study(path: Path) -> xr.Dataset:
    with NETCDF_LOCK, opened(path) as file:
        store = xr.backends.NetCDF4DataStore(file, lock=NETCDF_LOCK)  # type: ignore[no-untyped-call]
        dataset = xr.open_dataset(store, decode_timedelta=False).load()
    dataset.set_close(None)
    return dataset
