"""What agents pay in each frame to sense a field, and a game to change a parameter."""

import itertools

import numpy as np
from scipy import ndimage

from benchmarks.timing import Result, best_seconds
from wardian.solvers import Grid
from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.pool import Pool, PoolConfig
from wardian.solvers.surface import Surface, SurfaceConfig

AGENTS, ROUNDS = 10_000, 200


def sensing_against_scipy():
    for size in 256, 1024:
        grid, field = Grid(nx=size, nz=size), np.random.default_rng(1).random((size, size))
        yield _sensing(f"surface {size}²", field, Surface(SurfaceConfig(initial=field), grid))
        walls = np.zeros(grid.shape)
        walls[::64] = walls[:, ::64] = 1
        walled = Surface(SurfaceConfig(initial=field, obstacles=walls), grid)
        yield _sensing(f"surface {size}², rooms of 64²", field, walled, walls=walls)
    pool = Pool(PoolConfig(resources={"a": {"initial": field}}, boundary="closed"), grid)
    yield _sensing(f"pool {size}²", pool.read("concentration")[0], pool, "a")
    network = Network(NetworkConfig(species={"a": {"initial": field, "diffusion": 0.1}}), grid)
    yield _sensing(f"network {size}²", field, network, "a")


def _sensing(work, field, solver, *name, walls=None):
    places = np.random.default_rng(2).uniform(0, len(field), (AGENTS, 2))

    def by_scipy(values=field):
        return ndimage.map_coordinates(values, places.T[::-1] - 0.5, float, order=1, mode="nearest")

    clear = slice(None) if walls is None else by_scipy(walls) == 0
    np.testing.assert_allclose(solver.sample(*name, places)[clear], by_scipy()[clear], atol=1e-12)
    contestants = {
        "ours": lambda: (solver.sample(*name, places), solver.gradient(*name, places)),
        "scipy": by_scipy,
    }
    ours, theirs = (1e3 * seconds for seconds in best_seconds(contestants, ROUNDS).values())
    against, detail = "SciPy, the values alone", f"{ours:.3f} against {theirs:.3f} ms"
    return Result(f"sample and gradient, {work}", against, theirs / ours, "0.2 ms", detail)


def setting_against_rebuilding():
    def build(k):
        reactions = {"decay": {"equation": "A ->", "k": "k"}}
        config = NetworkConfig(
            species={"A": {"initial": 1}}, parameters={"k": k}, reactions=reactions
        )
        return Network(config)

    network, values = build(0.01), itertools.cycle([0.01, 0.02, 0.03])
    contestants = {
        "ours": lambda: (network.set_parameter("k", next(values)), network.advance()),
        "anew": lambda: build(next(values)).advance(),
    }
    ours, theirs = (1e6 * seconds for seconds in best_seconds(contestants, ROUNDS).values())
    detail = f"{ours:.0f} against {theirs:.0f} µs"
    return [Result("set_parameter and a tick of a box", "building anew", theirs / ours, "", detail)]


BENCHMARKS = [sensing_against_scipy, setting_against_rebuilding]
