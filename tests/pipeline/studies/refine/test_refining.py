"""`refine` against closed forms, and that a finer scenario is the same problem."""

import math

import numpy as np
import pytest

import wardian
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.refine.finer import FinerModel
from wardian.pipeline.studies.refine.refining import Refine, convergence_of
from wardian.pipeline.views.studies import refine as view
from wardian.solvers.values.refinement import Refinement


def refined(scenario, **measures):
    study = Refine(Model(scenario | {"study": {"measures": measures}}))
    return study.dataset(study.work(range(study.count)))


def on_grid(ticks, nx=2, nz=2, **blocks):
    return {"ticks": ticks, "grid": {"nx": nx, "nz": nz}, "processes": list(blocks), **blocks}


def still(**keys):
    return {"diffusion": 0, "decay": 0} | keys


@pytest.mark.filterwarnings("ignore::wardian.WardianWarning")
@pytest.mark.parametrize("clock", [None, {"unit": "min", "tick": "60 s"}])
def test_growing_consumers_are_of_first_order_in_the_tick(clock):
    eats = {"food": {"max_growth": 0.1, "half_saturation": 0}}
    scenario = on_grid(
        20,
        pool={"resources": {"food": {"initial": 10, "potential": 1}}},
        consumers={"rows": {"bug": {"eats": eats, "initial": 0.01}}},
    )
    found = wardian.refine(scenario | {"clock": clock, "stepping": "fixed"})
    assert (found.verdict.sel(measure="consumers_potential") == "noise").all()
    found = found.sel(measure="consumers_biomass")
    tick = found.sel(refined="tick")
    true_error = float(tick["value"][0]) - 4 * 0.01 * math.exp(2)
    assert float(tick.order) == pytest.approx(1, abs=0.15)
    assert float(tick.error) == pytest.approx(true_error, rel=0.2)
    assert found.verdict.sel(refined="spacing") == "noise"


def test_diffusion_is_of_second_order_in_the_spacing():
    species = {"u": {"initial": "2 + cos(3.141592653589793 * x / 8)", "diffusion": 1}}
    scenario = on_grid(2, 8, 1, network={"species": species, "rtol": 1e-6})
    end = {"variable": "network_concentration", "select": {"species": "u", "x": 0.5, "z": 0.5}}
    found = refined(scenario, end=end).sel(measure="end", refined="spacing")
    k = math.pi / 8
    exact = 2 + math.exp(-2 * k * k) * math.sin(k) / k
    assert float(found.order) == pytest.approx(2, abs=0.1)
    assert float(found.error) == pytest.approx(float(found["value"][0]) - exact, rel=0.1)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    "extra",
    [{}, {"period": 7}, {"file": 1}, {"file": 1, "period": 7}, {"file": 1, "beyond": "repeat"}],
)
def test_a_series_by_tick_keeps_its_times(tmp_path, first, extra):
    rate = {"ticks": [first, 2, 5], "values": [1, 10, 100]} | extra
    if "file" in extra:
        (tmp_path / "rate.csv").write_text(f"tick,rate\n{first},1\n2,\n5,100\n")
        rate = extra | {"file": str(tmp_path / "rate.csv"), "column": "rate"}
        rate |= {"missing": "interpolate"} | ({} if len(extra) > 1 else {"beyond": "hold"})
    surface = still(sources={"all": {"mask": 1, "rate": rate}})
    mass = refined(on_grid(23, surface=surface))["value"].values
    np.testing.assert_allclose(mass, mass[0, 0, 0], rtol=1e-12)
    assert mass[0, 0, 0] > 1000


@pytest.mark.parametrize("form", ["rows", "file", "terrain", "point"])
def test_a_field_keeps_its_place_and_a_sum_its_size(tmp_path, form):
    np.save(tmp_path / "field.npy", rows := [[0, 0, 3], [0, 0, 0]])
    initial = {
        "rows": rows,
        "file": {"file": str(tmp_path / "field.npy")},
        "terrain": {"terrain": {"water": 3}},
        "point": {"shapes": {"spot": {"kind": "point", "at": [5, 1], "value": 3}}},
    }[form]
    surface = still(initial=initial, sources={"pipe": {"at": [4.2, 1.9], "rate": 4}})
    grid = {"nx": 3, "nz": 2, "spacing": 2, "terrain": ["..~", "..."]}
    found = refined(
        on_grid(2, surface=surface) | {"grid": grid},
        cell={"variable": "surface_concentration", "select": {"x": 5.9, "z": 0}},
        column={"variable": "surface_concentration", "select": {"x": 4}},
        stock={"variable": "budget_stock", "select": {"budget": "surface_mass"}},
        amount={"variable": "surface_amount"},
    )
    for name, value in {"cell": 5, "column": 5, "stock": 5, "amount": 20}.items():
        np.testing.assert_allclose(found["value"].sel(measure=name), value, rtol=1e-12)
    assert (found.verdict == "noise").all()
    assert found.order.isnull().all()


def test_a_transfer_and_a_limited_source_move_what_they_did():
    pool = {
        "resources": {"a": {"initial": 1}, "b": {}, "c": {}},
        "sources": {"feed": {"resource": "c", "rate": 1, "budget": 6}},
    }
    found = refined(on_grid(5, pool=pool, transfer={"from": "pool.a", "to": "pool.b", "rate": 0.1}))
    values = found["value"]
    np.testing.assert_allclose(values.sel(measure="pool_mass_a"), 4 * math.exp(-0.5), rtol=1e-5)
    np.testing.assert_allclose(values.sel(measure="pool_mass_c"), 6, rtol=1e-5)
    assert (found.verdict == "noise").all()


def test_schedules_and_amounts_per_tick_keep_their_times():
    drops = {"drip": {"at": [0, 0], "start": 2, "stop": 8, "every": 3}}
    scenario = on_grid(
        9,
        surface=still(deposits=drops),
        medium={"changes": {"thaw": {"tick": 3, "permeability": 2}}},
    )
    blocks = FinerModel(Model(scenario), Refinement(ticks=4)).scenario.blocks
    drip = blocks["surface"].deposits["drip"]
    assert (drip.start, drip.stop, drip.every) == (8, 32, 12)
    assert blocks["medium"].changes["thaw"].tick == 9
    vessel = {"charge": {"N2": 1}, "heat": 8, "ambient": {"temperature": 300, "conductance": 2}}
    model = Model({"ticks": 1, "processes": ["vessel"], "vessel": vessel})
    finer = FinerModel(model, Refinement(ticks=4)).scenario.blocks["vessel"]
    assert (finer.heat, finer.ambient.conductance, finer.time_scale.multiplier) == (2, 0.5, 15)


@pytest.mark.parametrize(("clock", "peak"), [(None, 6), ({"tick": 0.5}, 3)])
def test_the_time_of_a_maximum_is_in_the_scenarios_own_units(clock, peak):
    network = {"species": {"u": {"change": "3 - t"}}} | ({} if clock else {"tick_duration": 0.5})
    found = refined(
        {"ticks": 10, "clock": clock, "processes": ["network"], "network": network},
        when={"variable": "network_concentration", "reduce": "time_of_max"},
        course={"variable": "network_concentration", "reduce": "none"},
    )
    np.testing.assert_allclose(found["value"].sel(measure="when", refined="tick"), peak)
    assert found.verdict.sel(measure="course", refined="tick") == "series"
    assert "The spacing was not refined: the scenario has no grid." in view.notes(found)


def test_what_is_per_tick_or_per_cell_is_named_and_gives_no_number():
    speckle = {"shapes": {"speckle": {"kind": "noise", "value": 1}}}
    found = refined(on_grid(2, surface=still(supply=1, initial=speckle)))
    assert found.obstacle.values[0].startswith("surface.supply: is defined per tick")
    assert found.obstacle.values[1].startswith("surface.initial.shapes.speckle: is drawn per cell")
    assert found.error.isnull().all()
    assert found["value"].sel(level=[1, 2]).isnull().all()
    assert not list(view.tables(found))


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([1, 2, 3], "diverges"),
        ([1, 2, 4], "diverges"),
        ([1, 2, 1.5], "erratic"),
        ([1, 2, 2], "erratic"),
        ([1, 1, 2], "erratic"),
        ([1, 2, math.inf], "not finite"),
    ],
)
def test_values_that_do_not_converge_give_no_error(values, verdict):
    found = convergence_of(values, 1e-9)
    assert found.verdict == verdict
    assert math.isnan(found.order)
    assert math.isnan(found.error)


@pytest.mark.parametrize("values", [[-100, -99.997, -99.993], [100, 99.993, 99.996]])
def test_changes_that_give_no_order_are_shown_with_their_size(values):
    scenario = {"ticks": 1, "processes": ["network"], "network": {"species": {"a": {}}}}
    found = refined(scenario, a={"variable": "network_amount"})
    verdict, place = convergence_of(values, 1e-9).verdict, {"measure": "a", "refined": "tick"}
    found["value"].loc[place], found["verdict"].loc[place] = values, verdict
    [table] = view.tables(found)
    assert f"{verdict}, within 0.007%" in table.rows[0]
    assert view.notes(found)[0].endswith("The three runs differ by at most 0.007%.")
