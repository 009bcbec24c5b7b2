"""A 256² terrarium. `WARDIAN_RELEASE` names a checkout of the first release to time it against."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

from benchmarks.timing import Result

LARGE_TERRARIUM = (
    "experiment=terrarium",
    "grid.nx=256",
    "grid.nz=256",
    "ticks=1000",
    "output.every=100",
    "surface.supply_mask.shapes.hills={at:[32,150],sigma:100}",
)


def _command(*words, source=None):
    """The wall and CPU seconds of the whole command, and its result."""
    paths = filter(None, [source, os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    with tempfile.TemporaryDirectory() as folder:
        command = sys.executable, "-m", "wardian", *LARGE_TERRARIUM, *words, "hydra.run.dir=."
        before = os.times()
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        user, system, wall = np.subtract(os.times(), before)[2:]
        result = xr.load_dataset(Path(folder, "result.nc"))
    return wall, user + system, result[["flora_mass", "pool_concentration"]]


def _once_compiled(source=None):
    for threads in (1, 2):
        _command("ticks=2", "flora.life_cycle.year=1", f"threads={threads}", source=source)
    return _command(source=source)


def large_terrarium():
    ours, our_cpu, result = _once_compiled()
    others = {("one thread", ""): _command("threads=1")}
    if release := os.environ.get("WARDIAN_RELEASE"):
        others["the first release", "≥ 3"] = _once_compiled(source=str(Path(release).resolve()))
    for (against, target), (theirs, their_cpu, expected) in others.items():
        # As `verify` judges another revision: against the largest value of each series.
        for name, series in ("flora_mass", ["tick"]), ("pool_concentration", ["tick", "z", "x"]):
            allowed = (1e-6 if target else 0) * expected[name].max(series)
            assert (abs(result[name] - expected[name]) <= allowed).all(), name
        detail = f"{ours:.1f} against {theirs:.1f} s; CPU {our_cpu:.1f} against {their_cpu:.1f} s"
        yield Result("the whole command, 256² terrarium", against, theirs / ours, target, detail)


BENCHMARKS = [large_terrarium]
