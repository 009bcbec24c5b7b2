import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from vessels import WATER, advanced, events, reaction, vessel

import wardian
from wardian import InputError
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.vessel import Vessel


def thawing():
    return vessel(
        charge={"H2": 0.2, "O2": 0.15, "H2O_s": 1},
        reactions={"burn": reaction("2 H2 + O2 => 2 H2O", 2e-3, 0, 3e3)},
        transitions=WATER,
        temperature=260,
        volume=0.01,
        heat=20,
        tick_seconds=0.5,
        integrator="implicit",
    )


def test_the_state_holds_each_quantity_under_its_name():
    process = advanced(thawing(), 5)
    state = process.state()
    assert state["heat"].sum() == pytest.approx(100, rel=1e-14)
    assert state["energy"].sum() == pytest.approx(process.budgets()["energy"].stock, rel=1e-11)
    assert state["temperature"] == process.read("temperature")
    assert (state["implicit_ticks"], state["running"].tolist()) == (5, [1])
    assert state["event_tick"].tolist() == [tick for tick, _, _ in events(process)] != []


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))])
def test_a_copy_goes_on_to_the_same_bits_by_itself(duplicate):
    original = advanced(thawing(), 3)
    twin = advanced(duplicate(original), 10)
    assert original.read("implicit_ticks") == 3
    assert digest(twin.state()) == digest(advanced(original, 10).state())
    assert events(twin) == events(original)


@pytest.mark.parametrize("name", ["amounts", "event_kind"])
def test_a_refused_state_changes_nothing(name):
    process = advanced(thawing(), 5)
    before, faulty = digest(process.state()), thawing().state()
    faulty[name] = np.zeros(7, np.int64)
    with pytest.raises(InputError):
        process.restore(faulty)
    assert digest(process.state()) == before


def test_the_audit_sees_a_change_of_state_within_a_tick():
    process = advanced(thawing())
    process.arrays()["temperature"][...] += 1
    assert process.budgets()["energy"].error > 1e-6


def test_vessels_that_revision_2_saved_on_the_way_to_ignition_go_on_as_new_ones():
    """Two had a step in progress, and the rack's members without a solid were saved as vessels."""
    saved = wardian.load(Path(__file__).parent / "revision_2.wardian")
    rack = saved.pop("rack").copy()
    assert not rack.advance(8) and not any(each.advance(8) for each in saved.values())
    for old in [*saved.values(), *rack]:
        new = advanced(Vessel(old.config), 12)
        assert all(budget.error < 1e-11 for budget in old.budgets().values())
        for name in "moles", "temperature", "volume", "reaction_heat", "ignition_delay":
            assert old.read(name) == pytest.approx(new.read(name), rel=1e-4), name
