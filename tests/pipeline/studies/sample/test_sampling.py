import pickle
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml

import wardian
from wardian.pipeline.studies.sample.designs import Design
from wardian.pipeline.studies.sample.sensitivity import indices_of
from wardian.pipeline.views.figure.layout import figure_of
from wardian.pipeline.views.studies import sample as view
from wardian.solvers.network import Network

FIRST_ORDER, TOTAL_ORDER = [0.3139, 0.4424, 0], [0.5576, 0.4424, 0.2437]
LEFT = {"variable": "network_concentration", "select": {"species": "A"}}
RATE = {"key": "network.reactions.decay.k", "low": 0.1, "high": 2}
START = {"key": "network.species.A.initial", "low": 1, "high": 100, "scale": "log"}


def rate_in_use(network):
    """Not the config's, which stays as it was when a study restarts the block."""
    parameters = network._parameters
    return parameters.numbers(0)[parameters.names.index("reactions.decay.k")]


def decay(**study):
    """A is start · exp(-rate · t), up to t = 2."""
    return {
        "clock": {"tick": 0.5, "unit": "d", "end": 2},
        "processes": ["network"],
        "network": {
            "species": {"A": {"initial": 3, "contains": {"C": 1}}, "B": {"contains": {"C": 1}}},
            "parameters": {"unused": 1, "zero": 0},
            "reactions": {"decay": {"equation": "A -> B", "k": 0.7}},
            "rtol": 1e-9,
        },
        "study": {"vary": {"rate": RATE, "start": START}, "measures": {"left": LEFT}, "samples": 16}
        | study,
    }


def ishigami(samples):
    design = Design("saltelli", samples, 3, 0)
    a, b, c = np.pi * (2 * np.array([design.point(i) for i in range(design.count)]).T - 1)
    return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


def test_the_indices_of_ishigami_are_the_known_ones_and_lie_within_their_bounds():
    values = ishigami(2048)
    found = indices_of(np.array([values, 1e-200 * values]), 3, 1e-9, 0)
    for order, known in ("first_order", FIRST_ORDER), ("total_order", TOTAL_ORDER):
        np.testing.assert_allclose(found[order], [known, known], atol=0.015)
        low, high = found[f"{order}_low"], found[f"{order}_high"]
        assert np.all((low < known) & (known < high) & (high - low < 0.2))


@pytest.mark.parametrize("design", ["sobol", "latin"])
def test_a_design_fills_every_stratum_and_each_row_has_its_own_result(design):
    measures = {"left": LEFT, "course": LEFT | {"reduce": "none"}}
    found = wardian.sample(decay(design=design, measures=measures))
    for unit in (found.rate - 0.1) / 1.9, np.log10(found.start) / 2:
        assert sorted((16 * unit).astype(int).values) == list(range(16))
    np.testing.assert_allclose(found.left, found.start * np.exp(-2 * found.rate), rtol=1e-7)
    course = found.start * np.exp(-found.rate * found.time)
    np.testing.assert_allclose(found.course, course, rtol=1e-7)
    assert np.all(found["status"] == "complete")
    assert found.conservation_max_error.max() < 1e-12
    (table,) = view.tables(found)
    assert table.rows[0][table.headers.index("median")] == np.median(found.left)
    assert not view.notes(found)
    assert [axes.get_title() for axes in figure_of(found, ()).axes] == ["course", "left"]
    assert [axes.get_title() for axes in wardian.plot(found, "left").axes] == ["left"]
    with pytest.raises(wardian.InputError, match="no snapshots"):
        wardian.plot(found, tick=1)


def test_a_worker_is_sent_the_points_unless_they_are_many():
    few, many = Design("saltelli", 8, 2, 0), Design("sobol", 2**20, 2, 0)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(few)).point(7), few.point(7))
    assert len(pickle.dumps(many)) < 8 * 8 * 4 < len(pickle.dumps(few))


def test_the_seed_alone_decides_the_points():
    first, again, other = (wardian.sample(decay(samples=5, random_seed=s)) for s in (1, 1, 2))
    xr.testing.assert_equal(first, again)
    assert not np.isin(first.rate, other.rate).any()


def test_saltelli_ranks_what_matters_and_gives_no_index_of_a_constant():
    vary = {"unused": {"key": "network.parameters.unused", "low": 0, "high": 1}, "rate": RATE}
    measures = {"left": LEFT, "all": {"variable": "network_concentration"}}
    found = wardian.sample(decay(design="saltelli", samples=32, vary=vary, measures=measures))
    assert found.sizes["sample"] == 32 * 4
    total = found.total_order.sel(measure="left", parameter=["unused", "rate"])
    np.testing.assert_allclose(total, [0, 1], atol=0.1)
    assert found.total_order.sel(measure="all").isnull().all()
    assert "`all` varies no more than" in view.notes(found)[0]
    _, ranking = view.tables(found)
    assert [row[0] for row in ranking.rows] == ["rate", "unused"]
    assert [t.get_text() for t in figure_of(found, ()).axes[0].get_yticklabels()][1] == "unused"


def test_elasticities_match_the_closed_form_and_are_ranked_with_their_equations(command):
    vary = {
        "start": {"key": START["key"]},
        "k": {"key": "network.reactions.*.k"},
        "zero": {"key": "network.parameters.zero"},
    }
    Path("decay.yaml").write_text(yaml.safe_dump(decay(design="local", vary=vary)))
    done = command("sample", "decay.yaml")
    assert done.status == 0, done.err
    found = done.dataset.elasticity.sel(measure="left", parameter=["start", "decay", "zero"])
    np.testing.assert_allclose(found, [1, -1.4, np.nan], atol=1e-5)
    lines = [line.split() for line in command("report", done.path).out.splitlines()]
    assert lines.index(["decay", "-1.4000", "A", "->", "B"]) + 1 == lines.index(
        ["start", "+1.0000"]
    )
    assert "A parameter that is 0 has no elasticity: `zero`" in done.out


def test_a_key_at_its_limit_is_differenced_from_one_side():
    scenario = decay(design="local", vary={"rtol": {"key": "network.rtol"}})
    scenario["network"]["rtol"] = 0.1
    found = wardian.sample(scenario)
    assert found.rtol.max() == 0.1
    assert np.all(found["status"] == "complete")


@pytest.mark.filterwarnings("ignore::wardian.WardianWarning")
@pytest.mark.parametrize("design", ["sobol", "saltelli"])
def test_runs_that_break_their_audit_are_counted_and_give_no_number(design, monkeypatch):
    take_ticks = Network.take_ticks

    def leaking(self, first, count):
        refusal = take_ticks(self, first, count)
        if rate_in_use(self) > 1.5:
            self.arrays()["states"][...] *= 0.9
        return refusal

    monkeypatch.setattr(Network, "take_ticks", leaking)
    if design == "saltelli":
        with pytest.raises(wardian.RunFailed, match="of 32 runs failed") as raised:
            wardian.sample(decay(design=design, samples=8))
        found = raised.value.dataset
    else:
        found = wardian.sample(decay(design=design, samples=8))
    failed = found.rate.values > 1.5
    assert all("broke the budget" in why for why in found.failure.values[failed])
    assert 0 < failed.sum() < failed.size
    np.testing.assert_array_equal(found["status"] == "failed", failed)
    np.testing.assert_array_equal(found.left.isnull(), failed)
    assert view.notes(found)[0].startswith(f"{failed.sum()} of {failed.size} runs failed")
    quantiles, failures = view.tables(found)
    assert np.isfinite(quantiles.rows[0][2:]).all()
    assert sum(row[0] for row in failures.rows) == failed.sum()
    assert figure_of(found, ()).axes[-1].get_xlabel().startswith("rate")
    if design == "saltelli":
        assert found.attrs["status"] == "failed"
        assert found[["first_order", "total_order_low"]].to_dataarray().isnull().all()


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"design": "saltelli", "samples": 100}, "study.samples = 100.*128"),
        ({"design": "local", "measures": {"m": LEFT | {"reduce": "none"}}}, "one number"),
        ({"design": "local", "vary": {"n": START | {"scale": "integer"}}}, "another design"),
        (
            {
                "vary": {"step": {"key": "clock.tick", "low": 0.25, "high": 1}},
                "measures": {"when": LEFT | {"reduce": "time_of_max"}},
            },
            "step.*changes the time of each tick",
        ),
        ({"measures": {}}, "study.measures"),
        ({"measures": {"rate": LEFT}}, "rate.*another name"),
        ({"measures": {"status": LEFT}}, "status.*another name"),
        ({"measures": {"m": LEFT | {"reduce": "none"}}, "samples": 10**8}, "GB"),
    ],
)
def test_a_study_that_cannot_work_is_refused(study, message):
    with pytest.raises(wardian.InputError, match=message):
        wardian.sample(decay(**study))


def test_a_solver_that_raises_fails_only_that_run(monkeypatch):
    take_ticks = Network.take_ticks

    def brittle(self, first, count):
        if rate_in_use(self) > 1.5:
            raise OverflowError("too fast")
        return take_ticks(self, first, count)

    monkeypatch.setattr(Network, "take_ticks", brittle)
    found = wardian.sample(decay(samples=8))
    np.testing.assert_array_equal(found.left.isnull(), found.rate > 1.5)
    assert "OverflowError in test_sampling.py" in view.notes(found)[0]


def test_a_limit_that_a_block_checks_when_it_is_built_is_known_before_any_run(monkeypatch):
    build = Network.__init__

    def fussy(self, config, *others):
        build(self, config, *others)
        if (k := config.reactions["decay"].k) > 0.7:
            self.inputs.problem("reactions.decay.k", k, "is too fast")

    monkeypatch.setattr(Network, "__init__", fussy)
    with pytest.raises(wardian.InputError, match=r"study\.vary\.rate\.high.*too fast"):
        wardian.sample(decay())
    found = wardian.sample(decay(design="local", vary={"rate": {"key": RATE["key"]}}))
    assert found.elasticity.item() == pytest.approx(-1.4, abs=1e-4)


def test_a_scenario_without_a_study_is_told_all_that_it_lacks():
    scenario = decay()
    del scenario["study"]
    with pytest.raises(wardian.InputError, match=r"(?s)study\.vary.*study\.measures"):
        wardian.sample(scenario)
