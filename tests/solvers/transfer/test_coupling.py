import math

import numpy as np
import pytest
from shipped import VALLEY_SPECIES, processes_of

import wardian
from wardian import InputError, RunFailed
from wardian.solvers import Grid
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.flora import Flora, FloraConfig
from wardian.solvers.pool import Pool
from wardian.solvers.surface import Surface
from wardian.solvers.transfer import Transfer

SMALL = ["grid.nx=24", "grid.nz=16", "flora.scatter.density.tree=0.01", "ticks=400"]


def test_the_terrarium_keeps_its_nitrogen_and_water_through_a_succession():
    world = wardian.run("terrarium")
    cells = world.pool_concentration.astype(float).sum(["x", "z"])
    tissue = (world.flora_cover * world.flora_row_hunger).sum(["species", "x", "z"])
    nitrogen = cells.sel(resource=["nitrogen", "litter"]).sum("resource") + tissue
    np.testing.assert_allclose(nitrogen, nitrogen[0], rtol=1e-6)

    stored = cells.sel(resource="water") + world.surface_concentration.sum(["x", "z"])
    gone = [
        "surface_mass.escaped",
        "surface_mass.decayed",
        "pool_mass_water.sunk",
        "flora_water.transpired",
    ]
    flows = world.budget_flow
    np.testing.assert_allclose(
        stored - flows.sel(flow=gone).sum("flow"),
        stored[0] + flows.sel(flow="surface_mass.supplied"),
        rtol=1e-6,
    )
    assert world.flora_species_mass.sel(tick=[100, 3000]).idxmax("species").values.tolist() == [
        "herb",
        "tree",
    ]
    assert world.flora_species_count[-1].min() > 0


@pytest.mark.parametrize(
    "solver, block, array",
    [
        (Surface, "surface", "concentration"),
        (Pool, "pool", "concentration"),
        (Flora, "flora", "stand_mass"),
        (Flora, "flora", "debts"),
        (Flora, "flora", "credits"),
        (Transfer, "transfer_infiltration", "to_credits"),
        (Transfer, "transfer_mineralisation", "from_debts"),
    ],
)
def test_a_leak_is_blamed_on_the_block_that_has_it(plant_leak, solver, block, array):
    plant_leak(solver, array, -1e3 if array.endswith(("debts", "credits")) else 1e-3, block=block)
    with pytest.raises(RunFailed) as failure:
        wardian.run("terrarium", SMALL)
    assert {fault.split()[0] for fault in str(failure.value).split("; ")} == {block}
    assert f"{block} broke the budget" in str(failure.value)


def test_the_closed_loop_settles_where_the_formula_says():
    scenario = {
        "defaults": [{"species": "valley"}],
        "ticks": 6000,
        "grid": {"nx": 3, "nz": 3},
        "processes": ["flora", "transfer", "pool"],
        "flora": {"soil": {}, "stands": {"oak": {"species": "tree", "cell": [1, 1]}}},
        "transfer": {"from": "pool.litter", "to": "pool.nitrogen", "rate": 0.004},
        "pool": {
            "resources": {"water": {"initial": 1e4}, "nitrogen": {"initial": 2}, "litter": {}}
        },
    }
    result = wardian.run(scenario)
    assert result.flora_mass[-1].item() == pytest.approx(
        18.3 / (0.15 * (1 + 0.005 / 0.004)), rel=0.01
    )
    assert result.flora_predicted_ceiling == 600


def test_roots_share_a_pool_as_they_share_their_own_soil():
    still = "{water:{initial:4,diffusion:0},nitrogen:{initial:0.6875,diffusion:0},litter:{}}"
    own = wardian.run(
        "valley", ["ticks=12", "flora.rain=0", "flora.feed=0", "flora.capacity.nutrient=0.6875"]
    )
    pooled = wardian.run(
        "valley",
        [
            "ticks=12",
            "processes=[flora,pool]",
            "flora.soil={}",
            "pool.resources={}",
            f"pool.resources={still}",
        ],
    )
    assert own.flora_limit[-1].max() == 3
    np.testing.assert_allclose(pooled.flora_mass, own.flora_mass, rtol=1e-9)


@pytest.mark.parametrize(
    "origin, to", [("surface", "surface_b"), ("pool.a", "surface_b"), ("pool.a", "pool_b.a")]
)
def test_a_slow_transfer_into_a_full_cell_loses_nothing(origin, to):
    def block(name, amount):
        if name.startswith("pool"):
            return {"resources": {"a": {"initial": amount}}}
        return {"initial": amount, "decay": 0}

    first, second = origin.split(".")[0], to.split(".")[0]
    transfer = {"from": origin, "to": to, "rate": 2e-6, "mask": 0.5}
    scenario = {"ticks": 1000, "grid": {"nx": 1, "nz": 1}, "processes": ["transfer", first, second]}
    result = wardian.run(
        scenario | {"transfer": transfer, first: block(first, 1), second: block(second, 100)}
    )
    assert result.transfer_moved[-1] == pytest.approx(-math.expm1(-1e-3), rel=1e-9)
    assert result.budget_stock[-1].sum() == pytest.approx(101, rel=1e-12)


def meadow(**life_cycle):
    config = FloraConfig(species=VALLEY_SPECIES, life_cycle=life_cycle)
    return Flora(config, Grid(nx=9, nz=9))


def test_seeds_are_paid_for_and_land_evenly_in_the_disc():
    landed = np.zeros((9, 9))
    for seed in range(400):
        flora = meadow(year=1, seeds=1, dispersal=1.5, random_seed=seed)
        flora.plant("parent", "herb", [4, 4], mass=72)
        flora.advance()
        assert flora.read("mass") == pytest.approx(71)
        landed += flora.read("cover")[0] == 1
        landed[4, 4] -= flora.budgets()["biomass"].flows["litter"]
    assert landed[3:6, 3:6].sum() == 400
    assert np.abs(landed[3:6, 3:6] - 400 / 9).max() < 4 * math.sqrt(400 / 9)


def test_a_stand_keeps_its_own_seed_mass_and_the_immature_set_none():
    flora = meadow(year=1, seeds=1000, maturity=1)
    flora.set_series("daylight", 0)
    flora.plant("grown", "herb", [4, 4], mass=20)
    flora.plant("young", "herb", [0, 0], mass=10)
    flora.advance()
    assert flora.read("mass") == pytest.approx([1, 9.5])
    assert sorted(flora.state()["stand_seeded_year"])[-2:] == [-1, 1]
    assert flora.budgets()["biomass"].error < 1e-15


def test_the_withered_die_at_the_end_of_the_year_and_keep_their_label():
    flora = meadow(year=20)
    flora.set_series("daylight", 0)
    flora.plant("doomed", "herb", [4, 4])
    flora.advance(20)
    assert (flora.labels()["stand"], flora.read("mass"), flora.read("species_count").sum()) == (
        ["doomed"],
        0,
        0,
    )
    assert flora.budgets()["biomass"].flows["litter"] == pytest.approx(-(0.95**20))


def test_the_order_of_rows_changes_no_bit_with_the_life_cycle():
    rows = [
        f"flora.stands.{name}={{species:{kind},cell:[5,5],mass:80}}"
        for name, kind in (("a", "herb"), ("b", "scrub"))
    ]
    rows += ["pool.resources.extra={}", "pool.sinks.leach={resource:water,rate:0.01}"]
    results = [wardian.run("terrarium", [*SMALL, *order]) for order in (rows, rows[::-1])]
    assert results[0].state_digest == results[1].state_digest
    assert results[0].flora_species_count[-1].sum() > results[0].flora_species_count[0].sum()


def test_planting_between_ticks_keeps_the_seedlings_and_the_books():
    world = processes_of("terrarium", *SMALL)
    for _ in range(120):
        for process in world.values():
            process.advance()
    flora, before = world["flora"], world["flora"].read("species_count").sum()
    flora.plant("late", "tree", [1, 1])
    assert flora.read("species_count").sum() == before + 1
    assert flora.budgets()["tissue_nutrient"].error < 1e-14
    state = digest(flora.state())
    with pytest.raises(InputError, match="is fixed while"):
        flora.change_stand("late", hunger=1)
    assert digest(flora.state()) == state


@pytest.mark.parametrize(
    "override, message",
    [
        ("flora.soil.pool=pond", "flora.soil.pool = 'pond': is not in `processes`"),
        ("flora.soil.pool=surface", "is no pool"),
        ("flora.soil.nutrient=nitrogn", "did you mean 'nitrogen'"),
        ("flora.soil.water=nitrogen", "is also the nutrient"),
        ("pool.resources.litter.potential=1", "flora.soil.litter = 'litter': has potential 1"),
        ("pool.resources.water.potential=1", "transfer_infiltration.to = 'water': has potential 1"),
        ("transfer_infiltration.from=surfce", "did you mean 'surface'"),
        ("transfer_infiltration.to=pool", "needs a resource too"),
        ("transfer_infiltration.to=pool.watr", "did you mean 'water'"),
        ("transfer_infiltration.to=surface", "is where it comes from"),
    ],
)
def test_a_bad_coupling_is_named(override, message):
    with pytest.raises(InputError, match=message):
        wardian.run("terrarium", [override])


def test_mass_that_only_passes_through_a_surface_passes_the_audit():
    result = wardian.run(
        {
            "ticks": 300,
            "grid": {"nx": 7, "nz": 5},
            "processes": ["pool", "transfer_up", "surface", "transfer_down"],
            "pool": {"resources": {"a": {"initial": 0.7}, "b": {}}},
            "transfer_up": {
                "from": "pool.a",
                "to": "surface",
                "rate": 0.37,
                "mask": np.linspace(1, 2, 35).reshape(5, 7).tolist(),
            },
            "surface": {"diffusion": 0.1, "decay": 0},
            "transfer_down": {"from": "surface", "to": "pool.b", "rate": 50},
        }
    )
    assert result.pool_mass.sel(resource="b")[-1] == pytest.approx(0.7 * 35)


def test_two_blocks_cannot_share_a_budgets_name():
    scenario = {"grid": {"nx": 2, "nz": 2}, "processes": ["pool", "pool_mass"], "ticks": 1}
    scenario |= {"pool": {"resources": {"potential": {}}}, "pool_mass": {"resources": {"a": {}}}}
    with pytest.raises(InputError, match="has the budget pool_mass_potential"):
        wardian.run(scenario)
