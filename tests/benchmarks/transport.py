"""The transport engine, beside Devito and beside the closed box."""

import functools
import math

import numpy as np

from benchmarks import peers, surface
from benchmarks.timing import best_seconds
from wardian.solvers.transport import Engine, Faces, Walls, mean_faces

DIFFUSION = Faces(surface.DIFFUSION, surface.DIFFUSION)
OPEN = Walls(*4 * ["open"])


def _eddies(size):
    z, x = np.indices((size, size)) * 6 / size
    return mean_faces(0.2 * np.sin(z + x), 0.2 * np.cos(z - x), OPEN)


def _build(size, threads, wind, scheme="upwind", walls=OPEN, free=None):
    engine = Engine(surface.start_field(size), free, walls, scheme, 1.0, threads)
    assert engine.prepare(wind, DIFFUSION, surface.DECAY, 1.0) == 1
    return engine


def _devito_eddies(size, threads, wind):
    """The same fluxes, from two arrays of face velocities. It keeps no account of the flows."""
    dv = peers._devito()
    grid = dv.Grid(shape=(size, size), dtype=np.float64)
    (z, x), t = grid.dimensions, grid.stepping_dim
    c = dv.TimeFunction(name="c", grid=grid, space_order=1)
    u, w = (dv.Function(name=name, grid=grid, space_order=1) for name in "uw")
    u.data[:], w.data[:] = wind.x[:, :-1], wind.z[:-1]

    def flux(velocity, before, after):
        # Compilers vectorise this form, and not one with a maximum in it.
        mixing = surface.DIFFUSION + abs(velocity) / 2
        return mixing * (before - after) + velocity / 2 * (before + after)

    gain = flux(u, c[t, z, x - 1], c) - flux(u[z, x + 1], c, c[t, z, x + 1])
    gain += flux(w, c[t, z - 1, x], c) - flux(w[z + 1, x], c, c[t, z + 1, x])
    step = dv.Eq(c.forward, math.exp(-surface.DECAY) * (c + gain))
    run = peers._tuned(dv.Operator(step, opt=("advanced", {"blockinner": True})), threads, size)
    c.data[0] = surface.start_field(size)
    return run, c


def varying_wind_against_devito():
    for size in surface.SIZES:
        for threads in peers.THREADS:
            yield _against_devito(size, threads)


def _against_devito(size, threads):
    wind, ticks = _eddies(size), max(24, 2**27 // size**2)
    (devito, theirs), ours = _devito_eddies(size, threads, wind), _build(size, threads, wind)
    devito(10)
    ours.run(10)
    np.testing.assert_allclose(peers._inner(ours.field), peers._inner(theirs.data[0]), atol=1e-12)
    seconds = best_seconds({"ours": lambda: ours.run(ticks), "theirs": lambda: devito(ticks)}, 3)
    work = f"varying wind {size}², {threads} thread" + "s" * (threads > 1)
    return peers._rates(work, "Devito", seconds, ticks * size**2, "≥ 1")


def engine_against_the_closed_box(size=1024, ticks=96):
    uniform, eddies = Faces(*surface.WIND.values()), _eddies(size)
    z, x = np.indices((size, size))
    free = (z % 256 > 40) | (x % 256 > 40)
    cases = {
        "open": (_build(size, 1, uniform), "≥ 0.67"),
        "periodic": (_build(size, 1, uniform, walls=Walls(*4 * ["periodic"])), "≥ 0.67"),
        "16 obstacles": (_build(size, 1, uniform, free=free), "≥ 0.67"),
        "varying wind": (_build(size, 1, eddies), ""),
    }

    def anew(engine):
        for _ in range(ticks):
            engine.prepare(eddies, DIFFUSION, surface.DECAY, 1.0)
            engine.run(1)

    runs = {name: functools.partial(engine.run, ticks) for name, (engine, _) in cases.items()}
    for scheme in ("upwind", "limited"):
        engine = _build(size, 1, eddies, scheme)
        runs[f"{scheme}, a new wind every substep"] = functools.partial(anew, engine)
    box = functools.partial(surface.build(size, 1).advance, ticks)
    seconds = best_seconds({"box": box, **runs}, rounds=3)
    for name in runs:
        pair, target = (
            {"ours": seconds[name], "theirs": seconds["box"]},
            cases.get(name, (0, ""))[1],
        )
        yield peers._rates(f"{name}, {size}²", "the closed box", pair, ticks * size**2, target)


BENCHMARKS = [varying_wind_against_devito, engine_against_the_closed_box]
