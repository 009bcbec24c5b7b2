"""A surface with the limited scheme, beside the closed box and Devito on the same limiter."""

import functools
import math

import numpy as np

from benchmarks import peers, surface
from benchmarks.timing import best_seconds
from wardian.solvers import Context, Grid
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.faces import mean_faces


def _eddies(size):
    z, x = np.indices((size, size)) * 6 / size
    return {"x": 0.2 * np.sin(z + x), "z": 0.2 * np.cos(z - x)}


def _build(size, threads, wind, is_adaptive):
    config = SurfaceConfig(
        boundary="closed",
        diffusion=surface.DIFFUSION,
        decay=surface.DECAY,
        wind=wind,
        initial=surface.start_field(size),
    )
    return Surface(
        config, Grid(nx=size, nz=size), Context(threads=threads, is_adaptive=is_adaptive)
    )


def _traced(wind):
    """Each cell's western and southern drift, with the scheme's correction for a turning wind."""
    u, w = mean_faces(wind["x"], wind["z"], Walls())
    u, w = u[:, :-1], w[:-1]

    def at(values, north, east):
        return np.roll(values, (-north, -east), (0, 1))

    w_at_u = (w + at(w, 1, 0) + at(w, 0, -1) + at(w, 1, -1)) / 4
    u_at_w = (u + at(u, 0, 1) + at(u, -1, 0) + at(u, -1, 1)) / 4
    return (
        u - (u * np.gradient(u, axis=1) - w_at_u * np.gradient(u, axis=0)) / 2,
        w - (u_at_w * np.gradient(w, axis=1) + w * np.gradient(w, axis=0)) / 2,
    )


def _half_slope(low, donor, high):
    """With `Min` and `Max`, Devito calls C's `fmin` and `fmax`, which it lets GCC vectorise."""
    dv = peers._devito()
    rise, jump = donor - low, high - donor
    least, most = dv.Min(dv.Max(rise, jump), 0), dv.Max(dv.Min(rise, jump), 0)
    return dv.Min(dv.Max(0.25 * (high - low), least), most)


def _flux(cells, axis, drift):
    """Through each cell's first face on the axis. A uniform wind's sign is known beforehand."""
    far_before, before, after, far_after = (cells.subs(axis, axis + n) for n in range(-2, 2))
    if isinstance(drift, float):
        upwind = (far_before, before, after) if drift > 0 else (before, after, far_after)
        return drift * upwind[1] + abs(drift) * (1 - abs(drift)) * _half_slope(*upwind)
    dv = peers._devito()
    forward, backward = dv.Max(drift, 0), dv.Min(drift, 0)
    flux = forward * (before + (1 - drift) * _half_slope(far_before, before, after))
    return flux + backward * (after - (1 + drift) * _half_slope(before, after, far_after))


def _devito_limited(size, wind, is_adaptive):
    """It does no work at the walls and keeps no account of the flows, which favours it.

    Keeping the fluxes or the slopes in arrays, or blocks of less than whole rows, is no faster.
    """
    dv = peers._devito()
    grid = dv.Grid(shape=(size, size), dtype=np.float64)
    (z, x), c = grid.dimensions, dv.TimeFunction(name="c", grid=grid, space_order=2)
    steps = []

    def stage(name, values):
        kept = dv.Function(name=name, grid=grid, space_order=2)
        if isinstance(values, np.ndarray):
            kept.data[:] = values
        else:
            steps.append(dv.Eq(kept, values, implicit_dims=grid.time_dim))
        return kept.indexify()

    def spread(values):
        around = sum(values.subs(axis, axis + side) for axis in (z, x) for side in (-1, 1))
        return surface.DIFFUSION / (2 if is_adaptive else 1) * (around - 4 * values)

    def diffused(name, values):
        return values + spread(stage(name, values + 0.5 * spread(values)))

    cells = c.indexify()
    if is_adaptive:
        cells = stage("diffused", diffused("first_midpoint", cells))
    drifts = map(stage, "uw", _traced(wind)) if np.ndim(wind["x"]) else wind.values()
    for axis, drift in zip((x, z), drifts, strict=True):
        flux = _flux(cells, axis, drift)
        cells = stage(f"carried_{axis}", cells + flux - flux.subs(axis, axis + 1))
    steps.append(dv.Eq(c.forward, math.exp(-surface.DECAY) * diffused("midpoint", cells)))
    # Arrays of the terms that never change pay only while they fit in the cache.
    options = {"cire-mingain": 10**6} if size > 256 else {}
    operator = dv.Operator(steps, opt=("advanced", options))
    blocks = {p.name: 32 for p in operator.parameters if p.name.endswith("blk0_size")}
    c.data[0] = surface.start_field(size)
    return lambda threads, ticks: operator.apply(time_M=ticks - 1, nthreads=threads, **blocks), c


def limited_against_the_box_and_devito():
    for size in surface.SIZES:
        boxes = {threads: surface.build(size, threads) for threads in peers.THREADS}
        for stepping in "adaptive", "fixed":
            yield from _cases(size, stepping, "uniform", surface.WIND, boxes)
            yield from _cases(size, stepping, "varying", _eddies(size), boxes)


def _cases(size, stepping, name, wind, boxes):
    devito, c = _devito_limited(size, wind, stepping == "adaptive")
    devito(1, 2)
    expected = peers._inner(c.data[0]).copy()
    ticks = max(12, 2**24 // size**2)
    counts = {"ours": ticks, "box": 4 * ticks, "Devito": max(2, 2**23 // size**2)}
    for threads, box in boxes.items():
        ours = _build(size, threads, wind, stepping == "adaptive")
        ours.advance(2)
        np.testing.assert_allclose(peers._inner(ours.read("concentration")), expected, 0, 1e-12)
        runs = {"ours": ours.advance, "box": box.advance}
        runs["Devito"] = functools.partial(devito, threads)
        seconds = best_seconds(
            {key: functools.partial(run, counts[key]) for key, run in runs.items()},
            rounds=2 if size > 1024 else 6,
        )
        work = f"limited, {stepping}, {name} wind {size}², {threads} thread" + "s" * (threads > 1)
        for key, against, target in ("box", "the closed box", "≥ 0.2"), ("Devito", "Devito", "≥ 1"):
            pair = {"ours": seconds["ours"] / ticks, "theirs": seconds[key] / counts[key]}
            yield peers._rates(work, against, pair, size**2, target)


BENCHMARKS = [limited_against_the_box_and_devito]
