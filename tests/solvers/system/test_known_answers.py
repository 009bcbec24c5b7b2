"""Closed forms that operator splitting, or a look once a tick, would miss."""

import math

import numpy as np
import pytest
from scipy.integrate import solve_bvp
from scipy.optimize import brentq

import wardian


def run(ticks, tick=1.0, cells=(1, 1), spacing=1.0, top=None, **blocks):
    given = {
        "clock": {"unit": "d", "tick": tick, "end": ticks * tick},
        "grid": {"nx": cells[0], "nz": cells[1], "spacing": spacing},
        "processes": list(blocks),
    }
    return wardian.run(given | blocks | (top or {}))


def last(result, name):
    is_pool = "resource" in result.coords and name in result.resource
    field = (
        result.pool_concentration.sel(resource=name)
        if is_pool
        else result.network_concentration.sel(species=name)
    )
    return field.values[-1].squeeze()


def test_a_source_and_a_sink_balance_within_a_tick():
    pool = {
        "resources": {"lime": {}},
        "sources": {"spring": {"resource": "lime", "rate": 3}},
        "sinks": {"outlet": {"resource": "lime", "rate": 2, "proportional": True}},
    }
    assert last(run(1, pool=pool), "lime") == pytest.approx(1.5 * -math.expm1(-2), 1e-5)


def test_a_chain_of_conversions_follows_bateman():
    resources = {"a": {"initial": 1, "potential": 2}, "b": {"potential": 1}, "c": {}}
    steps = {
        "one": {"from": "a", "to": "b", "rate": 0.9},
        "two": {"from": "b", "to": "c", "rate": 0.4},
    }
    result = run(1, 3, pool={"resources": resources, "conversions": steps})
    assert last(result, "b") == pytest.approx(0.9 / 0.5 * (math.exp(-1.2) - math.exp(-2.7)), 1e-4)


def test_a_decay_and_two_transfers_share_a_surface_by_their_rates():
    result = run(
        3,
        10,
        transfer_one={"from": "surface", "to": "pool.one", "rate": 2},
        surface={"initial": 6, "decay": 1},
        transfer_two={"from": "surface", "to": "pool.two", "rate": 3},
        pool={"resources": {"one": {}, "two": {}}},
    )
    assert [last(result, "one"), last(result, "two")] == pytest.approx([2, 3], 1e-6)


def chemostat(half):
    pool = {
        "resources": {"food": {"initial": 1}},
        "sources": {"feed": {"resource": "food", "rate": 2}},
        "sinks": {"outflow": {"resource": "food", "rate": 0.25, "proportional": True}},
    }
    row = {"eats": {"food": {"max_growth": 1, "half_saturation": half}}, "mortality": 0.25}
    return {"pool": pool, "consumers": {"rows": {"bug": row}}}


@pytest.mark.parametrize("half", [0.6, 1e-5, 0])
@pytest.mark.parametrize("top", [{}, {"initial_state": "steady"}])
def test_a_chemostat_holds_its_food_at_the_break_even_level(half, top):
    result = run(0 if top else 4, 50, top=top, **chemostat(half))
    assert last(result, "food") == pytest.approx(half / 3, 1e-4)
    assert result.consumers_biomass[-1].item() == pytest.approx((8 - half / 3) / 2, 1e-5)


def test_constant_sinks_in_an_empty_cell_share_what_arrives():
    pool = {
        "resources": {"water": {"initial": [[0, 1.5, 40]]}},
        "sources": {"rain": {"resource": "water", "rate": 1}},
        "sinks": {
            "a": {"resource": "water", "rate": 1, "budget": 100},
            "b": {"resource": "water", "rate": 3},
        },
    }
    result = run(2, 2, (3, 1), pool=pool)
    assert last(result, "water").tolist() == [0, 0, 28]
    assert result.pool_sink_remaining[0] == pytest.approx(100 - (12 + 41.5 - 28) / 4)


def test_a_budget_runs_out_at_its_moment():
    pool = {
        "resources": {"dye": {}},
        "sources": {"bottle": {"resource": "dye", "rate": 2, "budget": 2.8}},
        "sinks": {"fading": {"resource": "dye", "rate": 1, "proportional": True}},
    }
    result = run(1, 2, (2, 1), pool=pool)
    assert last(result, "dye") == pytest.approx(2 * -math.expm1(-0.7) * math.exp(-1.3), 1e-4)
    assert result.pool_source_remaining[0] == 0


def test_deposits_and_a_mediums_change_act_at_the_end_of_their_tick():
    result = run(
        3,
        cells=(2, 1),
        medium={"permeability": 0, "changes": {"open": {"tick": 2, "permeability": 1}}},
        pool={"resources": {"dye": {"initial": [[1, 0]], "diffusion": 0.5}}},
        surface={"decay": 1, "supply": 0, "deposits": {"drop": {"at": [0.5, 0.5], "amount": 1}}},
    )
    assert last(result, "dye")[1] == pytest.approx(-math.expm1(-1) / 2, 1e-4)
    assert result.surface_concentration[-1, 0, 0] == pytest.approx(
        1 + 1 / math.e + math.e**-2, 1e-4
    )


@pytest.mark.parametrize("law", ["(oxygen > 0)", "oxygen / (1e-4 + oxygen)"])
@pytest.mark.parametrize("top", [{}, {"initial_state": "steady"}])
def test_oxygen_reaches_its_penetration_depth(law, top):
    species = {"oxygen": {"diffusion": 2, "change": f"-400 * {law}"}}
    network = {"boundary": {"west": {"value": 25}}, "species": species}
    result = run(0 if top else 2, 1, (100, 1), 0.01, top, network=network)
    expected = 25 * np.maximum(1 - result.x.values / 0.5, 0) ** 2
    assert last(result, "oxygen") == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("cells", [(80, 1), (1, 80), (80, 80)])
def test_a_biofilm_has_the_profile_of_the_boundary_value_problem(cells):
    species = {"food": {"diffusion": 1, "change": "-30 * food / (0.2 + food)"}}
    network = {"boundary": {"west" if cells[0] > 1 else "south": {"value": 1}}, "species": species}
    found = last(run(0, 1, cells, 1 / 80, {"initial_state": "steady"}, network=network), "food")
    x = (np.arange(80) + 0.5) / 80
    exact = solve_bvp(
        lambda _, y: [y[1], 30 * y[0] / (0.2 + y[0])],
        lambda low, high: [low[0] - 1, high[1]],
        np.linspace(0, 1, 50),
        np.exp(-7 * np.linspace(0, 1, 50)) * [[1], [-7]],
        tol=1e-6,
    )
    assert np.abs(found - exact.sol(x)[0]).max() < 1e-3


def test_a_steady_plume_carries_its_source_through_every_section():
    sources = {"stack": {"at": [4.5, 20.5], "rate": 3}}
    surface = {"wind": {"x": 2}, "diffusion": 0.02, "sources": sources}
    result = run(0, 1, (40, 40), top={"initial_state": "steady"}, surface=surface)
    assert result.surface_concentration[0].sum("z").values[12:] == pytest.approx(1.5, 1e-3)


def test_a_river_that_a_network_changes_sags_as_streeter_and_phelps_say():
    def river(inflow):
        return {"wind": {"x": 20}, "boundary": {"west": {"value": inflow}}}

    species = {
        "waste": {"stock": "surface_waste", "change": "-0.3 * waste"},
        "oxygen": {"stock": "surface_oxygen", "change": "0.8 * (10 - oxygen) - 0.3 * waste"},
    }
    blocks = {
        "surface_waste": river(15),
        "surface_oxygen": river(10),
        "network": {"species": species},
    }
    result = run(2, 10, (200, 1), 0.5, **blocks)
    days = result.x.values / 20
    expected = 10 - 15 * 0.3 / 0.5 * (np.exp(-0.3 * days) - np.exp(-0.8 * days))
    assert last(result, "oxygen")[2:] == pytest.approx(expected[2:], abs=0.02)


def test_a_grid_follows_a_box_and_a_box_another_within_the_tick():
    result = run(
        1,
        2,
        (2, 2),
        network_clock={
            "space": "box",
            "species": {"a": {"initial": 1, "change": "-a"}},
            "define": {"twice": "2 * a"},
        },
        network_sum={
            "space": "box",
            "species": {"b": {"change": "a"}},
            "parameters": {"a": {"from": "network_clock_concentration.a"}},
        },
        network={
            "species": {"c": {"change": "x * u"}},
            "parameters": {"u": {"from": "network_clock_value.twice"}},
        },
    )
    assert result.network_sum_concentration[-1].item() == pytest.approx(-math.expm1(-2), 1e-4)
    assert result.network_concentration[-1, 0, 0].values == pytest.approx(
        -math.expm1(-2) * np.array([1, 3]), 1e-4
    )


def test_each_cell_has_its_event_at_its_own_moment():
    species = {
        "fish": {"initial": "10 + x + z / 30", "change": "fish / 3"},
        "first": {},
        "hauls": {},
    }
    haul = {"fish": "fish / 2", "hauls": "hauls + 1", "first": "where(hauls, first, t)"}
    network = {"species": species, "events": {"net": {"when": "fish > 60", "set": haul}}}
    result = run(2, 6, (30, 10), network=network)
    start = result.network_concentration.sel(species="fish").values[0]
    first = 3 * np.log(60 / start)
    hauls = np.ceil((12 - first) / (3 * math.log(2)))
    assert last(result, "first") == pytest.approx(first, abs=2e-4)
    assert np.array_equal(last(result, "hauls"), hauls)
    assert last(result, "fish") == pytest.approx(start * math.exp(4) / 2**hauls, 2e-4)


def test_a_bucket_tips_every_time_however_smoothly_it_fills():
    species = {"water": {"change": "0.7 + x"}, "tips": {}}
    events = {"tip": {"when": "water > 1", "set": {"water": "water - 1", "tips": "tips + 1"}}}
    result = run(3, 100.1, (2, 1), network={"species": species, "events": events})
    assert last(result, "tips").tolist() == [360, 660]


def test_neighbours_exchange_between_their_two_events():
    species = {"level": {"initial": [[0.9, 0.5]], "change": 1, "diffusion": 0.2}}
    events = {"flush": {"when": "level > 1", "set": {"level": 0}}}
    now, levels = 0.0, np.array([0.9, 0.5])

    def after(span):
        return levels.mean() + span + (levels - levels.mean()) * math.exp(-0.4 * span)

    while after(3 - now).max() > 1:
        span = brentq(lambda span: after(span).max() - 1, 0, 3 - now)
        now, levels = now + span, after(span)
        levels[levels.argmax()] = 0
    result = run(1, 3, (2, 1), network={"species": species, "events": events})
    assert last(result, "level") == pytest.approx(after(3 - now), abs=1e-4)


def test_kinetics_of_half_order_leave_a_dead_core():
    species = {"gas": {"diffusion": 1, "change": "-48 * gas^0.5"}}
    result = run(
        2, 1, (100, 1), 0.01, network={"boundary": {"west": {"value": 1}}, "species": species}
    )
    assert last(result, "gas") == pytest.approx(
        np.maximum(1 - 2 * result.x.values, 0) ** 4, abs=1e-3
    )


def test_what_grows_but_is_lost_at_half_order_dies_out_in_every_cell():
    species = {
        "mould": {"initial": "x < 1", "diffusion": 0.05, "change": "0.2 * mould - sqrt(mould)"}
    }
    result = run(4, 1, (7, 1), network={"species": species})
    assert result.network_concentration[1].max() > 0.2
    assert last(result, "mould") == pytest.approx(0, abs=1e-7)


def test_a_half_saturation_far_below_the_tolerance_gives_what_0_does():
    def biomass(half):
        blocks = chemostat(half)
        blocks["pool"]["resources"]["food"]["diffusion"] = 0.5
        blocks["pool"]["sources"]["feed"]["mask"] = [[1, 0, 0, 0, 0, 0]]
        return run(2, 10, (6, 1), **blocks).consumers_biomass.values[-1]

    assert biomass(1e-12) == pytest.approx(biomass(0), abs=1e-3)


def test_a_pool_that_decays_out_of_float32_passes_its_audit():
    sink = {"resource": "trace", "rate": 1, "proportional": True}
    result = run(30, pool={"resources": {"trace": {"initial": 2e-38}}, "sinks": {"loss": sink}})
    assert result.pool_sunk[-1].item() == pytest.approx(2e-38, rel=1e-5, abs=0)


def test_an_event_refills_a_cell_that_has_just_run_dry():
    species = {"tank": {"initial": "1 + x / 50", "change": "-2 * (tank > 0)"}}
    events = {"refill": {"when": "tank <= 0", "set": {"tank": 3}}}
    result = run(1, 4, (20, 1), network={"species": species, "events": events})
    assert last(result, "tank") == pytest.approx(2 + result.x.values / 50)


def test_noting_when_a_front_arrives_in_each_cell_takes_no_step_for_each():
    species = {
        "weed": {"initial": "exp(-x - z / 7)", "diffusion": 1, "change": "weed * (1 - weed)"},
        "arrival": {},
    }
    noted = {"when": "weed > 0.9", "set": {"arrival": "t"}}
    given = {"ticks": 2, "grid": {"nx": 40, "nz": 40}, "processes": ["network"]}
    model = wardian.Model(
        given | {"network": {"tick_duration": 20, "species": species, "events": {"note": noted}}}
    )
    simulation = model.unchanged()
    assert simulation.advance(2) is None
    network = simulation.processes["network"]
    assert len(np.unique(network.read("concentration")[0])) == 1600
    assert network._engine._system.patches.clocks["steps"][0] < 400


@pytest.mark.parametrize(
    ("species", "end", "expected"),
    [
        ({"a": {"change": 3}, "b": {"change": "where(40 < a < 40.6, 1, 0)"}}, 50, 0.2),
        ({"a": {"change": 3}, "b": {"change": "max(0, 1 - abs(a - 40))"}}, 50, 1 / 3),
        ({"a": {"change": 1}, "b": {"change": "(a - 70)^2 < 0.25"}}, 100, 1),
        ({"a": {"change": 1}, "b": {"change": "cos(a) < -0.8"}}, 60 * math.pi, 60 * math.acos(0.8)),
        ({"a": {"initial": 1, "change": "-a^0.5"}, "b": {"change": "a"}}, 5, 2 / 3),
        ({"b": {"change": "t / 7 - 3 * (b > 0)"}}, 35, 14),
        ({"b": {"change": "max(0, cos(2 * pi * t))"}}, 20, 20 / math.pi),
        ({"b": {"change": "exp(-((t - 33.3) / 0.02)^2)"}}, 50, 0.02 * math.sqrt(math.pi)),
        ({"a": {"change": 1}, "b": {"change": "floor(a)"}}, 4.5, 8),
        ({"a": {"initial": 4, "change": "-sqrt(max(a, 0))"}, "b": {"change": "a"}}, 9, 16 / 3),
        ({"b": {"change": "1 - 3 * (b > 2)"}}, 10, 2),
        ({"b": {"initial": 1, "change": "where(t < 40, -1.2, 1.2) * b"}}, 80, 1),
        (
            {"b": {"initial": 1e-20, "change": "b * (1 - b)"}, "c": {"change": "1e6 * (1 - c)"}},
            20 * math.log(10),
            0.5,
        ),
        ({"a": {"initial": 1}, "b": {"initial": 1e-18, "change": "-b"}}, 8, 1e-18 * math.exp(-8)),
        (
            {
                "a": {"initial": 8, "change": "-b * a / (1e-6 + a)"},
                "b": {"initial": 0.1, "change": "b * a / (1e-6 + a)"},
            },
            30,
            8.1,
        ),
    ],
)
@pytest.mark.parametrize("space", ["box", "one cell", "plane"])
def test_a_box_a_cell_and_a_uniform_plane_give_the_closed_form(species, end, expected, space):
    moving = {name: row | {"diffusion": 0.01} for name, row in species.items()}
    network = (
        {"species": moving, "boundary": "periodic"} if space == "plane" else {"species": species}
    )
    network |= {"space": "box"} if space == "box" else {}
    result = run(1, end, (3, 3) if space == "plane" else (1, 1), network=network)
    assert last(result, "b") == pytest.approx(expected, rel=1e-3, abs=0)
    assert result.network_concentration.min() >= 0


def test_a_pulse_that_comes_to_each_cell_at_another_time_is_found():
    species = {"dose": {"change": "exp(-((t - 9.3 * x) / 0.01)^2)"}}
    result = run(1, 50, (4, 1), network={"species": species})
    assert last(result, "dose") == pytest.approx(0.01 * math.sqrt(math.pi), 1e-3)


@pytest.mark.parametrize("block", ["pool", "network"])
def test_a_fit_reads_a_grid_between_its_ticks(tmp_path, block):
    rows = "".join(f"{day},{math.exp(-1.3 * day)!r}\n" for day in (0.3, 0.7, 1.4, 2.5))
    (file := tmp_path / "dye.csv").write_text(f"day,dye\n{rows}")
    sink = {"resource": "dye", "rate": 0.5, "proportional": True}
    blocks = {
        "pool": {"resources": {"dye": {"initial": 1}}, "sinks": {"k": sink}},
        "network": {
            "species": {"dye": {"initial": 1, "change": "-k * dye"}},
            "parameters": {"k": 0.5},
        },
    }
    key = {"pool": "pool.sinks.k.rate", "network": "network.parameters.k"}[block]
    data = {"file": str(file), "time": "day", "column": "dye", "variable": f"{block}_concentration"}
    study = {"vary": {"k": {"key": key, "low": 0.1, "high": 5}}, "data": {"dye": data}}
    given = {
        "clock": {"unit": "d", "tick": 1, "end": 3},
        "grid": {"nx": 1, "nz": 1},
        "study": study,
    }
    found = wardian.fit(given | {"processes": [block], block: blocks[block]})
    assert found.estimate.item() == pytest.approx(1.3, 1e-4)


def test_forcing_within_a_tick_is_used_as_it_is_given(tmp_path):
    (file := tmp_path / "rain.csv").write_text("day,rain\n0,0\n0.5,2\n2,2\n")
    series = {"file": str(file), "time": "day", "column": "rain"}
    blocks = {
        f"pool_{way}": {
            "resources": {"water": {}},
            "sources": {"rain": {"resource": "water", "rate": series | {"interpolate": way}}},
            "sinks": {"drain": {"resource": "water", "rate": 1, "proportional": True}},
        }
        for way in ("step", "linear")
    }
    result = run(1, **blocks)
    stepped, ramp = 2 * -math.expm1(-0.5), 4 * (math.exp(-0.5) - 0.5)
    assert result.pool_step_concentration[-1].item() == pytest.approx(stepped, 1e-4)
    assert result.pool_linear_concentration[-1].item() == pytest.approx(
        stepped + ramp * math.exp(-0.5), 1e-4
    )


@pytest.mark.parametrize(
    ("species", "fault"),
    [
        ({"a": {"change": 1, "diffusion": 1}}, "a in cell x = ., z = 0 grows without end"),
        (
            {
                "a": {"initial": 2, "change": "a * (1 - b)"},
                "b": {"initial": 1, "change": "b * (a - 1)"},
            },
            "cycles",
        ),
    ],
)
def test_a_grid_that_never_settles_says_why(species, fault):
    with pytest.raises(wardian.RunFailed, match=fault):
        run(0, 1, (2, 1), top={"initial_state": "steady"}, network={"species": species})
