from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

from wardian import InputError
from wardian.pipeline.inputs.files import FileReader
from wardian.solvers import Grid
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.series import SeriesFile

FIELD = np.array([[1.0, 2, 3], [4, 5, 6]])


def field(**more):
    return FileReader().field("key", FieldFile(file="f.nc", **more), Grid(nx=3, nz=2))


def store(values, **attributes):
    with netCDF4.Dataset("f.nc", "w") as file:
        file.createDimension("z", 2), file.createDimension("x", 3)
        fill = attributes.pop("_FillValue", None)
        variable = file.createVariable("c", values.dtype, ("z", "x"), fill_value=fill)
        variable[: len(values)] = values
        variable.setncatts(attributes)


@pytest.mark.parametrize("records", [0, 1, 2])
@pytest.mark.parametrize(
    "format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"]
)
def test_a_file_that_is_cut_short_is_refused(format, records):
    with netCDF4.Dataset("f.nc", "w", format=format) as file:
        file.title = "seven b" * 143  # From memory, the library would read on past the end.
        for name, size in {"tick": None if records else 2, "z": 2, "x": 3}.items():
            file.createDimension(name, size)
        if records == 2:
            file.createVariable("odd", "i1", ("tick", "x"))[:] = np.ones((2, 3))
        kind = "i1" if records == 1 else "f8"
        file.createVariable("c", kind, ("tick", "z", "x"))[:] = [0 * FIELD, FIELD]
        file["c"].levels = np.int16([1, 2, 3])
    np.testing.assert_equal(field(), FIELD)
    whole = Path("f.nc").read_bytes()
    for length in (len(whole) - 3, len(whole) - 20, 60, 10):
        Path("f.nc").write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"shorter than its header|cut short"):
            field()


@pytest.mark.parametrize(
    "kind, value, attributes",
    [
        ("f4", 1e20, {"missing_value": 1e20}),
        ("f8", 1e20, {"missing_value": np.float32(1e20)}),
        ("f4", -999.9, {"missing_value": "-999.9"}),
        ("i2", 99, {"missing_value": [98.0, 99.0], "_FillValue": -1}),
        ("i2", 99, {"_FillValue": 99, "scale_factor": 0.5}),
        ("f4", 7, {"valid_max": 6.1}),
        ("f8", 0, {"valid_range": [1.0, 6.0]}),
        ("i2", 7, {"valid_range": np.int16([1, 6]), "scale_factor": 0.1}),
        ("i2", 7, {"valid_range": [100.1, 100.6], "scale_factor": 0.1, "add_offset": 100.0}),
        ("i1", -1, {"_Unsigned": "true", "valid_range": np.int8([0, -2])}),
    ],
)
def test_every_mark_of_a_missing_value_is_seen(kind, value, attributes):
    store(FIELD.astype(kind), **attributes)
    assert np.isfinite(field()).all()
    store(np.where(FIELD == 6, value, FIELD).astype(kind), **attributes)
    with pytest.raises(InputError, match=r"c has a missing value at index \(1, 2\)"):
        field()


def test_what_was_never_written_is_missing():
    store(FIELD[:1].astype("f4"))
    with pytest.raises(InputError, match=r"missing value at index \(1, 0\)"):
        field()


@pytest.mark.parametrize("kind", ["i1", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize(
    "attributes",
    [
        {"scale_factor": np.float32(0.1)},
        {"add_offset": np.float32(0.1)},
        {"scale_factor": 0.1, "add_offset": 0.7, "_Unsigned": "true"},
    ],
)
def test_packed_values_have_the_bits_that_netcdf4_gives(kind, attributes):
    store((FIELD * -17.3).astype(kind), **attributes)
    with netCDF4.Dataset("f.nc") as file:
        expected = np.array(file["c"][:], float)
    np.testing.assert_equal(field(), expected)


@pytest.mark.parametrize(
    "coordinates",
    [
        {"northing": ("z", [1.5, 0.5])},
        {"n": ("z", [1.5, 0.5], {"standard_name": "projection_y_coordinate"})},
        {"row_centre": ("z", [1.5, 0.5]), "name": ("z", ["a", "b"])},
        {"yc": (("x", "z"), [[1.5, 0.5]] * 3, {"axis": "Y"})},
        {"lat": ("z", [61.0, 60.0], {"axis": "Y"})},
        {"phi": (("z", "x"), [[61, 61.1, 61.2], [60, 60.1, 60.2]], {"units": "degrees_north"})},
    ],
)
def test_an_auxiliary_coordinate_orients_the_field(coordinates):
    xr.Dataset({"c": (("z", "x"), FIELD[::-1])}, coordinates).to_netcdf("f.nc")
    np.testing.assert_equal(field(), FIELD)


@pytest.mark.parametrize(
    "coordinates, message",
    [
        ({"northing": ("z", [30, 10])}, "has northing from 30 to 10"),
        ({"easting": ("z", [0.5, 1.5])}, "easting along z, which is the other axis"),
    ],
)
def test_an_auxiliary_coordinate_that_does_not_fit_is_refused(coordinates, message):
    xr.Dataset({"c": (("z", "x"), FIELD)}, coordinates).to_netcdf("f.nc")
    with pytest.raises(InputError, match=message):
        field()


def test_a_variable_in_a_group_has_the_coordinates_around_it():
    root = xr.Dataset(coords={"z": [1.5, 0.5], "tick": [1, 4]})
    soil = xr.Dataset({"c": (("z", "x"), FIELD[::-1]), "rain": ("tick", [7.0, 8.0])})
    xr.DataTree.from_dict({"/": root, "site/soil": soil}).to_netcdf("f.nc")
    for name in (None, "site/soil/c", "/site/soil/c"):
        np.testing.assert_equal(field(variable=name), FIELD)
    series = FileReader().series("key", SeriesFile(file="f.nc", column="site/soil/rain"))
    np.testing.assert_equal(series, {"tick": [1, 4], "value": [7, 8]})
    with pytest.raises(InputError, match="site/soil/c"):
        field(variable="soil/c")


def layers(values, name="level", **attributes):
    coordinates = {name: ("level", values, attributes)}
    data = {"c": (("level", "z", "x"), [0 * FIELD, FIELD])}
    xr.Dataset(data, coordinates).to_netcdf("f.nc", format="NETCDF3_CLASSIC")


HOURS = {"units": "hours since 2020-01-02"}


@pytest.mark.parametrize(
    "values, attributes, labels",
    [
        (
            [0, 6],
            HOURS,
            [
                "2020-01-02T06",
                "2020-01-02 06:00:00",
                "2020-01-02T06:00:00.000Z",
                "2020-01-01T23:30-06:30",
            ],
        ),
        ([0, 6], HOURS | {"name": "valid_time"}, ["2020-01-02T06:00", "1"]),
        ([0, 59], {"units": "days since 2001-01-01", "calendar": "360_day"}, ["2001-02-30"]),
        (np.float32([0, 43829 + 1 / 24]), {"units": "days since 1900-01-01"}, ["2020-01-01T01"]),
        ([0, 1.0], {"units": "months since 2020-01-01"}, ["1"]),
        (np.float32([0, 0.1]), {}, ["0.1", "0.10", "1e-1"]),
        ([0, 1000], {}, ["1000", "1000.0", "1e3"]),
        (["clay", "löss  "], {"name": "soil"}, ["löss", "1"]),
    ],
)
def test_a_layer_is_selected_however_its_label_is_spelt(values, attributes, labels):
    layers(values, **attributes)
    for label in labels:
        np.testing.assert_equal(field(select={"level": label}), FIELD)


@pytest.mark.parametrize(
    "values, label, message",
    [
        ([0, 6], "2020-01-02T06:01", "2020-01-02T06:00:00"),
        ([0, 6], "2020-02-30", "must pick one level"),
        ([6, 6], "2020-01-02T06:00", "labels 2 layers"),
    ],
)
def test_a_label_must_pick_exactly_one_layer(values, label, message):
    layers(values, **HOURS)
    with pytest.raises(InputError, match=message):
        field(select={"level": label})
