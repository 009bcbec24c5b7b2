"""The network as a block: what its rows mean, its outputs, its budgets and the contract."""

import dataclasses
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

import wardian
from wardian.solvers import Grid
from wardian.solvers.network import Network, NetworkConfig
from wardian.testing import check_process

POND = {
    "tick_duration": 0.25,
    "species": {
        "nutrient": {"initial": 4, "contains": {"N": 1}},
        "algae": {"initial": "half / 3", "contains": {"N": 1}},
    },
    "parameters": {"half": 0.3, "light": {"ticks": [0, 5], "values": [1.5, 1.0]}},
    "define": {"a_growth": "light * limitation", "limitation": "nutrient / (half + nutrient)"},
    "reactions": {
        "growth": {"equation": "nutrient -> algae", "rate": "a_growth * algae"},
        "loss": {"equation": "algae -> nutrient", "k": 0.2},
    },
    "events": {"harvest": {"when": "algae > 0.5", "set": {"algae": "algae / 2"}}},
}
GRID = Grid(nx=5, nz=3, spacing=0.5)


def network(grid=None, **block):
    return Network(NetworkConfig(**block), grid)


def run(block, *overrides, ticks=12, **others):
    scenario = {"ticks": ticks, "processes": ["network"], "network": block} | others
    return wardian.run(scenario, list(overrides))


def by_label(process, name, dimension="species"):
    return dict(zip(process.labels()[dimension], process.read(name).tolist(), strict=True))


@pytest.mark.filterwarnings("ignore:.*Euler's step")
@pytest.mark.parametrize("grid", [None, GRID], ids=["box", "grid"])
@pytest.mark.parametrize("integrator", ["auto", "euler"])
def test_it_keeps_the_contract(grid, integrator):
    check_process(lambda: network(grid, **POND, integrator=integrator))


def test_mass_action_follows_its_closed_forms():
    starts = {"A": 1, "B": 0, "C": 3, "D": 0, "E": 0, "F": 2, "G": 1, "H": 0, "R": 4}
    process = network(
        rtol=1e-10,
        species={name: {"initial": v, "fixed": name == "F"} for name, v in starts.items()},
        parameters={"share": 0.25},
        reactions={
            "pairing": {"equation": "A + A -> B", "k": 0.5},
            "both_ways": {"equation": "C <-> D", "k": 2, "k_reverse": 1},
            "arrival": {"equation": "-> 2E", "k": 0.75},
            "catalysed": {"equation": "F + G -> share H + (1 - share) * G", "k": 1},
            "root": {"equation": "0.5 R ->", "k": 1},
        },
    )
    process.advance(1)
    c, g = 1 + 2 * math.exp(-3), math.exp(-0.5)
    expected = {"A": 0.5, "B": 0.25, "C": c, "D": 3 - c, "E": 1.5, "F": 2, "G": g, "H": 1 - g}
    assert by_label(process, "concentration") == pytest.approx(expected | {"R": 1.75**2}, rel=1e-8)
    assert by_label(process, "extent", "reaction")["both_ways"] == pytest.approx(3 - c)


def test_names_that_other_languages_reserve_are_only_names():
    Path("names.yaml").write_text(
        "ticks: 1\nprocesses: [network]\nnetwork:\n"
        "  species:\n"
        "    NO: {initial: 1, contains: {N: 1}}\n"
        "    N: {contains: {N: 1}}\n"
        "    E1: {}\n    x: {change: t}\n    α: {change: lambda * time() + exp}\n"
        "  parameters: {on: 2, t: 3, lambda: 4, exp: 1}\n"
        "  reactions:\n"
        "    off: {equation: NO -> N + 2E1, k: on}\n",
        "utf-8",
    )
    last = wardian.run("names.yaml").network_concentration.isel(tick=-1).to_series().to_dict()
    gone = 1 - math.exp(-2)
    expected = {"NO": 1 - gone, "N": gone, "E1": 2 * gone, "x": 3, "α": 3}
    assert last == pytest.approx(expected, rel=1e-5)


def test_the_order_of_rows_changes_no_bit():
    backwards = {
        k: dict(reversed(v.items())) if isinstance(v, dict) else v for k, v in POND.items()
    }
    one, other = network(**POND), network(**backwards)
    one.advance(12)
    other.advance(12)
    for name in one.variables():
        assert one.read(name).tobytes() == other.read(name).tobytes()


def test_other_numbers_share_the_model_but_not_the_results():
    def decay(start, k):
        reactions = {"loss": {"equation": "A ->", "k": k}}
        return network(species={"A": {"initial": start}}, reactions=reactions)

    slow, fast = decay(1, 0.5), decay(3, "2")
    assert slow._model is fast._model
    for process, expected in (slow, math.exp(-0.5)), (fast, 3 * math.exp(-2)):
        process.advance(1)
        assert process.read("amount")[0] == pytest.approx(expected, rel=1e-5)


def test_a_parameter_that_a_script_sets_holds_in_a_pickle_too():
    process = network(species={"A": {"change": "inflow"}}, parameters={"inflow": 1})
    process.advance(2)
    process.set_series("parameters.inflow", 10)
    process.advance(1)
    twin = pickle.loads(pickle.dumps(process))
    for each in process, twin:
        each.advance(1)
        assert each.read("amount")[0] == pytest.approx(22)
    with pytest.raises(wardian.InputError, match=r"did you mean 'parameters\.inflow'"):
        process.set_series("parameters.inflw", 1)


def test_outputs_on_a_grid_count_the_area_of_cells():
    process = network(
        GRID,
        species={"A": {"initial": "x + slope * z"}, "B": {}},
        parameters={"slope": np.arange(15.0).reshape(3, 5)},
        define={"both": "A + B + t", "one": 1},
        reactions={"turn": {"equation": "A -> B", "k": 1}},
    )
    start = GRID.x + np.arange(15.0).reshape(3, 5) * GRID.z[:, None]
    process.advance(1)
    turned = start.sum() * 0.25 * (1 - math.exp(-1))
    assert process.read("amount")[1] == pytest.approx(turned, rel=1e-5)
    assert process.read("extent")[0] == pytest.approx(turned, rel=1e-5)
    np.testing.assert_allclose(process.read("value"), [start + 1, np.ones((3, 5))])


def test_the_clock_gives_the_tick():
    result = run({"species": {"A": {"change": 1}}}, ticks=4, clock={"unit": "d", "tick": "6 h"})
    assert result.network_time[-1] == 1
    assert result.network_amount[-1, 0] == pytest.approx(1)


def test_a_dimension_is_prefixed_only_where_another_block_has_it():
    assert run(POND).network_extent.dims == ("tick", "reaction")
    blocks = "surface,transfer_infiltration,transfer_mineralisation,pool,flora,network"
    added = f"processes=[{blocks}]", "+network={space: box, species: {A: {}}}"
    both = wardian.run("terrarium", ["ticks=0", *added])
    assert both.network_amount.dims == ("tick", "network_species")
    assert "species" in both.dims


def test_a_total_books_only_what_open_reactions_and_fixed_species_bring():
    holds = {"contains": {"N": 2}}
    process = network(
        species={"A": {"initial": 9} | holds, "B": holds, "air": {"fixed": True} | holds, "C": {}},
        reactions={
            "closed": {"equation": "A -> B", "rate": 1},
            "fixing": {"equation": "air -> A", "rate": 0.5},
            "escape": {"equation": "A -> C", "rate": 0.125, "open": True},
        },
    )
    process.advance(2)
    budget = process.budgets()["total_N"]
    assert (budget.initial, budget.stock, budget.flows["reacted"]) == pytest.approx((18, 19.5, 1.5))


@pytest.mark.parametrize("grid", [None, GRID], ids=["box", "grid"])
@pytest.mark.parametrize("integrator", ["explicit", "implicit"])
def test_a_species_that_rises_and_returns_to_nothing_passes_the_audit(grid, integrator):
    species = {"A": {"change": "1e6 * exp(-t) - 2 * A", "signed": True}}
    process = network(grid, species=species, integrator=integrator, tick_duration=20)
    process.advance(4)
    assert process.budgets()["A"].error < 1e-10


def test_a_leak_in_a_reaction_fails_the_run(monkeypatch):
    honest = Network._engine_for

    def leaking(self, *arguments):
        model = self._model
        growth, *others = model.fluxes
        (algae, _), nutrient = growth.terms
        growth = growth._replace(terms=[(algae, model.graph.constant(1 - 1e-7)), nutrient])
        self._model = dataclasses.replace(model, fluxes=[growth, *others])
        return honest(self, *arguments)

    monkeypatch.setattr(Network, "_engine_for", leaking)
    with pytest.raises(wardian.RunFailed, match=r"network_algae.*network_total_N") as failure:
        run(POND)
    assert "network_nutrient" not in str(failure.value)


def test_a_leak_in_an_event_fails_the_run(monkeypatch):
    def leaking(self, first, count):
        engine = self._engine
        before = engine.flows["events"].copy()
        refusal = engine.take_ticks(first, count)
        engine.states[:] += 1e-7 * (engine.flows["events"] - before)
        engine.changed()
        return refusal

    monkeypatch.setattr(Network, "take_ticks", leaking)
    assert run(POND | {"events": {}}).conservation_status == "passed"
    with pytest.raises(wardian.RunFailed, match="network_algae in tick 7"):
        run(POND)


def test_an_event_that_is_true_from_the_start_happens_only_if_asked():
    def dosed(**more):
        events = {"dose": {"when": "t >= 0", "set": {"A": 5}} | more}
        process = network(species={"A": {}}, events=events)
        process.advance(1)
        return process.read("amount")[0]

    assert (dosed(at_start=True), dosed(at_start=False)) == (5, 0)
    with pytest.raises(wardian.InputError, match=r"events\.dose\.when.*is true from the start"):
        dosed()


@pytest.mark.parametrize("integrator", ["auto", "implicit"])
def test_a_tiny_seed_grows(integrator):
    species = {"N": {"initial": 1e-20, "change": "N * (1 - N)"}}
    process = network(species=species, integrator=integrator)
    process.advance(46)
    assert process.read("amount")[0] == pytest.approx(1 / (1 + 1e20 * np.exp(-46)), rel=1e-4)


def test_a_large_network_audits_every_species_but_itemises_few(command):
    species = {f"S{index}": {"initial": 1, "contains": {"N": 1}} for index in range(130)}
    scenario = {"ticks": 1, "processes": ["network"], "network": {"species": species}}
    with wardian.run(scenario, output="large.nc") as result:
        assert result.sizes["budget"] == 131
        assert result.conservation_network_total_N_final == 130
        assert sum(name.endswith("_tolerance") for name in result.attrs) == 100
    assert "and 31 more" in command("report", "large.nc").out
