import calendar
import tempfile
from pathlib import Path

import netCDF4
import numpy as np

from benchmarks.timing import Result, peak_megabytes

SIDE, SPACING = 256, 2500.0
SCENARIO = """
clock: {{unit: s, start: 2020-01-01, tick: 1 h, end: {days} d}}
grid: {{like: {{file: wind.nc, variable: u}}}}
processes: [surface]
surface:
  wind:
    x: {{file: wind.nc, variable: u, interpolate: linear}}
    z: {{file: wind.nc, variable: v, interpolate: linear}}
  diffusion: 500
  decay: 0
  scheme: limited
  boundary: outflow
  sources: {{stack: {{at: [320000, 320000], rate: 10}}}}
output: {{every: 1 d}}
"""


def write_wind(path, hours):
    """A made-up wind that turns once in two days, and differs from cell to cell."""
    centres = (np.arange(SIDE) + 0.5) * SPACING
    speed = 4 + np.add.outer(np.sin(centres / 9e4), np.cos(centres / 7e4))
    with netCDF4.Dataset(path, "w") as file:
        for name, values, units in (
            ("time", np.arange(hours + 1.0), "hours since 2020-01-01"),
            ("y", centres, "m"),
            ("x", centres, "m"),
        ):
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
            file[name].units = units
        for name, share in (("u", np.cos), ("v", np.sin)):
            file.createVariable(name, "f4", ("time", "y", "x")).units = "m/s"
            for hour in range(hours + 1):
                file[name][hour] = speed * share(2 * np.pi * hour / 48)


def peak_for(days):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_wind(folder / "wind.nc", 24 * days)
        (folder / "plume.yaml").write_text(SCENARIO.format(days=days))
        return peak_megabytes(folder / "plume.yaml", f"hydra.run.dir={folder / 'run'}")


def hourly_wind_memory():
    """It needs 4 GB in the temporary folder."""
    peak_for(1)  # The compiler's memory is not the run's.
    month = peak_for(31)
    work = "peak memory, a month of hourly wind on 256²"
    yield Result(work, "500 MB", month / 500, "< 1", f"{month:.0f} MB")
    longer = peak_for(310)
    detail = f"{longer:.0f} against {month:.0f} MB"
    yield Result("peak memory, ten such months", "one", longer / month, "≈ 1", detail)


YEARS = """
clock: {{unit: d, start: 2000-01-01, end: {end}-01-01}}
grid: {{nx: 128, nz: 128}}
processes: [pool]
pool:
  resources: {{water: {{}}}}
  sources: {{rain: {{resource: water, rate: 1, mask: {{file: rain_*.nc, variable: rain}}}}}}
output: {{every: 10000}}
"""


def peak_for_years(years):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for year in range(2000, 2000 + years):
            days = 365 + calendar.isleap(year)
            with netCDF4.Dataset(folder / f"rain_{year}.nc", "w") as file:
                for dimension, size in (("time", days), ("z", 128), ("x", 128)):
                    file.createDimension(dimension, size)
                file.createVariable("time", "f8", ("time",))[:] = np.arange(days)
                file["time"].units = f"days since {year}-01-01"
                rain = file.createVariable("rain", "f4", ("time", "z", "x"))
                rain[:] = rng.random(rain.shape, np.float32)
        (folder / "rain.yaml").write_text(YEARS.format(end=2000 + years))
        return peak_megabytes(folder / "rain.yaml", f"hydra.run.dir={folder / 'run'}")


def yearly_files_memory():
    """Three years are the fewest that the result does not embed."""
    peak_for_years(1)
    few, many = peak_for_years(3), peak_for_years(20)
    work = "peak memory, twenty files of a year of daily rain on 128²"
    yield Result(work, "three", many / few, "≈ 1", f"{many:.0f} against {few:.0f} MB")


BENCHMARKS = [hourly_wind_memory, yearly_files_memory]
