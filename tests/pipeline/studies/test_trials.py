"""Parameters, selections and measures, against first-order decay."""

from dataclasses import replace

import numpy as np
import pytest

from wardian import InputError
from wardian.pipeline.studies.measures import Measures
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.parameters import parameters_of
from wardian.pipeline.studies.trial import trial

K = "network.parameters.k"


def decay(**study):
    network = {
        "species": {"A": {"initial": 1, "change": "-k * A"}, "B": {"initial": 2}},
        "parameters": {"k": 0.1},
    }
    return Model({"ticks": 10, "processes": ["network"], "network": network, "study": study})


def of_a(reduce, label="A"):
    return {"variable": "network_concentration", "select": {"species": label}, "reduce": reduce}


def test_measures_see_every_tick():
    rows = {kind: of_a(kind) for kind in ("none", "last", "mean", "max", "time_of_max")}
    rows |= {"all": {"variable": "network_amount"}, "stock": {"variable": "budget_stock"}}
    model = decay(measures=rows)
    measures = Measures(model)
    found = measures.reduced(trial(model, {K: 0.3}, measures.selections))
    exact = np.exp(-0.3 * np.arange(11))
    stock = float(model.run({K: 0.3}).budget_stock[-1].sum())
    expected = [exact, exact[-1], exact[1:].mean(), 1, 0, exact[-1] + 2, stock]
    for name, value in zip(rows, expected, strict=True):
        assert found[name] == pytest.approx(value, rel=1e-4), name


def test_a_refused_value_fails_the_trial():
    model = decay(measures={"a": of_a("last")})
    outcome = trial(model, {"network.rtol": -1.0}, Measures(model).selections)
    assert outcome.status == "failed"
    assert "rtol" in outcome.failure
    assert np.isnan(outcome.series[0]).all()


def test_a_wrong_label_is_refused():
    with pytest.raises(InputError, match=r"study\.measures\.a\.select\.species"):
        Measures(decay(measures={"a": of_a("last", "C")}))


def test_a_log_scale_has_the_geometric_mean_in_its_middle():
    (k,) = parameters_of(decay(vary={"k": {"key": K, "low": 0.01, "high": 100, "scale": "log"}}))
    assert (k.start, k.from_unit(0.5), k.to_unit(10)) == pytest.approx((0.1, 1, 0.75))


def test_a_bound_that_the_key_does_not_take_is_refused():
    with pytest.raises(InputError, match=r"study\.vary\.r\.high"):
        parameters_of(
            decay(vary={"r": {"key": "network.rtol", "low": 1e-9, "high": 5}}).with_values(
                {"network.rtol": 1e-6}
            )
        )


def test_a_leak_fails_the_trial(monkeypatch):
    model = decay(measures={"a": of_a("last")})
    selections, simulation = Measures(model).selections, model.simulation_with({})
    network = simulation.processes["network"]
    honest = network.budgets

    def leaking():
        return {n: replace(b, stock=b.stock + network.tick) for n, b in honest().items()}

    monkeypatch.setattr(network, "budgets", leaking)
    monkeypatch.setattr(model, "simulation_with", lambda *_: simulation)
    outcome = trial(model, {}, selections)
    assert "broke the budget" in outcome.failure
    assert outcome.conservation_max_error > 0.1
