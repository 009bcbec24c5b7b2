"""A 256² terrarium. `WARDIAN_RELEASE` names a checkout of the first release to time it against."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import xarray as xr

from benchmarks.timing import Result

LARGE_TERRARIUM = (
    "experiment=terrarium",
    "grid.nx=256",
    "grid.nz=256",
    "ticks=1000",
    "surface.supply_mask.shapes.hills={at:[32,150],sigma:100}",
)


def _command(*words, source=None):
    """The seconds and the result of the whole command, after a short run has compiled it."""
    paths = filter(None, [source, os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    for shortened in (
        ["ticks=1", "flora.life_cycle.year=1", "threads=1"],
        ["ticks=1", "threads=2"],
        [],
    ):
        with tempfile.TemporaryDirectory() as folder:
            given = [*LARGE_TERRARIUM, *words, *shortened, f"hydra.run.dir={folder}"]
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "wardian", *given],
                cwd=folder,
                env=environment,
                check=True,
                capture_output=True,
            )
            seconds, result = (
                time.perf_counter() - start,
                xr.load_dataset(Path(folder, "result.nc")),
            )
    return seconds, result[["flora_mass", "pool_concentration"]]


def large_terrarium():
    ours, result = _command()
    others = {("one thread", ""): _command("threads=1")}
    if release := os.environ.get("WARDIAN_RELEASE"):
        others["the first release", "≥ 3"] = _command(source=str(Path(release).resolve()))
    for (against, target), (theirs, expected) in others.items():
        xr.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-12)
        detail = f"{ours:.1f} against {theirs:.1f} s"
        yield Result("the whole command, 256² terrarium", against, theirs / ours, target, detail)


BENCHMARKS = [large_terrarium]
