"""A trial that restarts the last one's simulation is the same as one that builds anew."""

import numpy as np
import pytest

from wardian.pipeline.studies import simulation_cache
from wardian.pipeline.studies.measures import Measures
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.trial import trial
from wardian.solvers.network.box.engine import BoxEngine

K, N = "network.reactions.join.k", "network.parameters.n"
KEYS = K, "network.parameters.feed", "network.species.A.initial"
LIGHT = {"ticks": [0, 5], "values": [1.0, 0.2]}


def build(**more):
    network = {
        "species": {
            "A": {"initial": 1, "change": "feed * light"},
            "B": {"initial": "1 / feed"},
            "C": {"change": "-rtol * C"},
        },
        "parameters": {"feed": 0.1, "n": 1, "rtol": 0.2, "light": LIGHT},
        "define": {"both": "A + feed * C"},
        "reactions": {"join": {"equation": "A + B -> n C", "k": 0.3}},
        "events": {"dose": {"when": "A < 0.5", "set": {"B": "B + 1"}, "at_start": True}},
    }
    names = "network_concentration", "network_value", "network_extent"
    measures = {f"of_{name}": {"variable": name, "reduce": "none"} for name in names}
    study = {"measures": measures}
    return Model({"ticks": 12, "processes": ["network"], "network": network | more, "study": study})


def outcome(model, values, selections):
    found = trial(model, values, selections)
    series = [row.tobytes() for row in found.series]
    return found.failure, repr(found.conservation_max_error), found.warnings, series


@pytest.fixture
def restarts(monkeypatch):
    calls, restart = [], BoxEngine.restart
    monkeypatch.setattr(BoxEngine, "restart", lambda *given: calls.append(restart(*given)))
    return calls


@pytest.mark.parametrize("integrator", ["auto", "implicit"])
def test_a_restart_gives_the_bits_warnings_and_refusals_of_a_new_build(integrator, restarts):
    model, other = build(integrator=integrator), build(integrator=integrator)
    selections = Measures(model).selections
    rows = (10 ** np.random.default_rng(0).uniform([-2, -2, -1], [4, 0, 1], (24, 3))).tolist()
    rows[4][1], rows[8][2], rows[12][0], rows[16][0], rows[20][2] = 0.0, -1.0, np.inf, -50.0, "x +"
    found = []
    for row in rows:
        values = dict(zip(KEYS, row, strict=True))
        simulation_cache._cache.pop(other, None)
        found.append(outcome(model, values, selections))
        assert found[-1] == outcome(other, values, selections), values
    assert len(restarts) >= 12
    assert "not finite" in found[4][0]
    assert "starts at -1" in found[8][2][0]
    assert all(found[index][0] for index in (12, 20))
    fresh = model.run(values).attrs["state_digest"]
    assert simulation_cache._cache[model].simulation.state_digest() == fresh


@pytest.mark.parametrize("key", [N, "network.rtol", "network.tick_duration"])
def test_only_what_shapes_the_build_is_built_anew(key, restarts):
    model = build()
    selections = Measures(model).selections
    outcome(model, {key: 0.01}, selections)
    assert outcome(model, {key: 0.02}, selections) == outcome(build(), {key: 0.02}, selections)
    assert bool(restarts) == (key == N)


def test_a_reference_follows_the_value_that_it_names():
    define = {"both": "${network.reactions.join.k}"}
    model = build(define=define)
    selections = Measures(model).selections
    outcome(model, {K: 0.1}, selections)
    fresh = outcome(build(define=define), {K: 0.2}, selections)
    assert outcome(model, {K: 0.2}, selections) == fresh


def test_other_keys_leave_no_trace():
    model = build()
    selections = Measures(model).selections
    outcome(model, {K: 5.0}, selections)
    assert outcome(model, {KEYS[1]: 0.2}, selections) == outcome(
        build(), {KEYS[1]: 0.2}, selections
    )


def test_a_leak_in_a_restarted_run_fails_it(monkeypatch):
    def leaking(box, seed):
        restart(box, seed)
        box.states[0] *= 0.999

    model, restart = build(events={}), BoxEngine.restart
    selections = Measures(model).selections
    monkeypatch.setattr(BoxEngine, "restart", leaking)
    assert trial(model, {K: 0.1}, selections).status == "complete"
    assert "broke the budget network_A" in trial(model, {K: 0.2}, selections).failure
