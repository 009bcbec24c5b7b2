"""A study's file."""

from pathlib import Path

import xarray as xr

from wardian.pipeline.dataset.netcdf import new_netcdf
from wardian.pipeline.dataset.stored import opened
from wardian.pipeline.inputs.netcdf.lock import NETCDF_LOCK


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
