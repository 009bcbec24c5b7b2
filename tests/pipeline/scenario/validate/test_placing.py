"""Grids from maps, and results on them, checked against rasterio and pyproj."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
import yaml
from compliance_checker.runner import CheckSuite, ComplianceChecker
from rasterio.transform import Affine

import wardian
from wardian import InputError
from wardian.pipeline.inputs.fields.static import read_field
from wardian.pipeline.inputs.maps.gdal_rasters import gdal_driver, gdal_raster
from wardian.pipeline.inputs.maps.netcdf_rasters import oriented
from wardian.pipeline.inputs.maps.projections import mapping_of_crs
from wardian.pipeline.scenario.compose.composer import Composer
from wardian.solvers import Grid
from wardian.solvers.contract.state import config_stamp
from wardian.solvers.values.fields import FieldFile

VALUES = np.arange(24.0).reshape(4, 6) + 0.1
NORTH_UP = Affine(30, 0, 500_000, 0, -30, 6_000_000)
DEGREES = Affine(0.01, 0, -70.03, 0, -0.01, -33.4)
FEET = Affine(100, 0, 6_000_000, 0, -100, 2_100_000)


def written(transform=NORTH_UP, crs="EPSG:32633", name="map.tif", values=VALUES, tags=(), **more):
    bands = values.reshape(-1, *VALUES.shape)
    profile = {"height": 4, "width": 6, "count": len(bands), "dtype": values.dtype}
    with rasterio.open(name, "w", transform=transform, crs=crs, **profile, **more) as file:
        file.write(bands)
        file.update_tags(**dict(tags))
    return name


def scenario(grid, **place):
    surface = {"initial": {"shapes": {"spot": {"kind": "point", "value": 1, **place}}}}
    return {"ticks": 2, "grid": grid, "processes": ["surface"], "surface": surface if place else {}}


def read_raster(key, name, band=None):
    raster = gdal_raster(key, name, gdal_driver(key, name), band, lambda counts: counts)
    values = raster.read(tuple(slice(0, size) for size in raster.placement.shape))
    return SimpleNamespace(placement=raster.placement, values=values)


def field_of(name):
    return read_field("k", FieldFile(file=name), grid_of(like=name), None)


def grid_of(**grid):
    return Composer(scenario(grid)).scenario().settings.grid


def lonlat_of(name, row, column):
    with rasterio.open(name) as file:
        project = pyproj.Transformer.from_crs(file.crs, 4326, always_xy=True)
        return list(project.transform(*file.xy(row, column)))


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("map.tif", NORTH_UP),
        ("map.asc", NORTH_UP),
        ("south_up.tif", Affine(30, 0, 500_000, 0, 30, 6_000_000)),
        ("mirrored.tif", Affine(-30, 0, 500_000, 0, -30, 6_000_000)),
    ],
)
@pytest.mark.parametrize("registration", ["Area", "Point"])
def test_each_value_lies_where_rasterio_has_it(name, transform, registration):
    written(transform, name=name, nodata=VALUES[1, 2], tags={"AREA_OR_POINT": registration})
    raster, grid = read_raster("k", name), grid_of(like=name)
    with rasterio.open(name) as file:
        expected = np.array([[VALUES[file.index(x, z)] for x in grid.x] for z in grid.z])
        assert (grid.x[0], grid.z[0]) in [file.xy(*cell) for cell in np.ndindex(4, 6)]
    expected[expected == VALUES[1, 2]] = np.nan
    np.testing.assert_array_equal(raster.values, expected)
    assert (raster.placement.x.tolist(), raster.placement.y.tolist()) == ([*grid.x], [*grid.z])
    assert pyproj.CRS(grid.crs).to_epsg() == 32633


def test_an_ascii_grid_given_by_its_centre_under_another_suffix():
    header = "NCOLS 2\r\nNROWS 2\r\nXLLCENTER 5\r\nYLLCENTER 15\r\nCELLSIZE 10\r\n"
    Path("map.txt").write_text(header + "1 2\r\n3 0.1\r\n")
    assert grid_of(like="map.txt") == Grid(nx=2, nz=2, spacing=10, origin={"x": 0, "z": 10})
    assert read_raster("k", "map.txt").values.tolist() == [[3, 0.1], [1, 2]]


@pytest.mark.parametrize(
    ("start", "body", "message"),
    [
        ("", "1 NA\n3 4\n", "line 6 holds what is no number"),
        ("", "1 2\n3\n", "has 3 values"),
        ("", "1 2 9\n3 4 9\n", "has 6 values"),
        ("\ufeff", "1 2\n3 4\n", "byte order mark"),
    ],
)
def test_an_ascii_grid_that_gdal_would_misread_is_refused(start, body, message):
    header = "ncols 2\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 5\n"
    Path("map.asc").write_text(start + header + body, "utf-8")
    with pytest.raises(InputError, match=message):
        read_raster("k", "map.asc")


def test_bands_are_chosen_and_unpacked():
    with rasterio.open(written(values=np.arange(48, dtype="i2")), "r+") as file:
        file.scales, file.offsets = (1, 0.5), (0, 100)
    assert read_raster("k", "map.tif", band=2).values[-1, 0] == 112
    with pytest.raises(InputError, match="has 2 bands; choose one with `band`"):
        read_raster("k", "map.tif")


def test_netcdf_in_kilometres_and_float32_that_is_transposed_and_north_up():
    x, y = -697.4422 + 2.5 * np.arange(6), 145.6782 - 2.5 * np.arange(4)
    crs = pyproj.CRS("+proj=lcc +lon_0=15 +lat_0=63 +lat_1=63 +lat_2=63 +R=6371000")
    mapping = {name: value for name, value in crs.to_cf().items() if name != "crs_wkt"}
    xr.Dataset(
        {"v": (("x", "y"), VALUES.T, {"grid_mapping": "lambert"}), "lambert": ((), 0, mapping)},
        {name: (name, c.astype("f4"), {"units": "km"}) for name, c in (("x", x), ("y", y))},
    ).to_netcdf("map.nc")
    grid = grid_of(like="map.nc")
    assert (grid.spacing, grid.shape) == (2500, (4, 6))
    np.testing.assert_allclose([*grid.x, *grid.z], np.r_[x, y[::-1]] * 1000, atol=0.1)
    assert pyproj.Proj(grid.crs)(4.5, 62) == pytest.approx(pyproj.Proj(crs)(4.5, 62), abs=1e-3)
    np.testing.assert_array_equal(field_of("map.nc"), VALUES[::-1])
    with xr.open_dataset("map.nc", decode_coords="all") as file:
        assert oriented("k", file.v)[0].crs == grid.crs


def test_cell_numbers_beside_curved_longitudes_are_not_taken_for_metres():
    coordinates = {"y": range(4), "x": range(6), "lon": (("y", "x"), VALUES)}
    xr.DataArray(VALUES, coordinates, ("y", "x"), name="v").to_netcdf("map.nc")
    with pytest.raises(InputError, match="no latitude"):
        grid_of(like="map.nc")


@pytest.mark.parametrize(("transform", "crs"), [(NORTH_UP, "EPSG:32633"), (FEET, "EPSG:2227")])
def test_netcdf_from_gdal_gives_the_grid_of_its_geotiff(transform, crs):
    rasterio.shutil.copy(written(transform, crs), "map.nc", driver="netCDF")
    ours, theirs = grid_of(like="map.nc"), grid_of(like="map.tif")
    np.testing.assert_allclose([*ours.x, *ours.z], [*theirs.x, *theirs.z], rtol=1e-12)
    assert pyproj.CRS(ours.crs).equals(theirs.crs)
    np.testing.assert_array_equal(field_of("map.nc"), VALUES[::-1])


def test_a_polar_mapping_names_its_pole():
    assert mapping_of_crs("EPSG:3031")["latitude_of_projection_origin"] == -90


def test_longitudes_may_cross_the_seam():
    coordinates = {"latitude": [53, 52, 51, 50], "longitude": [357, 358, 359, 0, 1, 2]}
    xr.DataArray(VALUES, coordinates, name="v").to_netcdf("map.nc")
    grid = grid_of(like="map.nc", spacing=1e4)
    assert grid.crs == "EPSG:32630"
    assert 40 < grid.nx < 46


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("transform", "crs", "more"),
    [
        (NORTH_UP, "EPSG:32633", {}),
        (FEET, "EPSG:2227", {}),
        (DEGREES, "EPSG:4326", {"spacing": 200}),
        (NORTH_UP, "EPSG:32633", {"spacing": 7, "crs": "EPSG:3035"}),
    ],
)
def test_gdal_finds_a_result_at_the_place_that_was_named(transform, crs, more, command):
    place = lonlat_of(written(transform, crs), 0, 4)
    given = scenario({"like": "map.tif", **more}, lonlat=place)
    with wardian.run(given, output="r.nc") as stored:
        memory = wardian.run(given)
        xr.testing.assert_identical(stored.drop_attrs(deep=False), memory.drop_attrs(deep=False))
    assert oriented("k", memory.surface_concentration[0])[0].crs is not None
    with rasterio.open("netcdf:r.nc:surface_concentration") as result:
        [cell] = np.argwhere(result.read(1))
        project = pyproj.Transformer.from_crs(4326, result.crs, always_xy=True).transform
        error = np.subtract(result.xy(*cell), project(*place))
        assert np.abs(error).max() <= more.get("spacing", 1e-3) / 2
        for corner in ((0, 0), (0, 5), (3, 0), (3, 5)):
            row, column = result.index(*project(*lonlat_of("map.tif", *corner)))
            assert 0 <= row < result.height
            assert 0 <= column < result.width
    CheckSuite.load_all_available_checkers()
    assert ComplianceChecker.run_checker("r.nc", ["cf:1.11"], 0, "normal") == (True, False)
    Path("map.tif").unlink()
    assert command("verify", "r.nc").status == 0


def test_degrees_get_their_zone_and_feet_become_metres():
    assert grid_of(like=written(DEGREES, "EPSG:4326"), spacing=100).crs == "EPSG:32719"
    assert grid_of(like=written(FEET, "EPSG:2227")).spacing == pytest.approx(100 * 1200 / 3937)


def test_another_spacing_covers_the_map_with_every_centre_inside():
    grid = grid_of(like=written(), spacing=50)
    assert (grid.nx, grid.nz, grid.origin.x, grid.origin.z) == (4, 3, 499_990, 5_999_865)
    assert grid_of(like="map.tif", spacing=10).shape == (12, 18)


def test_a_sweep_keeps_one_mapping_and_joins_no_two(command):
    Path("s.yaml").write_text(yaml.safe_dump(scenario({"like": written()})))
    done = command("-m", "s.yaml", "surface.diffusion=0,1")
    assert done.dataset.crs.dims == ()
    with rasterio.open(f"netcdf:{done.path}:surface_concentration") as result:
        assert (result.crs.to_epsg(), result.transform) == (32633, NORTH_UP)
    grid = {"nx": 2, "nz": 2, "origin": {"x": 5e5}}
    Path("s.yaml").write_text(yaml.safe_dump(scenario(grid)))
    done = command("-m", "s.yaml", "grid.crs=EPSG:32633,EPSG:32634")
    assert "leaves out surface_concentration" in done.err


@pytest.mark.parametrize(
    ("transform", "crs", "grid", "place", "message"),
    [
        (Affine(30, 1, 5e5, 1, -30, 6e6), "EPSG:32633", {}, {}, "is rotated"),
        (Affine(30, 0, 5e5, 0, -30.03, 6e6), "EPSG:32633", {}, {}, "30 by 30.03; add grid.spacing"),
        (DEGREES, "EPSG:4326", {"spacing": 0.01}, {}, "it is in metres"),
        (DEGREES, "EPSG:4326", {"spacing": 9, "crs": "EPSG:4326"}, {}, "grid.crs .* in degrees"),
        (DEGREES, None, {"crs": "EPSG:32719"}, {}, "seems to be in degrees"),
        (FEET, None, {"crs": "EPSG:2227"}, {}, "US survey foot"),
        (NORTH_UP, None, {"crs": "nonsense"}, {"lonlat": [15, 54]}, "no known CRS"),
        (NORTH_UP, None, {"nx": 3}, {}, "grid.nx = 3: comes from grid.like"),
        (NORTH_UP, None, {"like": "lost.tif"}, {}, "no such file"),
        (NORTH_UP, None, {}, {"lonlat": [15, 54]}, "needs a grid with a CRS"),
        (NORTH_UP, None, {}, {"at": ["${grid.spacing}", 0]}, "give the value itself"),
        (NORTH_UP, "EPSG:32633", {}, {"lonlat": [54.1475, 15.001]}, "longitude first"),
        (NORTH_UP, "EPSG:32633", {}, {"lonlat": [15, 54], "at": [0, 0]}, "only one"),
        (NORTH_UP, "EPSG:32633", {}, {"lonlat": [5e5, 6e6]}, "degrees east"),
        (NORTH_UP, "EPSG:32633", {}, {"at": [500_010, 5_999_990], "lonlt": 1}, "mean 'lonlat'"),
    ],
)
def test_a_fault_is_named_once(transform, crs, grid, place, message):
    with pytest.raises(InputError, match=message) as refusal:
        wardian.run(scenario({"like": written(transform, crs)} | grid, **place))
    assert len(refusal.value.problems) == 1


def test_without_the_extra_the_command_is_given(monkeypatch):
    written()
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(InputError, match=r"grid.like: needs rasterio.*pip install.*\[geo\]"):
        grid_of(like="map.tif")


def test_a_grid_without_a_crs_keeps_its_released_stamp():
    assert config_stamp(Grid(nx=3, nz=2)).tobytes().hex()[:16] == "2581b4b2ccb70cc8"
