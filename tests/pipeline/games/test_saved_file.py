"""A loaded game goes on as the one that was saved does."""

import json
import os
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from shipped import ONE_OF_EACH_KIND, VALLEY_SPECIES, processes_of

import wardian
from wardian import InputError
from wardian.solvers import Context, Grid
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.consumers import Consumers, ConsumersConfig
from wardian.solvers.flora import Flora, FloraConfig
from wardian.solvers.medium import Medium, MediumConfig
from wardian.solvers.pool import Pool, PoolConfig
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.solvers.vessel import Rack, Vessel, VesselConfig

GRID = Grid(nx=6, nz=4)
RAMP = np.arange(24.0).reshape(GRID.shape) / 24
SLOT = Path("slot.wardian")


def play(solvers, ticks):
    for _ in range(ticks):
        for solver in solvers.values():
            assert solver.advance() is None
    return {name: digest(solver.state()) for name, solver in solvers.items()}


def reloaded(game):
    wardian.save(SLOT, game)
    return wardian.load(SLOT)


def played_world():
    medium = Medium(MediumConfig(), GRID)
    config = PoolConfig(medium="medium", resources={"food": {"initial": RAMP, "diffusion": 0.1}})
    pool = Pool(config, GRID, Context(partners={"medium": medium}))
    bug = {"eats": {"food": {"max_growth": 0.1, "half_saturation": 1}}}
    bugs = Consumers(ConsumersConfig(rows={"bug": bug}), GRID, Context(partners={"pool": pool}))
    garden = Flora(FloraConfig(species=VALLEY_SPECIES), GRID)
    scent = Surface(SurfaceConfig(initial=RAMP), GRID)
    world = {"medium": medium, "pool": pool, "bugs": bugs, "garden": garden, "scent": scent}
    play(world, 2)
    medium.set_permeability(RAMP[::-1])
    garden.plant("först", min(VALLEY_SPECIES), cell=[3, 2])
    garden.change_stand("först", catch=0.25)
    garden.set_series("daylight", 0.7)
    scent.set_series("wind.x", 0.02)
    scent.deposit([2.0, 2.0])
    play(world, 2)
    return world


def test_what_was_planted_set_and_changed_is_saved():
    world = played_world()
    loaded = reloaded(world)
    assert loaded["bugs"].partners == [loaded["pool"]]
    assert play(loaded, 5) == play(world, 5)


@pytest.mark.parametrize("name", ["garden", "scent", "medium"])
def test_a_copy_goes_on_by_itself(name):
    solver = played_world()[name]
    twin, before = solver.copy(), digest(solver.state())
    ahead = play({name: twin}, 5)
    assert digest(solver.state()) == before
    assert play({name: solver}, 5) == ahead


def test_partners_come_along_and_visitors_need_not():
    world = played_world()
    pool = reloaded(world["pool"])
    assert play({"pool": pool}, 3) == play({"pool": world["pool"]}, 3)
    assert pool.budgets() == world["pool"].budgets()


@pytest.mark.parametrize("experiment", ONE_OF_EACH_KIND)
def test_every_kind_of_block_is_saved(experiment):
    world = dict(processes_of(experiment))
    play(world, 2)
    assert play(reloaded(world), 3) == play(world, 3)


def test_drawing_on_the_array_of_a_config_changes_no_saved_game():
    canvas = RAMP.copy()
    scent = Surface(SurfaceConfig(initial=canvas), GRID)
    canvas[:] = 7
    assert reloaded(scent).budgets() == scent.copy().budgets() == scent.budgets()


def test_a_mechanism_is_saved_as_it_was_when_the_vessel_was_built():
    mechanism = wardian.load_mechanism("h2o2.yaml") | {"date": date(2020, 1, 2)}
    start = {"temperature": 1100, "pressure": 101325, "mixture": {"H2": 2, "O2": 1}}
    vessel = Vessel(VesselConfig(mechanism=mechanism, tick_seconds=1e-5, **start))
    mechanism["reactions"][10]["rate-constant"]["A"] *= 2
    twins = play({"loaded": reloaded(vessel), "copy": vessel.copy(), "first": vessel}, 3)
    assert len(set(twins.values())) == 1


def test_the_games_own_values_come_back_as_they_were():
    ants = np.zeros(3, [("at", "f4", 2), ("name", "U3")])
    ants["at"], ants["name"] = RAMP[:3, :2], "añt"
    arrays = [ants, RAMP.T, RAMP > 0.5, np.zeros((0, 2)), np.array(3, ">i2"), np.array(["", "a"])]
    plain = {(1, 2): [None, True, 2**70, -0.0, np.inf, np.nan], "array": {3}, "": np.float32(0.1)}
    dice = np.random.default_rng(1)
    dice.random(3)
    loaded = reloaded({"arrays": arrays, "plain": plain, "dice": dice})
    assert repr(loaded["plain"]) == repr(plain)
    assert loaded["dice"].random() == dice.random()
    for ours, theirs in zip(loaded["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        assert ours.flags.writeable


class Homemade(Surface):
    pass


def looped():
    game = {}
    game["self"] = game
    return game


@pytest.mark.parametrize(
    "game, message",
    [
        (lambda: {"ants": [print]}, r"game\.ants\[0\] = .*cannot be saved"),
        (lambda: np.array([None]), "cannot be saved.*a date, a datetime"),
        (lambda: np.ma.masked_all(2), "cannot be saved"),
        (lambda: Homemade(SurfaceConfig(), GRID), "'Homemade': is no installed solver"),
        (looped, "contains itself"),
    ],
)
def test_what_cannot_be_saved_is_refused_and_the_old_file_stays(game, message):
    wardian.save(SLOT, 1)
    with pytest.raises(InputError, match=message):
        wardian.save(SLOT, game())
    assert (wardian.load(SLOT), list(Path().iterdir())) == (1, [SLOT])


def test_a_full_disk_leaves_the_old_file(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    wardian.save(SLOT, 1)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        wardian.save(SLOT, 2)
    assert (wardian.load(SLOT), list(Path().iterdir())) == (1, [SLOT])


def test_a_damaged_file_never_loads_as_another_game():
    wardian.save(SLOT, {"ants": np.arange(4.0)})
    whole = SLOT.read_bytes()
    for place, byte in list(enumerate(whole))[::3]:
        for damaged in whole[:place], whole[:place] + bytes([byte ^ 0x55]) + whole[place + 1 :]:
            SLOT.write_bytes(damaged)
            try:
                assert wardian.load(SLOT)["ants"].tolist() == [0, 1, 2, 3]
            except InputError as error:
                assert "is damaged" in str(error) or "is no saved game" in str(error)


def test_a_foreign_or_missing_file_is_refused():
    np.savez("other.npz", ants=RAMP)
    for name, message in ("other.npz", "is no saved game"), ("none", "cannot be read"):
        with pytest.raises(InputError, match=message):
            wardian.load(name)


@pytest.mark.parametrize(
    "edit, message",
    [
        (lambda d: d.update(format=2), "has format 2.*upgrade Wardian"),
        (lambda d: d["solvers"][0].update(revision=99), "has revision 99"),
        (lambda d: d["solvers"][0].update(solver="os:getcwd"), "is not installed"),
        (lambda d: d["solvers"][0].pop("state"), "is damaged"),
        (lambda d: d.update(game={"array": ["|O", [1], 0]}), "is damaged"),
    ],
)
def test_a_file_that_this_release_cannot_follow_is_refused(edit, message):
    wardian.save(SLOT, Medium(MediumConfig(), GRID))
    with zipfile.ZipFile(SLOT) as archive:
        text, arrays = map(archive.read, archive.namelist())
    edit(document := json.loads(text))
    with zipfile.ZipFile(SLOT, "w") as archive:
        archive.writestr("wardian-game.json", json.dumps(document))
        archive.writestr("arrays.bin", arrays)
    with pytest.raises(InputError, match=message):
        wardian.load(SLOT)


def test_a_later_revision_upgrades_the_state(monkeypatch):
    wardian.save(SLOT, Medium(MediumConfig(permeability=0.25), GRID))
    saved_revision = Medium.revision

    def upgrade(self, state, revision):
        assert revision == saved_revision
        return state | {"permeability": 2 * state["permeability"]}

    monkeypatch.setattr(Medium, "revision", saved_revision + 1)
    monkeypatch.setattr(Medium, "upgrade", upgrade)
    assert (wardian.load(SLOT).read("permeability") == 0.5).all()


def test_a_later_revision_upgrades_every_member_of_a_rack(monkeypatch):
    rack = Rack(VesselConfig(charge={"N2": 0.04}), 3, temperature=[300, 310, 320])
    wardian.save(SLOT, {"rack": rack, "in hand": rack[1]})
    monkeypatch.setattr(Vessel, "revision", Vessel.revision + 1)
    monkeypatch.setattr(
        Vessel, "upgrade", lambda _, s, __: s | {"temperature": s["temperature"] + 1}
    )
    game = wardian.load(SLOT)
    assert game["rack"].read("temperature").tolist() == [301, 311, 321]
    assert game["rack"][1] is game["in hand"]
