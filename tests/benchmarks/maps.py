import tempfile
from pathlib import Path

import netCDF4
import numpy as np
import pyproj
import rasterio

import wardian
from benchmarks.timing import Result, best_seconds, peak_megabytes

COLUMNS, ROWS, CORNER = 60_000, 50_000, 100
WEST, NORTH, CELL = 200_000, 6_000_000, 10
HEIGHTS = np.random.default_rng(0).random((CORNER, CORNER), np.float32)
SCENARIO = f"""
ticks: 1
grid: {{like: MAP, bounds: {[WEST, NORTH - CORNER * CELL, WEST + CORNER * CELL, NORTH]}}}
processes: [surface]
surface: {{initial: {{file: MAP}}, diffusion: 0, decay: 0}}
"""


def write_geotiff(path):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(CELL, 0, WEST, 0, -CELL, NORTH)}
    layout = {"count": 1, "dtype": "float32", "tiled": True, "sparse_ok": True, "bigtiff": "yes"}
    with rasterio.open(path, "w", width=COLUMNS, height=ROWS, **place, **layout) as file:
        file.write(HEIGHTS, 1, window=((0, CORNER), (0, CORNER)))


def write_netcdf(path):
    with netCDF4.Dataset(path, "w") as file:
        for name, size, edge, step in (("y", ROWS, NORTH, -CELL), ("x", COLUMNS, WEST, CELL)):
            file.createDimension(name, size)
            file.createVariable(name, "f8", (name,))[:] = edge + step * (np.arange(size) + 0.5)
        file.createVariable("crs", "i4").crs_wkt = pyproj.CRS(32633).to_wkt()
        heights = file.createVariable("height", "f4", ("y", "x"), chunksizes=(256, 256))
        heights.grid_mapping = "crs"
        heights[:CORNER, :CORNER] = HEIGHTS


def corner_of(name, write):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name))
        scenario = Path(folder, "corner.yaml")
        scenario.write_text(SCENARIO.replace("MAP", name))
        assert np.array_equal(wardian.run(scenario).surface_concentration[0], HEIGHTS[::-1])
        seconds = best_seconds({"run": lambda: wardian.run(scenario)})["run"]
        peak = peak_megabytes(scenario, f"hydra.run.dir={folder}/run")
    work = f"a run on a 100² corner of {name}, which is 60,000 × 50,000"
    yield Result(f"{work}, past start-up", "1 s", seconds, "< 1", f"{seconds:.3f} s")
    yield Result("its peak memory", "300 MB", peak / 300, "< 1", f"{peak:.0f} MB")


def corner_of_a_national_map():
    """The files are sparse: only the corner's tile is written."""
    yield from corner_of("map.tif", write_geotiff)
    yield from corner_of("map.nc", write_netcdf)


BENCHMARKS = [corner_of_a_national_map]
