import tempfile

import numpy as np
from references.surface import sliced_tick

from benchmarks.timing import Result, best_seconds, peak_megabytes
from wardian.solvers import Context, Grid
from wardian.solvers.surface import Surface, SurfaceConfig

DIFFUSION, DECAY, WIND = 0.1, 0.01, {"x": 0.1, "z": -0.05}
SIZES = (256, 1024, 4096)
BOX = {
    "diffusion": DIFFUSION,
    "decay": DECAY,
    "wind": WIND,
    "scheme": "upwind",
    "boundary": "closed",
}


def start_field(size):
    return np.random.default_rng(0).random((size, size))


def build(size, threads):
    config = SurfaceConfig(**BOX, initial=start_field(size))
    return Surface(config, Grid(nx=size, nz=size), Context(threads=threads))


def surface_against_numpy():
    for size in SIZES:
        yield _against_numpy(size)


def _against_numpy(size):
    surface, field = build(size, threads=1), start_field(size)
    ticks, slow_ticks = max(32, 2**27 // size**2), max(1, 2**23 // size**2)

    def sliced():
        result = field
        for _ in range(slow_ticks):
            result = sliced_tick(result, DIFFUSION, DECAY, *WIND.values())
        return result

    surface.advance(slow_ticks)
    np.testing.assert_allclose(surface.read("concentration"), sliced(), atol=1e-12, rtol=0)
    seconds = best_seconds({"ours": lambda: surface.advance(ticks), "numpy": sliced})
    ours, theirs = ticks / seconds["ours"], slow_ticks / seconds["numpy"]
    detail = f"{ours * size**2 / 1e6:.0f} against {theirs * size**2 / 1e6:.0f} Mcell/s"
    return Result(f"surface {size}², 1 thread", "NumPy slices", ours / theirs, "≥ 15", detail)


def surface_memory():
    peaks = []
    # The first run may compile, and is not counted.
    for ticks in (1, 100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            scenario = ["experiment=plume", "grid.nx=512", "grid.nz=512", "output.every=1"]
            peaks.append(peak_megabytes(*scenario, f"{ticks=}", f"hydra.run.dir={folder}"))
    detail = f"{peaks[2]:.0f} against {peaks[1]:.0f} MB"
    yield Result("peak memory, 1000 snapshots", "100", peaks[2] / peaks[1], "≈ 1", detail)


BENCHMARKS = [surface_against_numpy, surface_memory]
