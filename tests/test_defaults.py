"""A scenario that leaves a key out gets the plain answer, or a refusal that names the key."""

import math
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml
from scipy.special import erfc, erfcx, ive

import wardian
from wardian.solvers import Grid
from wardian.solvers.surface import Surface, SurfaceConfig


def run(text, *overrides):
    return wardian.run(yaml.safe_load(text), overrides)


def refusal(text, *overrides):
    with pytest.raises(wardian.InputError) as caught:
        run(text, *overrides)
    return str(caught.value)


def surface(keys, grid="nx: 9, nz: 9", length="ticks: 40"):
    return f"{length}\ngrid: {{{grid}}}\nprocesses: [surface]\nsurface: {{{keys}}}"


SPILL = "initial: {shapes: {spill: {kind: point, at: [4.5, 4.5], value: 30}}}"


def test_all_that_leaks_stays_where_it_leaked():
    leak = surface("sources: {pipe: {at: [2, 2], rate: 3}}", length="clock: {unit: h, end: 2 d}")
    end = run(leak).isel(tick=-1)
    assert end.surface_amount == pytest.approx(3 * 48, rel=1e-13)
    assert end.surface_concentration.max() == pytest.approx(3 * 48, rel=1e-13)


@pytest.mark.parametrize("keys", ["diffusion: 0.3", "diffusion: 0.3, decay: null"])
def test_a_spill_that_only_diffuses_keeps_its_amount(keys):
    assert run(surface(f"{SPILL}, {keys}")).surface_amount[-1] == pytest.approx(30, rel=1e-13)


def test_a_spill_that_only_decays_stays_in_its_cell():
    peak = run(surface(f"{SPILL}, decay: 0.05")).surface_concentration[-1].max()
    assert peak == pytest.approx(30 * math.exp(-2), rel=1e-13)


@pytest.mark.parametrize("keys", ["humidity: 25", "humidity: 25, diffusion: 0.2"])
def test_a_stated_humidity_gives_what_is_left_out(keys):
    left = run(surface(f"{SPILL}, {keys}"), "rtol=1e-12").surface_amount[-1]
    assert left == pytest.approx(30 * math.exp(-0.021 * 40), rel=1e-12)


def test_a_humidity_that_was_not_stated_cannot_be_set():
    with pytest.raises(wardian.InputError, match="humidity"):
        Surface(SurfaceConfig(), Grid(nx=2, nz=2)).set_series("humidity", 80)


def test_a_deposit_has_no_cap():
    assert run(surface("deposits: {tap: {at: [1, 1], amount: 7}}")).surface_amount[-1] == 280
    assert Surface(SurfaceConfig(), Grid(nx=2, nz=2)).deposit([1, 1], 70) == [70]


def test_a_puff_in_a_wind_keeps_the_peak_of_the_gaussian():
    puff = "initial: {shapes: {puff: {kind: gaussian, at: [25.25, 0.25], sigma: 6, value: 1}}}"
    keys = f"{puff}, diffusion: 0.3, wind: {{x: 1.5}}, tick_duration: 0.25"
    line = "nx: 280, nz: 1, spacing: 0.5"
    peak = run(surface(keys, line, "ticks: 160")).surface_concentration[-1].max()
    assert peak == pytest.approx(6 / math.sqrt(36 + 2 * 0.3 * 40), rel=0.01)


def test_a_front_breaks_through_as_ogata_and_banks_say():
    result = run("""
        ticks: 60
        grid: {nx: 120, nz: 1}
        processes: [network]
        network:
          boundary: {west: {value: 1}}
          species: {tracer: {drift: {x: 0.8}, diffusion: 0.5}}
    """)
    x, width = result.x.values, math.sqrt(4 * 0.5 * 60)
    ahead, behind = (x - 48) / width, (x + 48) / width
    exact = (erfc(ahead) + erfcx(behind) * np.exp(-(ahead**2))) / 2
    np.testing.assert_allclose(result.network_concentration[-1, 0, 0], exact, atol=0.004)


def test_the_centre_of_a_point_spill_only_falls():
    spill = SPILL.replace("4.5", "15.5")
    field = run(surface(f"{spill}, diffusion: 0.212", "nx: 31, nz: 31")).surface_concentration
    centre = field[:, 15, 15].values
    assert (np.diff(centre) < 0).all()
    assert centre[-1] == pytest.approx(30 * ive(0, 2 * 0.212 * 40) ** 2, rel=0.001)


@pytest.mark.parametrize("walls", ["", "boundary: {west: closed},"])
def test_a_plume_leaves_with_the_wind(walls):
    keys = f"{walls} diffusion: 0.2, wind: {{x: 0.4}}, sources: {{s: {{at: [4.5, 0.5], rate: 2}}}}"
    end = run(surface(keys, "nx: 20, nz: 1", "ticks: 300")).surface_concentration[-1, 0]
    assert end[-1] == pytest.approx(2 / 0.4, rel=1e-6)


def test_a_species_leaves_with_its_drift():
    result = run("""
        ticks: 100
        grid: {nx: 10, nz: 1}
        processes: [network]
        network: {species: {silt: {initial: 1, drift: {x: 0.5}}}}
    """)
    assert result.network_concentration[-1].max() < 1e-9


def pool(keys, blocks="pool", more=""):
    return f"ticks: 60\ngrid: {{nx: 30, nz: 1}}\nprocesses: [{blocks}]\npool: {{{keys}}}\n{more}"


HEAP = "initial: {shapes: {heap: {kind: point, at: [0.5, 0.5], value: 8}}}"
SALT = f"resources: {{salt: {{diffusion: 0.15, {HEAP}}}}}"
WALL = f"{{permeability: [{[1, 1, 0] + 27 * [1]}]}}"


def test_a_pool_has_walls():
    end = run(pool(SALT)).pool_concentration[-1, 0, 0]
    # The heap and its image beyond the wall, on the lattice.
    assert end[0] == pytest.approx(8 * (ive(0, 18) + ive(1, 18)), rel=0.01)
    assert end[-1] < 1e-8


def test_a_resource_does_not_spread_unasked():
    assert run(pool(f"resources: {{litter: {{{HEAP}}}}}")).pool_concentration[-1].max() == 8


def test_the_default_resources_spread_as_they_state():
    config = yaml.safe_load(run(pool("")).config)
    assert [row["diffusion"] for row in config["pool"]["resources"].values()] == [0.1] * 3


@pytest.mark.parametrize("blocks", ["medium_clay, pool", "pool, medium_clay"])
def test_the_one_medium_holds_the_pool_back(blocks):
    scenario = pool(SALT, blocks, f"medium_clay: {WALL}")
    assert run(scenario).pool_concentration[-1, 0, 0, 2:].max() == 0
    assert run(scenario, "pool.medium=null").pool_concentration[-1, 0, 0, 3] > 0.1


def test_of_two_media_one_must_be_named():
    scenario = pool(SALT, "medium, medium_clay, pool", f"medium_clay: {WALL}")
    assert "pool.medium: could be medium or medium_clay" in refusal(scenario)
    assert run(scenario, "pool.medium=medium_clay").pool_concentration[-1, 0, 0, 3] == 0


SOAKING = """
    ticks: 20
    grid: {nx: 1, nz: 1}
    processes: [surface, transfer, pool, surface_apart]
    surface: {initial: 1}
    transfer: {from: surface, to: pool.water, rate: 0.3}
    pool: {resources: {water: {}}}
    surface_apart: {initial: 1, decay: 0.1}
"""


@pytest.mark.parametrize("block", ["surface", "transfer", "pool"])
def test_the_tick_that_one_coupled_block_states_holds_for_all(block):
    end = run(SOAKING, f"{block}.tick_duration=0.25", "rtol=1e-12").isel(tick=-1)
    assert end.transfer_moved == pytest.approx(1 - math.exp(-0.3 * 5), rel=1e-12)
    assert end.surface_apart_amount == pytest.approx(math.exp(-0.1 * 20), rel=1e-12)


def test_a_model_shares_the_tick_under_any_values():
    model = wardian.Model(yaml.safe_load(SOAKING), ["pool.tick_duration=0.25", "rtol=1e-8"])
    for values, dose in ({"transfer.rate": 0.1}, 0.5), ({"pool.tick_duration": 0.5}, 3):
        assert model.run(values).transfer_moved[-1] == pytest.approx(1 - math.exp(-dose))


def test_coupled_blocks_with_two_ticks_are_refused_unless_stepping_is_fixed():
    ticks = "surface.tick_duration=0.25", "pool.tick_duration=0.5"
    assert "pool.tick_duration = 0.5: differs from surface.tick_duration" in refusal(
        SOAKING, *ticks
    )
    moved = run(SOAKING, *ticks, "stepping=fixed").transfer_moved[-1]
    assert moved == pytest.approx(1 - math.exp(-0.3 * 20), rel=1e-12)


FED = """
    ticks: 300
    grid: {nx: 1, nz: 1}
    processes: [pool, network]
    pool: {resources: {salt: {}}, sources: {drip: {resource: salt, rate: 2}}}
    network:
      tick_duration: 0.01
      species: {salt: {stock: pool.salt}}
      reactions: {loss: {equation: salt ->, k: 0.4}}
"""


def test_a_pool_takes_the_tick_of_the_network_that_lives_in_it():
    end = run(FED).pool_concentration[-1].item()
    assert end == pytest.approx(5 * (1 - math.exp(-1.2)), rel=0.003)


def test_a_coupling_that_only_a_table_shows_is_not_run_on_two_ticks():
    Path("species.csv").write_text("name,stock\nsalt,pool.salt\n")
    assert "differs from pool.tick_duration" in refusal(
        FED, "~network.species.salt", "network.tables.species=species.csv"
    )


BOX = """
    processes: [network]
    ticks: 4
    network: {parameters: {loss: 0.2}, species: {a: {initial: 1, change: -loss * a}}}
"""


def test_a_box_is_recorded_at_every_tick():
    tide = "network.species.a.change='pi / 12 * cos(pi * t / 6)'"
    level = run(BOX, "ticks=1200", tide, "~network.parameters.loss").network_concentration
    assert (level.min(), level.max()) == pytest.approx((0.5, 1.5), abs=1e-4)


@pytest.mark.parametrize(("ticks", "snapshots"), [(99_999, 100_000), (10**9, 99_992)])
def test_a_box_has_at_most_100_000_snapshots(ticks, snapshots):
    model = wardian.Model(yaml.safe_load(BOX), [f"ticks={ticks}"])
    assert model.scenario.settings.snapshots == snapshots


GRID = "ticks: 2\ngrid: {nx: 2, nz: 2}\n"
PLAIN_RATES = {
    "surface.decay": surface("decay: 0.1"),
    "surface.diffusion": surface("diffusion: [[1, 1]]", "nx: 2, nz: 1"),
    "surface.wind.x": surface("wind: {x: {ticks: [0, 2], values: [0, 1e-9]}}"),
    "surface.wind.z.units": surface("wind: {z: {file: wind.csv, column: speed, beyond: hold}}"),
    "surface.decay.units": surface("decay: {file: decay.npy}", "nx: 2, nz: 1"),
    "surface.humidity": surface("humidity: 40", length="ticks: 1"),
    "surface.sources.a.rate": surface("sources: {a: {mask: 1, rate: 1}}"),
    "surface.deposits.a.speed": surface("deposits: {a: {path: [[1, 1], [2, 2]], speed: 1}}"),
    "pool.resources": GRID + "processes: [pool]",
    "pool.sinks.a.rate": pool("resources: {b: {}}, sinks: {a: {resource: b, rate: 1}}"),
    "transfer.rate": SOAKING.replace("decay: 0.1", "decay: 0.1 /h"),
    "network.species.a.change": BOX,
    "network.species.file": GRID + "processes: [network]\nnetwork: {species: {file: rows.csv}}",
    "network:": "ticks: 1\nprocesses: [network]\nnetwork: {species: {a: {}}, define: {b: t}}",
}


@pytest.mark.parametrize(("key", "scenario"), PLAIN_RATES.items(), ids=PLAIN_RATES)
def test_a_plain_rate_needs_the_unit_of_a_clock_that_ticks_in_another(key, scenario):
    Path("wind.csv").write_text("tick,speed\n1,1e-9\n")
    Path("rows.csv").write_text("name,diffusion\na,0.1\n")
    np.save("decay.npy", np.ones((1, 2)))
    message = refusal(scenario, "clock.tick=1h")
    assert message.startswith(key) and "`clock.unit`" in message
    assert run(scenario, "clock.tick=1h", "clock.unit=h").status == "complete"
    assert run(scenario, "clock.tick=2s").status == "complete"


def test_a_timedelta_is_written_in_its_own_unit():
    with pytest.raises(wardian.InputError, match=r"clock\.unit"):
        wardian.run(yaml.safe_load(BOX) | {"clock": {"tick": timedelta(days=1)}})


def test_rates_with_units_need_none_of_the_clock():
    xr.DataArray(np.full((9, 9), 0.6), dims=("z", "x"), attrs={"units": "1/d"}).to_netcdf("k.nc")
    for decay in "0.6 /d", "{file: k.nc}":
        scenario = surface(f"{SPILL}, diffusion: 0, decay: {decay}", length="clock: {tick: 1 h}")
        assert run(scenario, "ticks=48").surface_amount[-1] == pytest.approx(30 * math.exp(-1.2))


def sbml_in(seconds):
    unit = f'<unit kind="second" exponent="1" scale="0" multiplier="{seconds}"/>'
    Path("m.xml").write_text(f"""<?xml version="1.0" encoding="UTF-8"?>
    <sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1">
    <model {'timeUnits="own"' if seconds else ""}>
    <listOfUnitDefinitions><unitDefinition id="own"><listOfUnits>{unit}</listOfUnits>
    </unitDefinition></listOfUnitDefinitions>
    <listOfParameters><parameter id="age" value="0" constant="false"/></listOfParameters>
    <listOfRules><rateRule variable="age"><math xmlns="http://www.w3.org/1998/Math/MathML">
    <cn>1</cn></math></rateRule></listOfRules></model></sbml>""")
    return "clock: {tick: 30 min, end: 2 h}\nprocesses: [network]\nnetwork: {sbml: m.xml}\n"


@pytest.mark.parametrize("seconds", [1, 60, 3600])
def test_an_sbml_model_counts_in_the_unit_that_it_declares(seconds, command):
    Path("s.yaml").write_text(sbml_in(seconds))
    assert command("s.yaml", "hydra.run.dir=out").dataset.network_time[-1] == 7200 / seconds
    assert command("verify", "out").status == 0


@pytest.mark.parametrize("seconds", [0.001, 60, 3600])
def test_an_sbml_model_counts_the_clocks_time_in_its_own_unit(seconds):
    Path("s.yaml").write_text(sbml_in(seconds))
    for overrides in [], ["clock.unit=d"]:
        age = wardian.run("s.yaml", overrides).network_value.sel(quantity="age")
        assert age[-1] == pytest.approx(7200 / seconds)


def test_an_sbml_model_does_not_settle_what_it_does_not_declare():
    assert "network.sbml: is per unit time" in refusal(sbml_in(0))
    beside = "processes=[network,surface]", "grid={nx:1,nz:1}", "surface.decay=1"
    assert "surface.decay" in refusal(sbml_in(60), "clock.tick=60s", *beside)


def test_supply_under_a_clock_points_to_sources():
    assert "`sources`" in refusal(surface("supply: 2", length="clock: {unit: h, end: 3}"))


def test_a_series_that_ends_early_needs_beyond(command):
    Path("feed.csv").write_text("tick,feed\n1,4\n2,1\n")
    scenario = surface("supply: {file: feed.csv, column: feed}", "nx: 1, nz: 1", "ticks: 5")
    assert "`beyond: hold`" in refusal(scenario)
    assert run(scenario, "surface.supply.beyond=hold").surface_amount[-1] == 8
    wardian.run(yaml.safe_load(scenario), ["ticks=2"], "short")
    further = command("resume", "short", "ticks=5")
    assert further.status == 2 and "ends at tick 2 of 5" in further.err


@pytest.mark.parametrize("space", [(), ("grid={nx:2,nz:1}",), ("network.integrator=euler",)])
def test_an_event_that_holds_at_the_start_must_say_whether_it_happens(space):
    pills = """
        ticks: 20
        processes: [network]
        network: {species: {n: {}}, events: {pill: {when: "rem(t, 8) < 4", set: {n: n + 1}}}}
    """
    assert "`at_start: true`" in refusal(pills, *space)
    for at_start, count in ("true", 3), ("false", 2):
        taken = run(pills, f"network.events.pill.at_start={at_start}", *space)
        assert taken.network_concentration[-1].max() == count


def test_a_deposit_off_the_grid_is_refused():
    message = refusal(surface("deposits: {a: {at: [4, -0.5]}}"))
    assert "surface.deposits.a.at = [4.0, -0.5]: lies outside the grid" in message
    for keys in "deposits: {a: {at: [9, 9]}}", "boundary: periodic, deposits: {a: {at: [40, 1]}}":
        assert run(surface(keys)).surface_amount[-1] == 10


@pytest.mark.parametrize("line", ["network.parameters.Loss=1", "network={parameters:{Loss:1}}"])
def test_an_override_may_not_add_a_parameter_that_nothing_uses(line):
    assert "Loss: is new, and no equation uses it; did you mean 'loss'?" in refusal(BOX, line)
    assert run(BOX, line, "network.define.twice='2 * Loss'").network_value[-1] == 2
    referred = run(
        BOX, "network.parameters.q=1", "network.species.a.initial=${network.parameters.q}"
    )
    assert referred.network_concentration[0] == 1


def test_nor_may_the_values_of_a_model_or_a_sweep(command):
    with pytest.raises(wardian.InputError, match="did you mean 'loss'"):
        wardian.Model(yaml.safe_load(BOX)).run({"network.parameters.los": 1.0})
    with pytest.raises(wardian.InputError, match="did you mean 'breeze'"):
        wardian.Model("trail").run({"vars.breese": 1.0})
    swept = command("-m", "vars.breese=1,2")
    assert swept.status == 2 and "did you mean 'breeze'" in swept.err
