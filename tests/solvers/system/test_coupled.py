"""Continuous blocks as one system: against SciPy, under the audit, and to the bit."""

import re

import numpy as np
import pytest
from references import coupled

import wardian
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.studies.model import Model
from wardian.solvers.contract.state import copied
from wardian.solvers.system import stencil, terms


@pytest.mark.filterwarnings("ignore:surface.obstacles")
@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5, 7])
def test_a_random_scenario_agrees_with_scipy_at_any_tick_and_in_any_order(seed):
    given = coupled.scenario(seed)
    expected = coupled.solution(given, [0, 1, 2, 3, 4])
    peaks = np.abs(expected).max(axis=(0, 2, 3), keepdims=True)
    for ticks in 4, 40:
        found = coupled.fields_of(wardian.run(coupled.on_ticks(given, ticks)))
        assert (np.abs(found - expected) <= 1e-3 * peaks).all()
        assert found.min() >= 0
    backwards = coupled.on_ticks(given | {"processes": given["processes"][::-1]}, ticks)
    assert np.array_equal(coupled.fields_of(wardian.run(backwards)), found)


EVERYTHING = coupled.on_ticks(coupled.scenario(8), 40)
EVERYTHING["surface"] |= {"decay": 0.3, "diffusion": 0.2, "boundary": {"value": 1}}
EVERYTHING["pool"]["sinks"]["tap"]["rate"] = 0.2
EVERYTHING["pool"]["resources"]["sugar"]["diffusion"] = 0.1
EVERYTHING["consumers"]["rows"]["yeast"]["motility"] = 0.1
EVERYTHING["network"]["species"]["algae"]["diffusion"] = 0.1


def broken_budgets():
    with pytest.raises(wardian.RunFailed) as failed:
        wardian.run(EVERYTHING)
    return set(re.findall(r"broke the budget (\w+)", str(failed.value)))


@pytest.mark.parametrize(
    ("flux", "field", "budget"),
    [
        ("decay", "surface", "surface_mass"),
        ("sources", "surface", "surface_mass"),
        ("transfer", "surface", "surface_mass"),
        ("transfer", "pool.water", "pool_mass_water"),
        ("sources.feed", "pool.sugar", "pool_mass_sugar"),
        ("sinks.drain", "pool.water", "pool_mass_water"),
        ("sinks.tap", "pool.acid", "pool_mass_acid"),
        ("conversions.sour", "pool.acid", "pool_mass_acid"),
        ("consumers.rows.yeast.eats.sugar", "pool.sugar", "pool_mass_sugar"),
        ("consumers.rows.yeast.eats.sugar", "consumers.yeast", "consumers_biomass"),
        ("consumers.rows.yeast.mortality", "consumers.yeast", "consumers_biomass"),
        ("grow", "algae", "network_algae"),
        ("grow", "pool.water", "pool_mass_water"),
    ],
)
def test_a_leak_in_a_flux_is_caught_and_named(monkeypatch, flux, field, budget):
    add_flux = terms.Terms.add_flux

    def leaking(self, name, rate, changes, *rest):
        scaled = {s: c * (0.9 if self.fields[s].name == field else 1) for s, c in changes.items()}
        add_flux(self, name, rate, scaled if name == flux else changes, *rest)

    monkeypatch.setattr(terms.Terms, "add_flux", leaking)
    assert broken_budgets() - {"pool_potential"} == {budget}


@pytest.mark.parametrize("rtol", [1e-4, 1e-7])
@pytest.mark.parametrize(
    ("field", "budget"),
    [
        ("surface", "surface_mass"),
        ("pool.sugar", "pool_mass_sugar"),
        ("consumers.yeast", "consumers_biomass"),
        ("algae", "network_algae"),
    ],
)
def test_a_leak_between_cells_is_caught_and_named(monkeypatch, field, budget, rtol):
    flux = stencil.Face.flux

    def leaking(self):
        share = 0.99 if self._side and self._terms.fields[self._state].name == field else 1.0
        return self._graph.mul(self._graph.constant(share), flux(self))

    monkeypatch.setattr(stencil.Face, "flux", leaking)
    monkeypatch.setitem(EVERYTHING, "rtol", rtol)
    monkeypatch.setitem(EVERYTHING["network"], "integrator", "implicit" if rtol > 1e-5 else "auto")
    assert broken_budgets() - {"pool_potential"} == {budget}


def test_an_event_that_is_not_booked_is_caught_and_named(monkeypatch):
    model = terms.Terms.model

    def forgetting(self, *rest):
        self.event_books.clear()
        return model(self, *rest)

    monkeypatch.setattr(terms.Terms, "model", forgetting)
    assert "network_algae" in broken_budgets()


def test_a_trade_that_one_side_books_wrongly_is_caught_and_named(monkeypatch):
    trade = terms.Terms.trade
    monkeypatch.setattr(terms.Terms, "trade", lambda *given: trade(*given)[1:])
    with pytest.raises(
        wardian.RunFailed, match=r"transfer disagrees with pool about water\.returned"
    ):
        wardian.run(EVERYTHING)


APART = {
    "ticks": 40,
    "grid": {"nx": 21, "nz": 9},
    "processes": ["network"],
    "network": {
        "tick_duration": 0.1,
        "species": {
            "a": {"initial": "1 + x / 9", "change": "a * (1 - b) - 10^(z/2) * (a - c)"},
            "b": {"initial": 0.5, "change": "b * (a - 1)"},
            "c": {"change": "10^(z/2) * (a - c)"},
        },
        "events": {"cull": {"when": "b > 1.5", "set": {"b": "b / 2"}}},
    },
}


@pytest.mark.parametrize("given", [EVERYTHING, APART], ids=["coupled", "apart"])
def test_the_bits_depend_on_no_threads_snapshots_or_resume(given):
    digests = {
        wardian.run(given, [f"threads={threads}", f"output.every={every}"]).state_digest
        for threads, every in [(1, 1), (2, 7), (3, 40)]
    }
    first, second = (Simulation(Model(given).scenario) for _ in range(2))
    for _ in range(8):
        assert first.advance(5) is None
        second.restore({block: copied(state) for block, state in first.state().items()})
        first, second = second, first
    assert digests == {first.state_digest()}


def test_a_model_split_over_blocks_agrees_with_the_same_equations_in_one_network():
    common = {"clock": {"unit": "h", "tick": 5, "end": 60}, "grid": {"nx": 6, "nz": 1}}
    start = [[0.2, 0, 0, 0, 0, 0]]
    uptake = {"max_growth": 0.4, "half_saturation": 0.3}
    blocks = {
        "processes": ["pool", "consumers", "transfer"],
        "pool": {
            "resources": {"food": {"initial": 2, "diffusion": 0.4}, "dead": {}},
            "sources": {"feed": {"resource": "food", "rate": 0.05}},
        },
        "consumers": {
            "rows": {
                "bug": {
                    "initial": start,
                    "eats": {"food": uptake},
                    "mortality": 0.1,
                    "remains": "dead",
                    "motility": 0.02,
                }
            }
        },
        "transfer": {"from": "pool.dead", "to": "pool.food", "rate": 0.3},
    }
    network = {
        "species": {
            "food": {"initial": 2, "diffusion": 0.4, "change": 0.05},
            "dead": {},
            "bug": {"initial": start, "diffusion": 0.02},
        },
        "reactions": {
            "eat": {"equation": "2 food -> bug", "rate": "0.4 * bug * food / (0.3 + food)"},
            "die": {"equation": "bug -> dead", "k": 0.1},
            "rot": {"equation": "dead -> food", "k": 0.3},
        },
    }
    split = wardian.run(common | blocks)
    whole = wardian.run(common | {"processes": ["network"], "network": network})
    fields = [split.consumers_biomass.values, split.pool_concentration.values]
    assert np.concatenate(fields, axis=1) == pytest.approx(
        whole.network_concentration.values, abs=2e-4
    )
