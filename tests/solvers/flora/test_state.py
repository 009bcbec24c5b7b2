"""Flora's state holds all that a script did to it."""

import copy
import pickle

import numpy as np
import pytest
from shipped import VALLEY_SPECIES

from wardian import InputError
from wardian.solvers import Context, Grid
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.flora import Flora, FloraConfig
from wardian.solvers.pool import Pool, PoolConfig

GRID = Grid(nx=12, nz=9)


def garden(in_pool=False):
    settings = {"species": VALLEY_SPECIES, "life_cycle": {"year": 20}}
    settings["stands"] = {"first": {"species": "herb", "cell": [3, 3], "mass": 80}}
    if not in_pool:
        return Flora(FloraConfig(**settings), GRID)
    resources = {"water": {"initial": 90}, "nitrogen": {"initial": 30}, "litter": {}}
    pool = Pool(PoolConfig(resources=resources), GRID)
    return Flora(FloraConfig(**settings, soil={}), GRID, Context(partners={"pool": pool}))


def tended(in_pool=False):
    flora = garden(in_pool)
    flora.advance(25)
    flora.plant("élan", "tree", [8, 2], mass=40)
    flora.change_stand("first", catch=0.3, root=4, grammar="fan")
    flora.set_series("daylight", 9.5)
    flora.advance(3)
    assert flora.read("species_count").sum() > 2
    return flora


def digests(flora):
    return [digest(process.state()) for process in (flora, *flora.partners)]


@pytest.mark.parametrize("in_pool", [False, True])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
def test_a_copy_goes_on_alone_to_the_same_bits(duplicate, in_pool):
    original = tended(in_pool)
    twin, before = duplicate(original), digests(original)
    twin.advance(45)
    assert digests(original) == before
    original.advance(45)
    assert digests(twin) == digests(original) != before
    assert twin.labels() == original.labels()
    assert twin.budgets() == original.budgets()


@pytest.mark.parametrize(
    "name, damage",
    [
        ("stand_x", lambda x: x + 12),
        ("stand_z", lambda z: z[::-1]),
        ("stand_root", lambda root: root * np.nan),
        ("stand_species", lambda species: species + 4),
        ("stand_grammar", lambda grammar: grammar - 2),
        ("stand_label", np.zeros_like),
        ("stand_lit", lambda lit: lit[:1]),
        ("stand_names", lambda names: names[:-1]),
        ("water", lambda water: water[1:]),
        ("caught", lambda pair: pair[:1]),
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(name, damage):
    state, flora, untouched = tended().state(), garden(), garden()
    with pytest.raises(InputError, match="state '"):
        flora.restore(state | {name: damage(state[name])})
    flora.advance(25)
    untouched.advance(25)
    assert (digests(flora), flora.labels()) == (digests(untouched), untouched.labels())
