"""Curvilinear maps, bounds, seams, windows and codes for missing values."""

import tracemalloc
from pathlib import Path

import netCDF4
import numpy as np
import pyproj
import pytest
import rasterio
import xarray as xr
from rasterio.transform import Affine

import wardian
from wardian import InputError, WardianWarning
from wardian.pipeline.inputs.fields.static import read_field
from wardian.pipeline.inputs.fields.wind_axes import turning
from wardian.pipeline.scenario.compose.composer import Composer
from wardian.solvers import Grid
from wardian.solvers.values.fields import FieldFile

UTM = "EPSG:32633"
NORTH_UP = Affine(10, 0, 500_000, 0, -10, 6_000_000)
VALUES = np.arange(24.0).reshape(4, 6)
to_degrees = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform


def read(file, grid, **keys):
    return read_field("k", FieldFile(file=file, **keys), grid, None)


def scenario(grid, **surface):
    return {"ticks": 1, "grid": grid, "processes": ["surface"], "surface": surface}


def grid_of(**grid):
    return Composer(scenario(grid)).scenario().settings.grid


def square(side, spacing, x, z, crs=UTM):
    corner = {"x": x - side * spacing / 2, "z": z - side * spacing / 2}
    return Grid(nx=side, nz=side, spacing=spacing, origin=corner, crs=crs)


def written(values=VALUES, transform=NORTH_UP, crs=UTM, name="map.tif", **more):
    size = {"height": values.shape[0], "width": values.shape[1]} | more
    with rasterio.open(
        name, "w", transform=transform, crs=crs, count=1, dtype=values.dtype, **size
    ) as file:
        file.write(values, 1, window=((0, values.shape[0]), (0, values.shape[1])))
    return name


def turned(columns, rows, degrees):
    """Longitudes and latitudes of points that are counted in km along turned axes."""
    u, v = np.meshgrid(columns, rows)
    points = (u + 1j * v) * 1000 * np.exp(1j * np.radians(degrees))
    return np.array(to_degrees(500_000 + points.real, 6_000_000 + points.imag))


def curvilinear(values, degrees=30, edges=None):
    """About (500 km, 6000 km), with cells of 1 km unless `edges` gives those of the columns."""
    rows, columns = (np.arange(size + 1) - size / 2 for size in values.shape)
    lon, lat = turned(columns[1:] - 0.5, rows[1:] - 0.5, degrees)
    dims = "eta_rho", "xi_rho"
    coordinates = {
        "lon_rho": (dims, lon, {"units": "degree_east", "bounds": "lon_b"}),
        "lat_rho": (dims, lat, {"units": "degreeN", "bounds": "lat_b"}),
    }
    data = xr.Dataset({"v": (dims, values)}, coordinates)
    if edges is not None:
        for name, c in zip(("lon_b", "lat_b"), turned(edges, rows, degrees), strict=True):
            data[name] = (*dims, "nv"), np.dstack([c[1:, 1:], c[1:, :-1], c[:-1, :-1], c[:-1, 1:]])
    return data


@pytest.mark.parametrize("rows", [1, -1])
def test_a_curvilinear_map_gives_a_plane_back_and_keeps_its_total(rows):
    curvilinear(VALUES).isel(eta_rho=slice(None, None, rows)).to_netcdf("map.nc")
    grid = square(4, 400, 5e5, 6e6)
    own = (grid.x - 5e5 + 1j * (grid.z[:, None] - 6e6)) / 1000 * np.exp(-1j * np.radians(30))
    column, row = own.real + 2.5, own.imag + 1.5
    np.testing.assert_allclose(read("map.nc", grid, regrid="linear"), column + 6 * row, atol=1e-4)
    assert np.array_equal(read("map.nc", grid, regrid="nearest"), column.round() + 6 * row.round())
    wide = read("map.nc", square(30, 700, 5e5, 6e6), regrid="sum", missing=0)
    assert wide.sum() == pytest.approx(VALUES.sum(), rel=1e-9)
    assert read("map.nc", square(1, 2000, 5e5, 6e6), regrid="mean") == pytest.approx(11.5, abs=1e-4)
    with pytest.raises(InputError, match="do not overlap"):
        read("map.nc", square(2, 10, 5e5, 5e6), regrid="nearest")


def test_a_curvilinear_map_has_the_cells_of_its_bounds():
    curvilinear(np.array([[1.0, 0], [1, 0]]), 0, edges=[-1, 0.3, 1]).to_netcdf("map.nc")
    grid = square(1, 1000, 5e5, 6e6)
    assert read("map.nc", grid, regrid="mean") == pytest.approx(0.8, abs=1e-4)
    assert read("map.nc", grid, regrid="linear") == pytest.approx(0.5, abs=1e-4)


def test_a_curvilinear_map_gives_a_grid_and_turns_its_wind():
    curvilinear(VALUES, 0).to_netcdf("map.nc")
    grid = grid_of(like="map.nc")
    assert (grid.shape, grid.spacing, grid.crs) == ((4, 6), 1000, UTM)
    assert np.array_equal(read("map.nc", grid), VALUES)
    curvilinear(VALUES).isel(eta_rho=slice(None, None, -1)).to_netcdf("map.nc")
    shares = turning("k", dict.fromkeys("xz", FieldFile(file="map.nc")), square(1, 9, 5e5, 6e6))
    cos = np.cos(np.radians(30))
    np.testing.assert_allclose(shares[..., 0, 0], [[cos, -0.5], [0.5, cos]], atol=1e-4)


def test_wrf_repeats_its_coordinates_in_time_unless_its_nest_moves():
    data = xr.concat([curvilinear(VALUES * k) for k in (1, 2, 3)], "Time", coords="all")
    data = data.assign_coords(XTIME=("Time", [0, 1, 2], {"units": "hours since 2024-06-01"}))
    data.to_netcdf("wrf.nc")
    rain = {"rate": 1, "mask": {"file": "wrf.nc", "regrid": "linear"}}
    given = scenario(square(1, 10, 5e5, 6e6).model_dump(), decay=0, sources={"rain": rain})
    given |= {"ticks": 3, "clock": {"unit": "h", "start": "2024-06-01"}}
    assert wardian.run(given).surface_concentration[-1].item() == pytest.approx(69, abs=1e-3)
    data.lon_rho.values[2] += 0.1
    data.to_netcdf("wrf.nc")
    with pytest.raises(InputError, match="moving nest"):
        wardian.run(given)


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(
    ("longitudes", "seam", "crs"),
    [
        ([0, 1, 2, 357, 358, 359], 0, "EPSG:32630"),
        ([358, 359, 0, 1], 0, "EPSG:32630"),
        ([-180, -179, 178, 179], 180, "EPSG:32660"),
        ([*range(100), *range(200, 360)], 0, "EPSG:32630"),
    ],
)
def test_a_cut_across_the_seam_is_read_in_either_order(longitudes, seam, crs, way):
    east = (np.array(longitudes[::way]) - seam + 180.0) % 360 - 180
    xr.DataArray([east, east], {"lat": [50, 52], "lon": longitudes[::way]}).to_netcdf("map.nc")
    grid = square(1, 10, *pyproj.Proj(crs)(seam - 0.3, 51), crs)
    assert read("map.nc", grid, regrid="linear") == pytest.approx(-0.3)
    far = square(1, 10, *pyproj.Proj("EPSG:32656")(150, 51), "EPSG:32656")
    with pytest.raises(InputError, match="do not overlap"):
        read("map.nc", far, regrid="linear")


def bounded(x, bounds, way=1):
    data = xr.Dataset(
        {"v": (("y", "x"), [[0.0, 1, 0]] * 2), "xb": (("x", "nv"), bounds)},
        {"x": ("x", x, {"bounds": "xb"}), "y": [2.5, 7.5]},
    )
    data.isel(x=slice(None, None, way), nv=slice(None, None, way)).to_netcdf("map.nc")
    return "map.nc"


@pytest.mark.parametrize("way", [1, -1])
def test_cell_bounds_give_the_cells(way):
    grid, centres = Grid(nx=1, nz=1, spacing=5), [0.5, 2.5, 4.5]
    assert read(bounded(centres, [[0, 1], [1, 4], [4, 5]], way), grid, regrid="mean") == 0.6
    with pytest.raises(InputError, match="bounds that leave gaps"):
        read(bounded(centres, [[0, 1], [2, 3], [4, 5]], way), grid, regrid="mean")
    grid = grid_of(like=bounded([0, 5, 10], [[0, 5], [5, 10], [10, 15]], way))
    assert grid == Grid(nx=3, nz=2, spacing=5)
    assert read("map.nc", grid).tolist() == [[0, 1, 0]] * 2


def test_a_mean_is_weighted_by_the_areas_that_the_file_states():
    values = ("y", "x"), [[1.0, 0], [0, np.nan]], {"cell_measures": "volume: v area: wet"}
    areas = ("x", "y"), [[6.0, 1], [3, 50]]
    xr.Dataset({"q": values, "wet": areas}, {"y": [1.5, 0.5], "x": [0.5, 1.5]}).to_netcdf("map.nc")
    assert read("map.nc", Grid(nx=1, nz=1, spacing=2), regrid="mean") == 0.6
    assert read("map.nc", Grid(nx=1, nz=1, spacing=2), regrid="sum") == 1


def test_a_byte_has_no_default_fill_value():
    values = np.array([[0, 255]] * 2, "u1")
    xr.DataArray(values, {"y": [0.5, 1.5], "x": [0.5, 1.5]}).to_netcdf("map.nc")
    assert read("map.nc", Grid(nx=1, nz=1, spacing=2), regrid="mean") == 127.5


def ascii_grid(body="1 2\n3 4", x=500_000, y=6_000_000, size=10):
    header = f"ncols 2\nnrows 2\nxllcorner {x}\nyllcorner {y}\ncellsize {size}\n"
    Path("map.asc").write_text(f"{header}{body}\n")
    return "map.asc"


def test_nodata_that_an_ascii_grid_spells_with_fewer_digits():
    name = ascii_grid("NODATA_value -3.4028234663852886e+38\n1.5 -3.40282e+38\n3 4.5")
    assert read(name, grid_of(like=name), missing=0).tolist() == [[3, 4.5], [1.5, 0]]


def test_a_mask_and_a_nodata_value_both_count():
    name = written(np.array([[1, -9999], [3, 4]], "f4"), nodata=-9999)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(name, "r+") as file:
        file.write_mask(np.array([[1, 1], [0, 1]], bool))
    assert read(name, grid_of(like=name), missing=0).tolist() == [[0, 4], [1, 0]]


@pytest.mark.parametrize("name", ["map.tif", "packed.tif", "map.nc", "packed.nc", "map.npy"])
def test_an_undeclared_code_is_refused_in_any_map(name):
    counts, scale = np.array([[2, -9999]], "i2"), 0.5 if "packed" in name else 1
    if name.endswith(".tif"):
        with rasterio.open(written(counts, name=name), "r+") as file:
            file.scales = (scale,)
    elif name.endswith(".nc"):
        xr.DataArray(counts, dims=("y", "x"), attrs={"scale_factor": scale}).to_netcdf(name)
    else:
        np.save(name, counts)
    grid = Grid(nx=2, nz=1, spacing=10, origin={"x": 500_000, "z": 5_999_990})
    with pytest.raises(InputError, match="add `nodata: -9999`"):
        read(name, grid, missing=7)
    assert read(name, grid, missing=7, nodata=-9999).tolist() == [[2 * scale, 7]]
    assert read(name, grid, nodata=[]).tolist() == [[2 * scale, -9999 * scale]]


@pytest.mark.parametrize("version", ["WKT1_ESRI", "WKT1_GDAL", "WKT2_2019"])
def test_a_prj_file_counts_in_any_dialect(version):
    Path("map.prj").write_text(pyproj.CRS(UTM).to_wkt(version))
    assert pyproj.CRS(grid_of(like=ascii_grid()).crs).to_epsg() == 32633
    with pytest.raises(InputError, match="in another CRS"):
        read("map.asc", square(2, 10, 500_010, 6_000_010, "EPSG:32632"))


@pytest.mark.parametrize("text", ["", "UTM zone thirty-three", 'PROJCS["cut short",GEOG'])
def test_a_prj_file_that_yields_no_crs_is_refused(text):
    Path("map.prj").write_text(text)
    with pytest.raises(InputError, match="yields no CRS"):
        grid_of(like=ascii_grid())


def test_a_map_without_a_crs_is_refused_if_it_seems_to_be_in_degrees():
    with pytest.raises(InputError, match="seems to be in degrees"):
        grid_of(like=ascii_grid(x=10, y=45, size=0.001))
    assert grid_of(like=ascii_grid(x=0, y=0, size=0.001)).spacing == 0.001


def test_a_grid_placed_in_a_distorting_projection_is_refused_unless_it_was_stored():
    grid = square(2, 100, 1.1e6, 8.4e6, "EPSG:3857").model_dump()
    with pytest.raises(InputError, match=r"grid.crs = .* is 0.50 m on the ground"):
        grid_of(**grid)
    with pytest.warns(WardianWarning, match="is 0.50 m on the ground"):
        Composer(scenario(grid) | {"from_format": 2}).scenario()


def test_a_sheared_map_is_reprojected_so_that_a_puff_spreads_as_on_the_ground():
    sinusoidal, town = "+proj=sinu +R=6371007.181", (-100, 45)
    x, y = pyproj.Proj(sinusoidal)(*town)
    name = written(np.ones((40, 40)), Affine(250, 0, x - 5000, 0, -250, y + 5000), sinusoidal)

    def run(**place):
        puff = {"shapes": {"puff": {"kind": "point", "value": 1, **place}}}
        given = scenario({"like": name}, diffusion=200, decay=0, initial=puff)
        return wardian.run(given | {"ticks": 10, "clock": {"tick": 100}})

    result = run(lonlat=town)
    first, last = result.surface_concentration.values[[0, -1]]
    lon, lat = pyproj.Proj("EPSG:32614")(*np.meshgrid(result.x, result.z), inverse=True)
    start = (np.full(lon.shape, c[first > 0].item()) for c in (lon, lat))
    metres = pyproj.Geod(ellps="WGS84").inv(*start, lon, lat)[2]
    assert np.average(metres**2, weights=last) == pytest.approx(4 * 200 * 1000, rel=2e-3)
    assert np.diff(result.x)[0] == pytest.approx(250)
    with pytest.raises(InputError, match="the grid is in EPSG:32614; give `lonlat`"):
        run(at=[x, y])


def test_a_map_in_degrees_keeps_the_area_of_its_cells():
    name = written(transform=Affine(0.001, 0, 15, 0, -0.001, 60), crs="EPSG:4326")
    area = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(
        [15, 15.001, 15.001, 15], [60, 60, 60.001, 60.001]
    )[0]
    assert grid_of(like=name).spacing == pytest.approx(area**0.5, abs=0.05)


def test_bounds_keep_the_cells_that_they_touch():
    grid = grid_of(like=written(), bounds=[500_010, 5_999_975, 500_031, 7e6])
    assert (grid.origin.x, grid.origin.z, grid.shape) == (500_010, 5_999_970, (3, 3))
    assert np.array_equal(read("map.tif", grid), VALUES[2::-1, 1:4])
    with pytest.raises(InputError, match="add `regrid`"):
        read("map.tif", square(1, 30, 500_015, 5_999_985))
    degrees = [*to_degrees(500_011, 5_999_975), *to_degrees(500_031, 6_000_100)]
    assert grid_of(like="map.tif", bounds=degrees) == grid


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"like": "map.tif", "bounds": [0, 0, 1000, 1000]}, r"which covers \[500000, 5999960,"),
        ({"like": "map.tif", "bounds": [14, 50, 14.5, 51]}, r"which covers \[15, 54.1"),
        ({"like": "map.tif", "bounds": [3, 0, 1, 2]}, "each low edge below"),
        ({"like": "map.tif", "bounds": [3, 0]}, "grid.bounds"),
        ({"nx": 1, "nz": 1, "bounds": [0, 0, 1, 1]}, "add grid.like"),
    ],
)
def test_bounds_that_crop_nothing_are_refused(grid, message):
    written()
    with pytest.raises(InputError, match=message):
        grid_of(**grid)


def peak_megabytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["map.tif", "map.nc"])
def test_only_the_window_under_the_grid_is_read(name):
    written(width=60_000, height=50_000, tiled=True, sparse_ok=True, bigtiff="yes")
    with netCDF4.Dataset("map.nc", "w") as file:
        for axis, size, edge, step in (("y", 50_000, 6e6, -10), ("x", 60_000, 5e5, 10)):
            file.createDimension(axis, size)
            file.createVariable(axis, "f8", (axis,))[:] = edge + step * (np.arange(size) + 0.5)
        file.createVariable("v", "f8", ("y", "x"), chunksizes=(64, 64))[:4, :6] = VALUES
    grid = grid_of(like=name, bounds=[500_000, 5_999_960, 500_060, 6e6])
    for regrid in (None, "nearest", "mean"):
        assert np.array_equal(read(name, grid, regrid=regrid), VALUES[::-1])
    finer = grid.model_copy(update={"spacing": 5, "nx": 12, "nz": 8})
    for regrid in ("nearest", "mean"):
        values, peak = peak_megabytes(lambda way=regrid: read(name, finer, regrid=way))
        assert np.array_equal(values, np.kron(VALUES[::-1], np.ones((2, 2))))
        assert peak < 30
    with pytest.raises(InputError, match=r"more than 2\^28 cells under the grid"):
        read(name, square(2, 2e5, 8e5, 5.75e6), regrid="mean")


def test_frames_are_read_under_the_grid_at_both_ends_of_a_world_map():
    axes = {"time": np.arange(2.0), "lat": 50 + np.arange(300) / 100, "lon": np.arange(36e3) / 100}
    with netCDF4.Dataset("map.nc", "w") as file:
        for axis, values in axes.items():
            file.createDimension(axis, len(values))
            file.createVariable(axis, "f8", (axis,))[:] = values
        file["time"].units = "hours since 2024-06-01"
        rain = file.createVariable("rain", "i2", tuple(axes), chunksizes=(1, 300, 10))
        rain[:, :, :10], rain[0, :, -10:], rain[1, :, -10:] = 4, 2, -32768
        rain.scale_factor = 0.5
    crs = "+proj=tmerc +lat_0=51.5 +ellps=WGS84"
    grid = {"nx": 2, "nz": 20, "spacing": 4000, "origin": {"x": -4000}, "crs": crs}
    mask = {"file": "map.nc", "regrid": "nearest", "nodata": -32768, "missing": 0}
    given = scenario(grid, decay=0, diffusion=0, sources={"rain": {"rate": 1, "mask": mask}})
    given |= {"ticks": 2, "clock": {"unit": "h", "start": "2024-06-01"}}
    np.testing.assert_allclose(wardian.run(given).surface_concentration[-1], [[1, 4]] * 20)


def test_a_world_map_is_cropped_and_read_across_its_seam():
    world = {"width": 36_000, "height": 18_000, "tiled": True, "sparse_ok": True}
    name = written(np.ones((1, 1), "u1"), Affine(0.01, 0, 0, 0, -0.01, 90), "EPSG:4326", **world)
    with rasterio.open(name, "r+") as file:
        file.write(np.full((300, 100), 1, "u1"), 1, window=((3700, 4000), (35_900, 36_000)))
        file.write(np.full((300, 100), 2, "u1"), 1, window=((3700, 4000), (0, 100)))
    grid = grid_of(like=name, bounds=[-0.5, 50.5, 0.3, 52.5], spacing=2000)
    longitudes = pyproj.Proj(grid.crs)(*np.meshgrid(grid.x, grid.z), inverse=True)[0]
    assert (grid.crs, grid.nx, grid.nz) == ("EPSG:32630", 33, 113)
    values, peak = peak_megabytes(lambda: read(name, grid, regrid="nearest"))
    assert np.array_equal(values, 1 + (longitudes > 0))
    assert peak < 30
