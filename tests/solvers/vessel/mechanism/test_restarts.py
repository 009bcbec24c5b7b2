"""A vessel that a study restarts under other factors is the same as one that is built anew."""

import warnings

import pytest
from references.cantera_twin import DATA

import wardian
from wardian.pipeline.studies import simulation_cache
from wardian.pipeline.studies.measures import Measures
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.trial import trial
from wardian.solvers.vessel.mechanism import chemistry
from wardian.solvers.vessel.mechanism.tables import RateFactors

KEYS = "vessel.reactions.r3.factor", "vessel.reactions.r11.factor", "vessel.reactions.r22.factor"


def build(ticks=5, **more):
    vessel = {
        "mechanism": str(DATA / "h2o2.yaml"),
        "temperature": 1200,
        "pressure": 101325,
        "mixture": {"H2": 2, "O2": 1, "N2": 3.76},
        "tick_seconds": 3e-5,
    }
    names = "vessel_temperature", "vessel_rate", "vessel_extent"
    study = {"measures": {f"of_{name}": {"variable": name, "reduce": "none"} for name in names}}
    with warnings.catch_warnings(action="ignore"):
        model = Model(
            {"ticks": ticks, "processes": ["vessel"], "vessel": vessel | more, "study": study}
        )
        return model, Measures(model).selections


def outcome(model, selections, values):
    found = trial(model, values, selections)
    series = [row.tobytes() for row in found.series]
    return found.failure, repr(found.conservation_max_error), found.warnings, series


@pytest.fixture
def restarts(monkeypatch):
    calls, change = [], RateFactors.change_to
    monkeypatch.setattr(RateFactors, "change_to", lambda *given: calls.append(change(*given)))
    return calls


@pytest.mark.parametrize(
    ("more", "warned"),
    [
        ({}, []),
        ({"ticks": 0, "mixture": {"H": 1, "O2": 1}}, []),
        ({"integrator": "auto", "tick_seconds": 1e-6}, []),
        ({"temperature": 3600, "isothermal": True}, ["vessel.extrapolate"]),
    ],
)
def test_a_restart_gives_the_bits_warnings_and_refusals_of_a_new_build(more, warned, restarts):
    (model, selections), (other, _) = build(**more), build(**more)
    rows = [(1, 1, 1), (2, 0.5, 1), (1, 3, 9), (1, 0, 1), (1, 1, 1), (1, 2, 1), (-1, 1, 1)]
    found = []
    for row in rows:
        values = dict(zip(KEYS, map(float, row), strict=True))
        simulation_cache._cache.pop(other, None)
        found.append(outcome(model, selections, values))
        assert found[-1] == outcome(other, selections, values), values
    assert len(restarts) == 3
    assert found[0] == found[4] != found[1]
    assert [text.partition(":")[0] for text in found[2][2]] == warned
    assert "at least 0" in found[-1][0]


def test_twins_that_a_factor_puts_in_order_are_built_anew(restarts):
    twin = {"equation": "N2O4 <=> 2 NO2", "rate": {"A": 1.0}, "basis": "activity"}
    gas = {"mechanism": None, "mixture": {"N2O4": 1}, "temperature": 300}
    model, selections = build(**gas, reactions={"a": twin, "b": twin})
    for factor in 0.5, 2.0:
        assert not outcome(model, selections, {"vessel.reactions.a.factor": factor})[0]
    assert not restarts


@pytest.mark.parametrize(
    "values",
    [
        {"temperature": 1300.0, "pressure": 2e5},
        {"reactions.r11.rate.A": 1e9},
        {"substances.H.reference_pressure": 5e4},
        {"phase": "ohmech"},
    ],
)
@pytest.mark.filterwarnings("ignore:.*run longer")
def test_a_model_reuses_its_mechanism_and_other_values_leave_no_trace(values, monkeypatch):
    def digest(model, values):
        run = model.run({f"vessel.{key}": value for key, value in values.items()})
        return run.attrs["state_digest"]

    model, _ = build()
    own = digest(model, {})
    overrides = [f"++vessel.{key}={value}" for key, value in values.items()]
    fresh = wardian.run(model.tree, overrides).attrs["state_digest"]
    assert digest(model, values) == fresh
    assert (fresh == own) == ("phase" in values)
    monkeypatch.setattr(chemistry, "build_step", None)
    assert digest(model, {}) == own
