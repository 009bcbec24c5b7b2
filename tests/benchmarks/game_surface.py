"""Changing a surface's obstacles between frames, against building it anew."""

import functools
import itertools
import time

import numpy as np

from benchmarks.timing import Result, best_seconds
from wardian.solvers import Context, Grid
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.diversion import diverted
from wardian.solvers.transport.faces import Faces

SIZE = 1024
START = np.random.default_rng(0).random((SIZE, SIZE))
EVEN = {"wind": {"x": 0.004, "around_obstacles": False}}


def _build(start=START, **config):
    config = SurfaceConfig(
        initial=start,
        diffusion=0.1,
        decay=0.01,
        **{"scheme": "upwind", "boundary": "closed"} | config,
    )
    return Surface(config, Grid(nx=SIZE, nz=SIZE), Context(threads=1))


def _moving_wall(dtype=bool):
    """800 cells from south to north, the worse way for a field kept by rows."""
    frames = np.zeros((2, SIZE, SIZE), dtype)
    frames[0, 100:900, 500:504] = frames[1, 100:900, 504:508] = 1
    return frames


def _compare(name, frames, config):
    turns, surface = itertools.cycle(frames), _build(obstacles=frames[1], **config)
    surface.advance()
    surface.set_obstacles(frames[0])
    built = _build(surface.read("concentration"), obstacles=frames[0], **config)
    surface.advance(), built.advance()
    np.testing.assert_array_equal(surface.read("concentration"), built.read("concentration"))

    def rebuild():
        return _build(surface.read("concentration"), obstacles=next(turns), **config)

    def frames_with(change):
        for _ in range(16):
            change()
            surface.advance()

    def change():
        surface.set_obstacles(next(turns))

    alone = best_seconds({"change": lambda: (change(), change())}, 20)["change"] / 2
    seconds = best_seconds(
        {
            "rebuild": rebuild,
            "rebuild, tick": lambda: rebuild().advance(),
            "change, tick": lambda: frames_with(change),
            "tick": lambda: frames_with(lambda: None),
        }
    )
    old, new, tick = seconds["rebuild, tick"], seconds["change, tick"] / 16, seconds["tick"] / 16
    detail = f"{1e3 * alone:.2g} against {1e3 * seconds['rebuild']:.0f} ms"
    yield Result(f"obstacles, {name}", "a rebuild", seconds["rebuild"] / alone, "1 ms", detail)
    detail = f"{1e3 * new:.3g} against {1e3 * old:.0f} ms; a tick alone {1e3 * tick:.2g} ms"
    yield Result("the same and a tick", "a rebuild and a tick", old / new, "", detail)


def changing_obstacles():
    noise = np.random.default_rng(1).random((2, SIZE, SIZE)) < 0.1
    yield from _compare("a wall moves", _moving_wall(), EVEN)
    yield from _compare("given in Float64", _moving_wall(float), EVEN)
    uneven = {"wind": EVEN["wind"] | {"x": 0.004 * START}}
    yield from _compare("a wind by cell", _moving_wall(), uneven)
    limited = uneven | {"scheme": "limited"}
    yield from _compare("a wind by cell, `limited`", _moving_wall(), limited)
    area = {"sources": {"a": {"mask": START, "rate": 0.1}}}
    yield from _compare("an area source", _moving_wall(), EVEN | area)
    yield from _compare("a new random map", noise, EVEN)


def first_obstacles():
    walls, change, rebuild = _moving_wall()[0], [], []
    for _ in range(5):
        surface = _build(**EVEN)
        surface.advance()
        start = time.perf_counter()
        surface.set_obstacles(walls)
        surface.advance()
        change.append(time.perf_counter() - start)
        _build(obstacles=walls, **EVEN).advance()
        rebuild.append(time.perf_counter() - start - change[-1])
    new, old = min(change), min(rebuild)
    detail = f"{1e3 * new:.0f} against {1e3 * old:.0f} ms"
    yield Result("the first obstacles and a tick", "a rebuild and a tick", old / new, "", detail)


def diverted_wind():
    for size in 128, SIZE:
        free, corners = np.ones((size, size), bool), (size * size // 400, 2)
        for z, x in np.random.default_rng(2).integers(0, size, corners):
            free[z : z + 12, x : x + 9] = False
        config = SurfaceConfig(initial=1, wind={"x": 0.004}, obstacles=~free)
        surface = Surface(config, Grid(nx=size, nz=size), Context(threads=1))
        solve = functools.partial(diverted, Faces(1.0, 0.0), free, Walls(*4 * ["outflow"]))
        seconds = best_seconds({"solve": solve, "tick": surface.advance}, 3)
        detail = f"{1e3 * seconds['solve']:.0f} ms; a substep {1e3 * seconds['tick']:.2g} ms"
        ratio = seconds["tick"] / seconds["solve"]
        yield Result(f"a wind through a town, {size}²", "a substep", ratio, "", detail)


BENCHMARKS = [changing_obstacles, first_obstacles, diverted_wind]
