"""Saving, restoring, upgrading and copying a solver."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from shipped import processes_of

from wardian import InputError
from wardian.solvers import Context, Grid
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.contract.exchange import exchanges_of
from wardian.solvers.contract.state import CONFIG, REVISION
from wardian.solvers.pool import Pool, PoolConfig
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.solvers.vessel import Vessel, VesselConfig

GRID = Grid(nx=3, nz=2)
COPIES = [copy.deepcopy, lambda original: pickle.loads(pickle.dumps(original))]


def saved(process):
    return {name: array.copy() for name, array in process.state().items()}


def take_turns(world, ticks):
    for _ in range(ticks):
        for process in world.values():
            process.advance()
    return {name: digest(process.state()) for name, process in world.items()}


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copied_vessel_warms_as_the_closed_form_says(duplicate):
    original = Vessel(VesselConfig(charge={"Ar": 1}, heat=100))
    original.advance(4)
    copied = duplicate(original)
    copied.advance(6)
    assert copied.read("temperature") == pytest.approx(298.15 + 1000 / (1.5 * 8.314462618))
    assert original.tick == 4


@pytest.mark.parametrize("duplicate", COPIES)
@pytest.mark.parametrize("experiment", ["terrarium", "crossfeeding", "patches"])
def test_a_copy_of_linked_solvers_is_a_world_of_its_own(duplicate, experiment):
    world = processes_of(experiment)
    before = take_turns(world, 5)
    copied = duplicate(world)
    ahead = take_turns(copied, 5)
    assert take_turns(world, 0) == before
    assert take_turns(world, 5) == ahead != before
    assert all(e.error < 1e-12 for process in copied.values() for e in exchanges_of(process))


def test_a_copy_of_a_visitor_brings_its_partner_and_one_of_the_partner_its_accounts():
    world = processes_of("chemostat")
    take_turns(world, 5)
    bugs, pool = copy.deepcopy(world["consumers"]), copy.deepcopy(world["pool"])
    assert bugs.partners[0] is not world["pool"]
    assert digest(bugs.partners[0].state()) == digest(pool.state()) == digest(world["pool"].state())


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copy_keeps_what_a_script_has_set(duplicate):
    original = Surface(SurfaceConfig(decay=0), GRID, Context(name="rain"))
    original.set_series("supply", 2)
    original.owner = ["player one"]
    copied = duplicate(original)
    copied.advance(3)
    assert (copied.name, copied.owner) == ("rain", ["player one"])
    assert copied.budgets()["mass"].flows["supplied"] == 36


@pytest.mark.parametrize(
    "config, grid",
    [
        (PoolConfig(resources={"salt": {"initial": 1}}), GRID),
        (PoolConfig(resources={"water": {"initial": 7}}), GRID),
        (PoolConfig(resources={"water": {"initial": 1}}), Grid(nx=3, nz=2, spacing=2)),
    ],
)
def test_the_state_of_another_config_is_refused(config, grid):
    water = Pool(PoolConfig(resources={"water": {"initial": 1}}), GRID)
    before = digest(water.state())
    with pytest.raises(InputError, match="another config"):
        water.restore(Pool(config, grid).state())
    assert digest(water.state()) == before


def test_the_order_of_rows_and_defaults_that_are_spelt_out_make_no_other_config():
    first = Pool(PoolConfig(resources={"a": {}, "b": {"initial": np.ones((2, 3))}}), GRID)
    rows = {"b": {"initial": np.ones((2, 3))}, "a": {"diffusion": 0}}
    second = Pool(PoolConfig(resources=rows, tick_duration=1), GRID)
    first.advance(3)
    second.restore(first.state())
    assert second.tick == 3


def test_a_state_survives_a_trip_through_a_file():
    first, second = (Surface(SurfaceConfig(initial=1), GRID) for _ in range(2))
    first.advance(3)
    np.savez("game.npz", **first.state())
    with np.load(Path("game.npz")) as state:
        second.restore(state)
    assert digest(second.state()) == digest(first.state())


def test_a_state_in_the_layout_of_format_1_is_read_by_its_rows():
    surface = Surface(SurfaceConfig(initial=1, boundary="closed"), GRID)
    state = {"tick": np.array(2), "concentration": np.full((2, 3), 0.5)}
    state |= {"ledger": np.array([[6, 0], [3, 0], [1, 0], [-4, 0.0]]), "substeps": np.array([2])}
    surface.restore(state | {"last_substeps": np.array(1), "last_spreading": np.zeros(2)})
    mass = surface.budgets()["mass"]
    assert (mass.initial, mass.stock, mass.flows) == (
        6,
        3,
        {"deposited": 1, "decayed": -4, "withdrawn": 0, "buried": 0},
    )


class InGrams(Surface):
    revision = Surface.revision + 1

    def upgrade(self, state, revision):
        return {**state, "concentration": state["concentration"] * 1000}


def test_an_earlier_revision_is_upgraded_and_a_later_one_refused():
    old, new = Surface(SurfaceConfig(initial=1), GRID), InGrams(SurfaceConfig(initial=1), GRID)
    new.restore(old.state())
    new.restore(saved(new))
    assert new.read("concentration").max() == 1000
    with pytest.raises(InputError, match=f"has revision {InGrams.revision}, and this solver"):
        old.restore(new.state())


@pytest.mark.parametrize("lacking", [("decayed",), ("tick",), (REVISION, CONFIG)])
def test_an_incomplete_state_changes_nothing(lacking):
    early, late = (Surface(SurfaceConfig(initial=1), GRID) for _ in range(2))
    late.advance(3)
    with pytest.raises(InputError, match="surface state"):
        early.restore({name: a for name, a in late.state().items() if name not in lacking})
    assert (early.tick, early.read("concentration").sum()) == (0, 6)
