import numpy as np
from references.pool import face_conductances, substep

from benchmarks.surface import SIZES, start_field
from benchmarks.timing import Result, best_seconds
from wardian.solvers import Context, Grid
from wardian.solvers.medium import Medium, MediumConfig
from wardian.solvers.pool import Pool, PoolConfig

DIFFUSION = 0.2


def permeability(size):
    return np.random.default_rng(1).random((size, size))


def faces(size):
    return [(DIFFUSION * f).astype(np.float32) for f in face_conductances(permeability(size))]


def build(size, threads):
    grid = Grid(nx=size, nz=size)
    medium = Medium(MediumConfig(permeability=permeability(size)), grid)
    resources = {"a": {"initial": start_field(size), "diffusion": DIFFUSION}}
    context = Context(threads=threads, partners={"medium": medium})
    return Pool(PoolConfig(resources=resources, boundary="periodic"), grid, context)


def pool_against_numpy():
    for size in SIZES:
        yield _against_numpy(size)


def _against_numpy(size):
    pool, field, conductances = build(size, 1), start_field(size).astype(np.float32), faces(size)
    ticks = max(16, 2**25 // size**2)

    def rolled():
        result = field
        for _ in range(ticks):
            result = substep(result, *conductances)
        return result

    pool.advance(ticks)
    np.testing.assert_allclose(pool.read("concentration")[0], rolled(), atol=1e-5, rtol=0)
    seconds = best_seconds({"ours": lambda: pool.advance(ticks), "numpy": rolled})
    ours, theirs = (ticks * size**2 / 1e6 / seconds[name] for name in ("ours", "numpy"))
    detail = f"{ours:.0f} against {theirs:.0f} Mcell/s"
    return Result(f"pool {size}², 1 thread", "NumPy in Float32", ours / theirs, "≥ 4", detail)


BENCHMARKS = [pool_against_numpy]
