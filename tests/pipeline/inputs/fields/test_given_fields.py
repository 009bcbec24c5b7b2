"""DataArrays as fields, and the units of fields."""

from contextlib import nullcontext

import numpy as np
import pyproj
import pytest
import xarray as xr

import wardian
from wardian.pipeline.inputs.files import FileReader
from wardian.pipeline.run.verify import verify
from wardian.solvers import Context, Grid
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.units import SPEED

FIELD = xr.DataArray([[1.0, 2, 3], [4, 5, 6]], {"y": [0.5, 1.5], "x": [0.5, 1.5, 2.5]})


def run(initial, output=None, **grid):
    grid = {"nx": 3, "nz": 2} | grid
    scenario = {"ticks": 1, "grid": grid, "processes": ["surface"], "surface": {"initial": initial}}
    return wardian.run(scenario, output=output)


def start(initial, **grid):
    return run(initial, **grid).surface_concentration[0].values


@pytest.mark.parametrize(
    "array",
    [
        FIELD,
        FIELD.T,
        FIELD[::-1, ::-1],
        FIELD.drop_vars(["x", "y"]).T,
        FIELD.astype(int).rename("x"),
    ],
)
def test_an_array_lies_where_its_coordinates_say(array):
    np.testing.assert_equal(start(array), FIELD.values)


@pytest.mark.parametrize("crs", [None, "EPSG:32633"])
def test_a_result_starts_another_run(crs):
    first = run(FIELD, crs=crs).surface_concentration[0]
    np.testing.assert_equal(start(first, crs=crs), FIELD.values)
    with pytest.raises(wardian.InputError):
        start(first, crs=crs, origin={"x": 0.5})


def test_an_array_takes_the_keys_of_a_file():
    with pytest.raises(wardian.InputError, match=r"DataArray.*`regrid`"):
        run(FIELD, nx=1, nz=1, spacing=3)
    assert start({"file": FIELD, "regrid": "sum"}, nx=1, nz=1, spacing=3) == 21
    days = xr.concat([0 * FIELD, FIELD], "day").assign_coords(day=xr.date_range("2020", periods=2))
    np.testing.assert_equal(start({"file": days, "select": {"day": "2020-01-02"}}), FIELD.values)


def test_an_array_that_xarray_unpacked_keeps_its_values():
    packed = FIELD.astype("i2").assign_attrs(scale_factor=10.0, valid_range=np.int16([0, 9]))
    packed.to_netcdf("f.nc")
    np.testing.assert_equal(start(xr.load_dataarray("f.nc")), 10 * FIELD.values)


def test_an_array_brings_its_crs():
    mapping = xr.Variable((), 0, pyproj.CRS("+proj=utm +zone=33 +south +datum=WGS84").to_cf())
    southern = FIELD.assign_coords(y=FIELD.y + 1e7, spatial_ref=mapping)
    values = start({"file": southern, "regrid": "nearest"}, crs="EPSG:32633")
    np.testing.assert_equal(values, FIELD.values)


def test_a_result_verifies_without_the_array(tmp_path):
    run(FIELD[::-1], tmp_path / "result.nc").close()
    assert verify(tmp_path / "result.nc", lambda *_: nullcontext(lambda _: None)).difference is None


def speed(clock, own, **keys):
    FIELD.where(FIELD < 6).assign_attrs(units=own).to_netcdf("f.nc")
    inputs = Inputs("block", Grid(nx=3, nz=2), Context(reader=FileReader(), clock=clock))
    values = inputs.field("wind", FieldFile(file="f.nc", missing=9, **keys), dimension=SPEED)
    inputs.check()
    return values[0, 0], values[-1, -1]


def test_units_are_converted_only_with_a_clock():
    hours = Clock(unit="h", tick=1)
    assert speed(None, "m s**-1") == (1, 9)
    assert speed(hours, "m s**-1") == (3600, 9)
    assert speed(hours, "K", units="km/h", scale=2) == (2000, 9)
    with pytest.raises(wardian.InputError, match=r"wind.units.*not a speed"):
        speed(hours, "K")
    with pytest.raises(wardian.InputError, match="needs a `clock`"):
        speed(None, "m/s", units="km/h")
