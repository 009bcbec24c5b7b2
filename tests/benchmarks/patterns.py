"""Gray–Scott with the network's `euler`, beside Devito and py-pde."""

import numpy as np

from benchmarks import peers
from benchmarks.timing import best_seconds
from wardian.solvers import Context, Grid
from wardian.solvers.network import Network, NetworkConfig

SIZES = 256, 1024
DU, DV, FEED, KILL = 0.16, 0.08, 0.035, 0.065


def build(size, threads):
    """A square seed in an empty field."""
    square = {"kind": "box", "low": [size / 2 - 10] * 2, "high": [size / 2 + 10] * 2}
    u = {"background": 1, "shapes": {"seed": square | {"value": -0.5}}}
    v = {"shapes": {"seed": square | {"value": 0.25}}}
    config = NetworkConfig(
        integrator="euler",
        boundary="periodic",
        scheme="upwind",
        species={"u": {"initial": u, "diffusion": DU}, "v": {"initial": v, "diffusion": DV}},
        parameters={"feed": FEED, "kill": KILL},
        reactions={
            "feeding": {"equation": "-> u", "rate": "feed * (1 - u)"},
            "growth": {"equation": "u + 2 v -> 3 v", "k": 1},
            "removal": {"equation": "v ->", "k": "feed + kill"},
        },
    )
    return Network(config, Grid(nx=size, nz=size), Context(threads=threads))


def _devito(start, threads):
    """It does no work at the walls, sums no extents and checks nothing, which favours it."""
    dv, size = peers._devito(), start.shape[1]
    grid = dv.Grid(shape=(size, size), extent=(size - 1, size - 1), dtype=np.float64)
    u, v = (dv.TimeFunction(name=name, grid=grid, space_order=2) for name in "uv")
    steps = [
        dv.Eq(u.forward, u + DU * u.laplace - u * v * v + FEED * (1 - u)),
        dv.Eq(v.forward, v + DV * v.laplace + u * v * v - (FEED + KILL) * v),
    ]
    operator = dv.Operator(steps, subs=grid.spacing_map, opt=("advanced", {"blockinner": True}))
    run = peers._tuned(operator, threads, size)
    u.data_with_halo[:], v.data_with_halo[:] = 1, 0
    u.data[0], v.data[0] = start
    return run, v


def gray_scott_against_devito():
    for size in SIZES:
        for threads in peers.THREADS:
            yield _devito_case(size, threads)


def _devito_case(size, threads):
    ours, ticks = build(size, threads), 2**27 // size**2
    devito, v = _devito(ours.read("concentration"), threads)
    devito(100)
    ours.advance(100)
    np.testing.assert_allclose(ours.read("concentration")[1], v.data[0], rtol=0, atol=1e-10)
    seconds = best_seconds(
        {"ours": lambda: ours.advance(ticks), "theirs": lambda: devito(ticks)}, 3
    )
    work = f"Gray–Scott {size}², {threads} thread" + "s" * (threads > 1)
    return peers._rates(work, "Devito", seconds, ticks * size**2, "≥ 1.2")


def gray_scott_against_py_pde():
    for size in SIZES:
        yield _py_pde_case(size)


def _py_pde_case(size):
    """The same Euler step, with its stepper compiled beforehand."""
    import pde

    ours, ticks = build(size, None), 2**26 // size**2
    grid = pde.UnitGrid([size, size], periodic=True)
    state = pde.FieldCollection([pde.ScalarField(grid, c) for c in ours.read("concentration")])
    changes = {
        "u": f"{DU} * laplace(u) - u * v**2 + {FEED} * (1 - u)",
        "v": f"{DV} * laplace(v) + u * v**2 - {FEED + KILL} * v",
    }
    solver = pde.solvers.EulerSolver(pde.PDE(changes), backend="numba", adaptive=False)
    stepper = solver.make_stepper(state, dt=1.0)
    stepper(state, 0.0, 20.0)
    ours.advance(20)
    np.testing.assert_allclose(ours.read("concentration"), state.data, rtol=0, atol=1e-10)
    runs = {
        "ours": lambda: ours.advance(ticks),
        "theirs": lambda: stepper(state, 0.0, float(ticks)),
    }
    work = f"Gray–Scott {size}², own threads"
    return peers._rates(work, "py-pde, own threads", best_seconds(runs, 2), ticks * size**2, "")


BENCHMARKS = [gray_scott_against_devito, gray_scott_against_py_pde]
