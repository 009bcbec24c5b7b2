"""Whatever a player has done, a copy and a loaded game go on as the solver itself does."""

from copy import deepcopy

import numpy as np
import pytest
from shipped import VALLEY_SPECIES

import wardian
from wardian import InputError
from wardian.solvers import Context, Grid
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.flora import Flora, FloraConfig
from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.pool import Pool, PoolConfig
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.solvers.vessel import Rack, Vessel, VesselConfig

GRID = Grid(nx=6, nz=4)
SPECIES = min(VALLEY_SPECIES)
BURN = {"burn": {"equation": "2 H2 + O2 => 2 H2O", "rate": {"A": 2e-4}, "basis": "concentration"}}
AIR = {"charge": {"N2": 0.03, "O2": 0.01}, "reactions": BURN, "integrator": "auto"}
DRUG = {
    "species": {"drug": {"initial": 100}},
    "parameters": {"half_life": 10},
    "reactions": {"removal": {"equation": "drug ->", "k": "0.693 / half_life"}},
}


def stand(dice):
    return str(dice.choice(["a", "bb", "ccc"]))


def cell(dice):
    return dice.integers(0, 4, 2).tolist()


def gas(dice):
    return str(dice.choice(["H2", "O2", "CO2", "H2O"]))


def places(dice):
    return dice.uniform(0, 4, (5, 2))


def vessels(**more):
    return [Vessel(VesselConfig(**AIR | more)) for _ in range(2)]


def racked(**more):
    rack = Rack(VesselConfig(**AIR | more), 4, charge={"H2": [0, 0.001, 0.002, 0.003]})
    return [rack, Vessel(VesselConfig(**AIR | more))]


def rooted():
    resources = {name: {"initial": 5} for name in ("water", "nutrient", "litter")}
    pool = Pool(PoolConfig(resources=resources), GRID)
    config = FloraConfig(species=VALLEY_SPECIES, soil={"water": "water", "nutrient": "nutrient"})
    return [Flora(config, GRID, Context(partners={"pool": pool})), pool]


ON_VESSELS = [
    lambda v, d: v[0].add(gas(d), 0.002 * d.random(), temperature=350),
    lambda v, d: v[0].remove(gas(d), 1e-4 * d.random()),
    lambda v, d: v[0].pour(v[1], d.choice([0.3, 1])),
    lambda v, d: v[1].pour(v[0], 0.5),
    lambda v, d: v[0].set_series("heat", 0.1 * d.random()),
]
ON_RACK = [
    lambda r, d: r[0][1].add(gas(d), 0.002 * d.random()),
    lambda r, d: r[0][2].pour(r[1], 0.5),
    lambda r, d: r[0].set_series("heat", 0.1 * d.random(4)),
]
ON_FLORA = [
    lambda f, d: f[0].plant(stand(d), SPECIES, cell(d)),
    lambda f, d: f[0].plant_many([stand(d), f"{d.random()}"], SPECIES, [cell(d), cell(d)]),
    lambda f, d: f[0].change_stand(stand(d), catch=d.random()),
    lambda f, d: f[0].harvest(stand(d), d.random()),
    lambda f, d: f[0].remove(stand(d)),
]
ON_SURFACE = [
    lambda s, d: s[0].deposit(places(d)),
    lambda s, d: s[0].withdraw(places(d), 0.1),
    lambda s, d: s[0].set_obstacles(d.random(GRID.shape) < d.choice([0, 0.3])),
    lambda s, d: s[0].set_series("wind.x", 0.02 * d.random()),
    lambda s, d: s[0].gradient(places(d)),
]
ON_NETWORK = [
    lambda n, d: n[0].set_parameter("half_life", d.uniform(1, 9)),
    lambda n, d: n[0].set_series("parameters.half_life", d.uniform(1, 9)),
]
GAMES = {
    "vessels": (vessels, ON_VESSELS),
    "isobaric": (lambda: vessels(hold="pressure", integrator="implicit"), ON_VESSELS),
    "rack": (racked, ON_RACK),
    "flora": (lambda: [Flora(FloraConfig(species=VALLEY_SPECIES), GRID)], ON_FLORA),
    "rooted": (rooted, ON_FLORA),
    "surface": (
        lambda: [
            Surface(SurfaceConfig(initial=1, humidity=50, scheme="upwind", boundary="closed"), GRID)
        ],
        ON_SURFACE,
    ),
    "box": (lambda: [Network(NetworkConfig(**DRUG))], ON_NETWORK),
    "cells": (lambda: [Network(NetworkConfig(**DRUG), GRID)], ON_NETWORK),
}


def moved(solvers, calls, seed):
    """What one random call or tick gives."""
    dice = np.random.default_rng(seed)
    try:
        if dice.random() < 0.3:
            given = [solver.advance() for solver in solvers]
        else:
            given = calls[dice.integers(len(calls))](solvers, dice)
    except InputError as error:
        given = str(error)
    return repr(given)


def seen(solver):
    if isinstance(solver, Rack):
        outputs = {name: solver.read(name) for name in ("moles", "temperature", "extent", "time")}
        return digest(outputs), repr(solver.budgets())
    outputs = {name: solver.read(name) for name in solver.variables()}
    outputs = {name: a.astype(str) if a.dtype == object else a for name, a in outputs.items()}
    return digest(solver.state()), digest(outputs), repr(solver.budgets()), repr(solver.labels())


@pytest.mark.filterwarnings("ignore::wardian.WardianWarning")
@pytest.mark.parametrize("game", GAMES)
def test_random_calls_survive_copies_and_saves(game):
    build, calls = GAMES[game]
    solvers, copies, loaded = build(), build(), build()
    for seed in range(16):
        assert len({moved(each, calls, seed) for each in (solvers, copies, loaded)}) == 1
        if seed % 3 == 0:
            wardian.save("slot", loaded)
            copies, loaded = deepcopy(copies), wardian.load("slot")
            assert list(map(seen, copies)) == list(map(seen, loaded)) == list(map(seen, solvers))
