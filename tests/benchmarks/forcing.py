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


BENCHMARKS = [hourly_wind_memory]
