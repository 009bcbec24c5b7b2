"""A study's file."""

from pathlib import Path

import xarray as xr

from wardian.pipeline.dataset.folder import draft_of
from wardian.pipeline.dataset.provenance import provenance
from wardian.pipeline.dataset.stored import opened
from wardian.pipeline.inputs.netcdf_lock import NETCDF_LOCK
from wardian.pipeline.scenario.validation import Scenario


def described(dataset: xr.Dataset, kind: str, scenario: Scenario) -> xr.Dataset:
    """With the attributes that every study has. Its own `status` and `failure` stand."""
    header = provenance(scenario.settings.name, kind) | {"status": "complete"}
    return dataset.assign_attrs(
        header | dataset.attrs | {"study": kind, "config": scenario.as_yaml()}
    )


def write_study(dataset: xr.Dataset, path: Path) -> None:
    encoding = {
        name: {"dtype": "S1", "char_dim_name": f"{name}_bytes"}
        if variable.dtype.kind in "OU"
        else {}
        for name, variable in dataset.variables.items()
    }
    with NETCDF_LOCK:
        dataset.to_netcdf(draft_of(path), engine="netcdf4", encoding=encoding)
    draft_of(path).replace(path)


def read_study(path: Path) -> xr.Dataset:
    with NETCDF_LOCK, opened(path):
        return xr.load_dataset(path, engine="netcdf4", decode_timedelta=False)
