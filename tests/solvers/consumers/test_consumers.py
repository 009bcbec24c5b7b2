import math

import numpy as np
import pytest
from references.pool import diffused

import wardian
from wardian import InputError, RunFailed, WardianWarning
from wardian.solvers.consumers import Consumers
from wardian.solvers.contract.rounding_carry import RoundingCarry
from wardian.solvers.contract.steps import Step


def test_a_chemostat_settles_at_the_monod_concentration_as_the_tick_shrinks():
    errors = []
    for duration in (0.04, 0.02):
        overrides = [
            "~consumers.rows.gleaner",
            f"pool.tick_duration={duration}",
            f"ticks={80 / duration}",
        ]
        errors.append(wardian.run("chemostat", overrides).pool_mass[-1].item() - 0.3 / 0.7)
    assert abs(errors[1]) < 0.07 * 0.3 / 0.7
    assert errors[0] / errors[1] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("dilution, winner", [(0.41, "gleaner"), (0.47, "sprinter")])
def test_the_winner_changes_at_four_ninths(dilution, winner):
    biomass = wardian.run("chemostat", [f"vars.dilution={dilution}"]).consumers_biomass.squeeze()
    assert (biomass[-1] / biomass[-20]).idxmax("consumer") == winner


def test_a_rare_invader_grows_at_its_own_rate():
    overrides = [
        "~consumers.rows.gleaner",
        "consumers.rows.sprinter.initial=1e-30",
        "ticks=500",
        "vars.dilution=0",
    ]
    result = wardian.run("chemostat", overrides)
    assert result.consumers_biomass[-1].item() == pytest.approx(
        1e-30 * (1 + 0.02 * 5 / 6) ** 500, rel=1e-9, abs=0
    )


def test_the_scavenger_lives_on_the_fermenters_byproduct_and_both_books_agree():
    result = wardian.run("crossfeeding")
    starved = wardian.run("crossfeeding", ["consumers.rows.fermenter.excretes=null"])
    scavengers = [
        r.consumers_biomass.sel(consumer="scavenger")[-1].sum() for r in (result, starved)
    ]
    assert scavengers[0] > 50
    assert scavengers[1] == pytest.approx(16 * math.exp(-0.05 * 300))
    for flow in ("withdrawn", "returned"):
        ours, pools = (
            result.attrs[f"conservation_{b}_potential_{flow}"] for b in ("consumers", "pool")
        )
        assert ours == pytest.approx(-pools, rel=1e-12)


def scenario(row, **pool):
    return {
        "stepping": "fixed",
        "ticks": 1,
        "grid": {"nx": 4, "nz": 3},
        "processes": ["medium", "pool", "consumers"],
        "pool": {"medium": "medium", **pool},
        "consumers": {"rows": {"bug": row}},
    }


def test_one_tick_by_hand():
    eats = {"food": {"max_growth": 0.1, "half_saturation": 1}}
    row = {
        "eats": eats,
        "biomass_yield": 0.25,
        "excretes": "waste",
        "mortality": math.log(2),
        "remains": "litter",
        "initial": 2,
    }
    resources = {"food": {"potential": 4, "initial": 1}, "waste": {"potential": 1}, "litter": {}}
    result = wardian.run(scenario(row, resources=resources))
    assert result.consumers_biomass[-1, 0, 0, 0] == pytest.approx(1.05)
    assert result.pool_concentration[-1, :, 0, 0].values == pytest.approx(
        [0.6, 1.05, 0.3], rel=3e-7
    )
    assert result.conservation_consumers_potential_work == pytest.approx(-12 * 0.4 * (1.6 - 0.3))


def test_motility_diffuses_through_the_medium():
    start, permeability = np.random.default_rng(0).random((2, 3, 4))
    given = scenario({"eats": {}, "motility": 2, "initial": start}) | {
        "medium": {"permeability": permeability}
    }
    moved = wardian.run(given, "pool.boundary=periodic").consumers_biomass[-1, 0]
    np.testing.assert_allclose(moved, diffused(start, permeability, 2), rtol=1e-7)


def test_fast_growth_warns():
    with pytest.warns(WardianWarning, match=r"it is 83.3%.*shorten pool.tick_duration"):
        wardian.run("chemostat", ["pool.tick_duration=1", "vars.dilution=0", "ticks=5"])


def test_a_consumer_that_pockets_part_of_its_grant_is_named(monkeypatch):
    settling = RoundingCarry.settling.func

    def pocketing(self):
        def overdraw(tick):
            self.debts *= 1.0001

        return [Step(overdraw), *settling(self)]

    monkeypatch.setattr(RoundingCarry, "settling", property(pocketing))
    with pytest.raises(
        RunFailed, match=r"^consumers disagrees with pool about \w+.withdrawn"
    ) as failure:
        wardian.run("crossfeeding")
    assert failure.value.dataset.conservation_status == "failed"
    assert failure.value.dataset.conservation_max_error > 1e-5


def test_an_undeclared_withdrawal_is_named(monkeypatch):
    monkeypatch.setattr(Consumers, "steady_for", lambda *_: 0)
    monkeypatch.setattr(
        Consumers, "take_ticks", lambda self, *_: self.partners[0].allocate([0, 0], [[1e-3]]).sort()
    )
    with pytest.raises(RunFailed, match=r"^consumers disagrees with pool"):
        wardian.run("chemostat")


def test_a_planted_leak_of_biomass_fails_the_run(plant_leak):
    plant_leak(Consumers, "biomass", 1e-6)
    with pytest.raises(RunFailed, match=r"^consumers broke the budget consumers_biomass [^;]*$"):
        wardian.run("crossfeeding")


def test_excreta_from_nothing_break_the_potential_budget(monkeypatch):
    traded = Consumers._traded

    def inflated(self):
        eaten, given = traded(self)
        return eaten, {name: 1.001 * amount for name, amount in given.items()}

    monkeypatch.setattr(Consumers, "_traded", inflated)
    with pytest.raises(RunFailed, match="consumers broke the budget consumers_potential"):
        wardian.run("crossfeeding")


@pytest.mark.parametrize(
    "override, message",
    [
        ("consumers.rows.scavenger.eats.acd={max_growth:1,half_saturation:1}", "mean 'acid'"),
        ("consumers.rows.scavenger.excretes=sugar", "name a resource below the 1 of acid"),
        ("consumers.rows.scavenger.remains=acid", "name one of potential 0"),
        ("consumers.pool=pond", "is not in `processes`"),
    ],
)
def test_bad_input_is_named(override, message):
    with pytest.raises(InputError, match=message):
        wardian.run("crossfeeding", [override])
