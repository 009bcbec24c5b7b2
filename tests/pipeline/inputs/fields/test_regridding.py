"""Fields from other grids, against GDAL's warper, pyproj and closed forms."""

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.warp
import shapely
import xarray as xr

from wardian import InputError
from wardian.pipeline.inputs.files import FileReader
from wardian.solvers import Grid
from wardian.solvers.values.fields import FieldFile


def from_origin(west, north, width, height):
    return rasterio.Affine(width, 0, west, 0, -height, north)


UTM, EUROPE = "EPSG:32633", "EPSG:3035"
WAYS = ["nearest", "linear", "mean", "sum"]
NOISE = np.random.default_rng(1).random((24, 30))
CORNER = from_origin(400_000, 5_000_000, 100, 130)


def tiff(values=NOISE, transform=CORNER, crs=UTM, **more):
    bands = np.array(values, ndmin=3)
    count, height, width = bands.shape
    with rasterio.open(
        "f.tif", "w", "GTiff", width, height, count, crs, transform, bands.dtype, **more
    ) as file:
        file.write(bands)


def read(grid, file="f.tif", **keys):
    return FileReader().field("key", FieldFile(file=file, **keys), grid)


def grid_about(lon, lat, crs, size, spacing):
    x, z = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    origin = {"x": x - size * spacing / 2, "z": z - (size + 1) * spacing / 2}
    return Grid(nx=size, nz=size + 1, spacing=spacing, origin=origin, crs=crs)


def on_tiff(crs, size, spacing):
    back = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True)
    return grid_about(*back.transform(401_511, 4_998_447), crs, size, spacing)


def centres(grid, crs):
    to = pyproj.Transformer.from_crs(grid.crs, crs, always_xy=True)
    return to.transform(*np.meshgrid(grid.x, grid.z))


def warped(grid, resampling):
    top = grid.origin.z + grid.nz * grid.spacing
    result = np.zeros(grid.shape)
    rasterio.warp.reproject(
        NOISE,
        result,
        src_transform=CORNER,
        src_crs=UTM,
        dst_transform=from_origin(grid.origin.x, top, grid.spacing, grid.spacing),
        dst_crs=grid.crs,
        resampling=rasterio.warp.Resampling[resampling],
    )
    return result[::-1]


@pytest.mark.parametrize(
    "way, resampling, spacing",
    [
        ("nearest", "nearest", 70),
        ("linear", "bilinear", 70),
        ("mean", "average", 70),
        ("mean", "average", 310),
        ("sum", "sum", 310),
    ],
)
def test_each_way_agrees_with_gdal(way, resampling, spacing):
    tiff()
    grid = on_tiff(UTM, 7, spacing)
    np.testing.assert_allclose(read(grid, regrid=way), warped(grid, resampling), rtol=1e-8)


def test_a_centre_on_an_edge_takes_the_cell_that_gdal_takes():
    tiff(transform=from_origin(0, 48, 2, 2))
    with rasterio.open("f.tif") as file:
        expected = file.read(1, out_shape=(12, 15))[::-1]
    np.testing.assert_equal(read(Grid(nx=15, nz=12, spacing=4), regrid="nearest"), expected)


def test_nearest_from_another_crs_is_what_rasterio_samples():
    tiff()
    grid = on_tiff(EUROPE, 20, 90)
    x, y = centres(grid, UTM)
    with rasterio.open("f.tif") as file:
        expected = np.array(list(file.sample(zip(x.flat, y.flat, strict=True))))
    np.testing.assert_equal(read(grid, regrid="nearest").ravel(), expected.ravel())


def test_linear_from_another_crs_gives_a_plane_back():
    x, y = np.meshgrid(400_050 + 100 * np.arange(30), 5e6 - 65 - 130 * np.arange(24))
    tiff(x + 3 * y)
    grid = on_tiff(EUROPE, 20, 90)
    x, y = centres(grid, UTM)
    np.testing.assert_allclose(read(grid, regrid="linear"), x + 3 * y, rtol=0, atol=1e-6)


def test_mean_from_another_crs_weighs_by_the_areas_that_shapely_finds():
    tiff()
    grid = on_tiff("EPSG:3413", 4, 330)
    to = pyproj.Transformer.from_crs(grid.crs, UTM, always_xy=True)
    x, y = np.meshgrid(400_000 + 100 * np.arange(30), 5e6 - 130 * np.arange(24))
    pixels = shapely.box(x, y - 130, x + 100, y)
    for (row, column), value in np.ndenumerate(read(grid, regrid="mean")):
        x, z = grid.x[column], grid.z[row]
        cell = shapely.box(x - 165, z - 165, x + 165, z + 165)
        cell = shapely.transform(cell, to.transform, interleaved=False)
        areas = shapely.area(shapely.intersection(pixels, cell))
        assert value == pytest.approx(np.average(NOISE, weights=areas), rel=1e-8)


@pytest.mark.parametrize("crs", [UTM, EUROPE, "EPSG:3413"])
@pytest.mark.parametrize("size, spacing", [(130, 43), (7, 830), (1, 9000)])
def test_sum_keeps_the_total(crs, size, spacing):
    tiff(np.where(NOISE < 0.2, -9, NOISE), nodata=-9)
    values = read(on_tiff(crs, size, spacing), regrid="sum", missing=0)
    assert values.sum() == pytest.approx(NOISE[NOISE >= 0.2].sum(), rel=1e-12)
    assert values.min() >= 0


@pytest.mark.parametrize("way", WAYS[:3])
def test_a_constant_stays_that_constant(way):
    tiff(np.full(NOISE.shape, 0.1))
    np.testing.assert_equal(read(on_tiff(EUROPE, 9, 170), regrid=way), 0.1)


def globe(values, longitudes):
    latitudes = np.arange(90, -90.1, -1.5)
    lon, lat = np.meshgrid(longitudes, latitudes)
    coordinates = {"latitude": np.float32(latitudes), "longitude": np.float32(longitudes)}
    xr.DataArray(values(lon, lat), coordinates, name="t").to_netcdf("f.nc")


ROUND = [np.arange(0, 360, 1.5), np.arange(-180, 180, 1.5), np.arange(0, 361, 1.5)]
PLACES = [(0, 51, "EPSG:32630"), (180, -17, "EPSG:32760"), (-70, -33, "EPSG:32719")]


@pytest.mark.parametrize("longitudes", ROUND)
@pytest.mark.parametrize("place", PLACES)
def test_a_global_file_has_no_seam(longitudes, place):
    def plane(lon, lat):
        return (lon - place[0] + 180) % 360 + 2 * lat

    globe(plane, longitudes)
    grid = grid_about(*place, 12, 50e3)
    expected = plane(*centres(grid, 4326))
    np.testing.assert_allclose(read(grid, "f.nc", regrid="linear"), expected, atol=1e-3)
    for way in ("nearest", "mean"):
        errors = read(grid, "f.nc", regrid=way) - expected
        assert abs(errors).max() <= 2.25 and abs(errors.mean()) < 0.3
    globe(
        lambda lon, lat: 1.0 * (abs(plane(lon, 0) - 180) < 2) * (abs(lat - place[1]) < 1),
        longitudes,
    )
    with xr.open_dataarray("f.nc") as file:
        total = float(file[:, :240].sum())
    assert read(grid, "f.nc", regrid="sum").sum() == pytest.approx(total, rel=1e-12)


@pytest.mark.parametrize("way", WAYS)
def test_a_regional_file_may_count_longitudes_either_way(way):
    grid, results = grid_about(0, 51, "EPSG:32630", 6, 80e3), []
    for longitudes in (np.arange(-9, 9, 1.5), np.arange(-9, 9, 1.5) % 360):
        globe(lambda lon, lat: (lon + 180) % 360 + lat, longitudes)
        results.append(read(grid, "f.nc", regrid=way))
    np.testing.assert_allclose(*results, rtol=1e-12)
    with pytest.raises(InputError, match="do not overlap"):
        read(grid_about(*PLACES[1], 6, 80e3), "f.nc", regrid=way, missing=0)


def test_a_grid_on_the_pole_takes_points_but_no_areas():
    globe(lambda lon, lat: lat, ROUND[0])
    grid = grid_about(0, 89.9, "EPSG:3413", 6, 80e3)
    np.testing.assert_allclose(read(grid, "f.nc", regrid="linear"), centres(grid, 4326)[1])
    with pytest.raises(InputError, match="holds a pole"):
        read(grid, "f.nc", regrid="mean")


def test_a_cell_across_the_edge_of_a_world_map_is_not_spread_over_all_of_it():
    half = 20_037_508.342789244
    tiff(transform=from_origin(-half, half, half / 15, half / 12), crs="EPSG:3857")
    with pytest.raises(InputError, match="world map's edge"):
        read(grid_about(*PLACES[1], 5, 80e3), regrid="mean")


def test_cells_finer_than_the_files_precision_get_even_shares():
    globe(lambda lon, lat: 1 + 0 * lon, ROUND[0])
    values = read(grid_about(0.75, 51, "EPSG:32631", 20, 2), "f.nc", regrid="sum")
    np.testing.assert_allclose(values, values.mean(), rtol=0.011)


def test_uneven_coordinates_are_honoured():
    x, y = np.array([-1, 0.7, 1, 4.0]), np.array([3, 0.9, -2])
    xr.DataArray(x + 3 * y[:, None], {"y": y, "x": x}, name="c").to_netcdf("f.nc")
    grid = Grid(nx=3, nz=2)
    np.testing.assert_allclose(read(grid, "f.nc", regrid="linear"), grid.x + 3 * grid.z[:, None])


SMALL = from_origin(0, 4, 2, 2)
OWN, ONE = Grid(nx=2, nz=2, spacing=2), Grid(nx=1, nz=1, spacing=4)


@pytest.mark.parametrize(
    "change", [{"origin": {"x": 1}}, {"origin": {"z": 0.01}}, {"nx": 3}, {"crs": "EPSG:32634"}]
)
def test_another_grid_is_refused_without_regrid(change):
    tiff([[1.0, 2], [3, 4]], SMALL)
    np.testing.assert_equal(read(OWN), [[3, 4], [1, 2]])
    with pytest.raises(InputError, match="add `regrid`"):
        read(Grid(**OWN.model_dump() | change))


@pytest.mark.parametrize("way", [None, *WAYS])
def test_grids_match_as_far_as_float32_tells(way):
    grid = Grid(nx=30, nz=24, spacing=10.1, origin={"x": 400_000.3, "z": 6e6 + 0.1}, crs=UTM)
    xr.DataArray(NOISE, {"y": np.float32(grid.z), "x": np.float32(grid.x)}).to_netcdf("f.nc")
    np.testing.assert_equal(read(grid, "f.nc", regrid=way), NOISE)


def test_classes_apply_before_regridding():
    tiff(np.uint8([[11, 42], [42, 90]]), SMALL)
    classes = {11: 0, 42: 1}
    assert read(ONE, regrid="mean", classes=classes, default=0.5, scale=2) == 1.25
    with pytest.raises(InputError, match=r"classes 90; .*`default`"):
        read(ONE, regrid="mean", classes=classes)
    assert read(Grid(nx=1, nz=1), regrid="nearest", classes=classes) == 1
    tiff(np.float32([[0.1, 2], [2, 2]]), SMALL)
    assert read(ONE, regrid="sum", classes={0.1: 5, 2: 1}) == 8


def test_missing_fills_only_the_cells_with_no_data_at_all():
    tiff(np.int16([[[0, 0], [0, 0]], [[1, -1], [3, 5]]]), SMALL, nodata=-1)
    np.testing.assert_equal(read(OWN, band=2, scale=10, missing=7), [[30, 50], [10, 7]])
    assert read(ONE, band=2, regrid="mean") == 3
    wider = Grid(nx=3, nz=2, spacing=2)
    for way in WAYS:
        np.testing.assert_equal(read(wider, band=2, regrid=way, missing=7), [[3, 5, 7], [1, 7, 7]])
        with pytest.raises(InputError, match=r"3 of the grid's 6 cells.*`missing`"):
            read(wider, band=2, regrid=way)


def test_a_plain_array_takes_the_keys_that_need_no_coordinates():
    np.save("f.npy", [[1, np.nan], [2, 2]])
    values = read(OWN, "f.npy", classes={1: 4, 2: 5}, scale=2, missing=1)
    np.testing.assert_equal(values, [[8, 1], [10, 10]])
    for keys in ({"regrid": "mean"}, {"band": 1}, {"units": "m/s", "missing": 0}):
        with pytest.raises(InputError, match=next(iter(keys))):
            read(OWN, "f.npy", **keys)
