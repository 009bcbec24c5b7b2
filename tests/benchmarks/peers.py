"""Devito and py-pde on the same work. They come with the dependency group `peers`."""

import functools
import math
import os
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

from benchmarks import pool, surface
from benchmarks.timing import Result, best_seconds
from wardian.pipeline.cli.launch import prepare
from wardian.pipeline.scenario.compose.composer import Composer

THREADS = (1, 2)
SURFACE_TARGETS = {256: "≥ 1", 1024: "≥ 1.5", 4096: "≥ 2.5"}


def _devito():
    os.environ.update(DEVITO_LANGUAGE="openmp", DEVITO_LOGGING="ERROR", OMP_PROC_BIND="false")
    import devito

    return devito


def _tuned(operator, threads, size):
    """The operator with its fastest block shape."""
    blocks = [p.name for p in operator.parameters if p.name.endswith("blk0_size")]
    shapes = [
        (rows, columns) for rows in (8, 32, 128) for columns in (256, 1024, 4096) if columns <= size
    ]
    runs = [
        functools.partial(
            operator.apply, time_m=0, nthreads=threads, **dict(zip(blocks, shape, strict=False))
        )
        for shape in shapes
    ]
    ticks = max(4, 2**25 // size**2)
    seconds = best_seconds(
        {run: functools.partial(run, time_M=ticks - 1) for run in runs}, rounds=2
    )
    best = min(seconds, key=seconds.get)
    return lambda count: best(time_M=count - 1)


def _devito_surface(size, threads):
    """The five weights, with no work at the walls, which favours Devito."""
    dv = _devito()
    grid = dv.Grid(shape=(size, size), dtype=np.float64)
    (z, x), t, u = (
        grid.dimensions,
        grid.stepping_dim,
        dv.TimeFunction(name="u", grid=grid, space_order=1),
    )
    a, f, vx, vz = (
        surface.DIFFUSION,
        math.exp(-surface.DECAY),
        surface.WIND["x"],
        -surface.WIND["z"],
    )
    new = f * (1 - 4 * a - vx - vz) * u + f * (a + vx) * u[t, z, x - 1] + f * a * u[t, z, x + 1]
    new += f * a * u[t, z - 1, x] + f * (a + vz) * u[t, z + 1, x]
    run = _tuned(
        dv.Operator(dv.Eq(u.forward, new), opt=("advanced", {"blockinner": True})), threads, size
    )
    u.data[0] = surface.start_field(size)
    return run, u


def _inner(field, margin=12):
    return np.asarray(field)[margin:-margin, margin:-margin]


def surface_against_devito():
    for size in surface.SIZES:
        for threads in THREADS:
            yield _surface_case(size, threads)
        yield _copy_bound(size)


def _surface_case(size, threads):
    """Ours is the command line's whole run, with its audit and its file, once it has started."""
    (devito, u), ticks = _devito_surface(size, threads), max(512, 2**31 // size**2)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "start.npy"), surface.start_field(size))
        scenario = {
            "grid": {"nx": size, "nz": size},
            "stepping": "fixed",
            "processes": ["surface"],
            "surface": surface.BOX,
            "threads": threads,
            "output": {"every": ticks, "compression": 0},
        }

        def ours(*words):
            path = Path(folder, "result.nc")
            path.unlink(missing_ok=True)
            run = prepare(Composer(scenario), words)
            assert run.execute(path).status == "complete"
            return path

        devito(10)
        found = xr.load_dataset(ours("ticks=10", f"surface.initial.file='{folder}/start.npy'"))
        np.testing.assert_allclose(
            _inner(found.surface_concentration[-1]), _inner(u.data[0]), atol=1e-12
        )

        def theirs():
            u.data[0] = 1
            devito(ticks)

        words = f"{ticks=}", "surface.initial=1", "output.variables=[]"
        seconds = best_seconds({"ours": lambda: ours(*words), "theirs": theirs}, rounds=2)
    return _rates(
        f"surface {size}², {threads} thread" + "s" * (threads > 1),
        "Devito",
        seconds,
        ticks * size**2,
        SURFACE_TARGETS[size],
    )


def _copy_bound(size):
    source, target, count = np.ones((size, size)), np.zeros((size, size)), max(4, 2**27 // size**2)
    ours, ticks = surface.build(size, 1), max(32, count)
    seconds = best_seconds(
        {
            "ours": lambda: ours.advance(ticks),
            "theirs": lambda: [np.copyto(target, source) for _ in range(ticks)],
        },
        rounds=3,
    )
    return _rates(
        f"surface kernel {size}², 1 thread",
        "copying the field once a tick",
        seconds,
        ticks * size**2,
        "",
    )


def _rates(work, against, seconds, cells, target):
    ours, theirs = (cells / 1e6 / seconds[name] for name in ("ours", "theirs"))
    return Result(work, against, ours / theirs, target, f"{ours:.0f} against {theirs:.0f} Mcell/s")


def surface_against_py_pde():
    for size in surface.SIZES:
        yield _py_pde_case(size)


def _py_pde_case(size):
    """The same Euler step, with its stepper compiled beforehand."""
    import pde

    a, f = surface.DIFFUSION, math.exp(-surface.DECAY)
    drift = f"{surface.WIND['x']} * d_dy_backward(c) + {surface.WIND['z']} * d_dx_forward(c)"
    equation = pde.PDE({"c": f"{f} * ({a} * laplace(c) - ({drift})) - {1 - f} * c"})
    state = pde.ScalarField(pde.UnitGrid([size, size]), surface.start_field(size))
    stepper = pde.solvers.EulerSolver(equation, backend="numba", adaptive=False).make_stepper(
        state, dt=1.0
    )
    ours, ticks, our_ticks = (
        surface.build(size, None),
        max(2, 2**24 // size**2),
        max(32, 2**28 // size**2),
    )
    stepper(state, 0.0, 2.0)
    ours.advance(2)
    np.testing.assert_allclose(_inner(ours.read("concentration")), _inner(state.data), atol=1e-12)
    seconds = best_seconds(
        {
            "ours": lambda: ours.advance(our_ticks),
            "theirs": lambda: stepper(state, 0.0, float(ticks)),
        },
        rounds=2,
    )
    seconds["ours"] *= ticks / our_ticks
    return _rates(
        f"surface kernel {size}², own threads",
        "py-pde, own threads",
        seconds,
        ticks * size**2,
        "≥ 8",
    )


def pool_against_devito():
    for size in (1024, 4096):
        for threads in THREADS:
            yield _pool_case(size, threads)


def _pool_case(size, threads):
    """Devito has the same faces, but carries no remainder and does not wrap round."""
    dv = _devito()
    grid = dv.Grid(shape=(size, size), dtype=np.float32)
    (z, x), t, u = (
        grid.dimensions,
        grid.stepping_dim,
        dv.TimeFunction(name="u", grid=grid, space_order=1),
    )
    east, north = (dv.Function(name=name, grid=grid, space_order=1) for name in ("east", "north"))
    east.data[:], north.data[:] = pool.faces(size)
    new = u + east * (u[t, z, x + 1] - u) + east[z, x - 1] * (u[t, z, x - 1] - u)
    new += north * (u[t, z + 1, x] - u) + north[z - 1, x] * (u[t, z - 1, x] - u)
    devito = _tuned(
        dv.Operator(dv.Eq(u.forward, new), opt=("advanced", {"blockinner": True})), threads, size
    )
    u.data[0], ours = surface.start_field(size), pool.build(size, threads)
    devito(10)
    ours.advance(10)
    np.testing.assert_allclose(_inner(ours.read("concentration")[0]), _inner(u.data[0]), atol=1e-5)
    ticks = max(32, 2**27 // size**2)
    seconds = best_seconds(
        {"ours": lambda: ours.advance(ticks), "theirs": lambda: devito(ticks)},
        rounds=12 if size == 1024 else 3,
    )
    return _rates(
        f"pool {size}², {threads} thread" + "s" * (threads > 1),
        "Devito in Float32",
        seconds,
        ticks * size**2,
        "≥ 1.5" if (size, threads) == (1024, 2) else "≥ 0.8",
    )


BENCHMARKS = [surface_against_devito, surface_against_py_pde, pool_against_devito]
