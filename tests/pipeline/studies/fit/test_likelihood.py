import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from wardian import InputError, Model
from wardian.pipeline.studies.experiments import Experiments, Simulated
from wardian.pipeline.studies.fit.layout import fit_dataset
from wardian.pipeline.studies.fit.likelihood import Likelihood
from wardian.pipeline.studies.fit.long_tables import distinct_labels
from wardian.pipeline.views.studies.fit import _where

K = {"key": "network.parameters.k", "low": 0.01, "high": 5}
FREE = {"start": 0.5, "low": 0.01, "high": 5}
DOSED = {"network.parameters.dose": {"column": "dose"}}
SUBJECTS = "id,dose,t,y,sd\n10,3,1,1.5,.1\n2,1,2,.5,.2\n2.0,1.0,1,.7,.3\n10,3,3,.6,.4\n10,3,4,,\n"
# In the order of fit.nc.
DOSE, TIME, SEEN, SD = np.array([[1, 1, 3, 3], [1, 2, 1, 3], [0.7, 0.5, 1.5, 0.6], [3, 2, 1, 4]])


def scenario(text=SUBJECTS, vary=None, others=None, **keys):
    """A decays to B."""
    Path("t.csv").write_text(text, "utf-8")
    row = {"file": "t.csv", "time": "t", "column": "y", "variable": "network_concentration"}
    row |= {"select": {"species": "A"}}
    data = {"seen": row | keys} | {name: row | more for name, more in (others or {}).items()}
    species = {"A": {"initial": "dose", "change": "-k * A"}, "B": {"change": "k * A"}}
    network = {"species": species, "parameters": {"k": 1, "dose": 1}, "tick_duration": 0.5}
    return {
        "ticks": 8,
        "processes": ["network"],
        "network": network | {"rtol": 1e-10},
        "study": {"vary": vary or {"k": K}, "data": data},
    }


def likelihood(*arguments, **keys):
    return Likelihood(Model(scenario(*arguments, **keys)))


def test_each_subject_has_its_own_dose_and_rate_and_times_need_no_clock():
    found = pickle.loads(pickle.dumps(likelihood(vary={"k": K | {"each": "ID"}}, set=DOSED)))
    assert [parameter.name for parameter in found.parameters] == ["k[2]", "k[10]"]
    rows = found.rows([0.3, 0.6])
    assert rows["predicted"] == pytest.approx(DOSE * np.exp(-TIME * [0.3, 0.3, 0.6, 0.6]))
    assert rows["data"].tolist() == ["seen[id=2]", "seen[id=10]"]
    assert (rows["observation_time"].tolist(), [*rows["skipped"]]) == (TIME.tolist(), [0, 1])
    assert rows["curve"][1] == pytest.approx(3 * np.exp(-0.6 * rows["curve_time"][1]))
    assert not rows["interpolation_error"].any()


@pytest.mark.parametrize(
    ("keys", "density"),
    [
        ({"sigma": 0.2}, lambda p: stats.norm(p, 0.2)),
        ({"sigma": "SD"}, lambda p: stats.norm(p, SD / 10)),
        ({"sigma": "s * value + sd"}, lambda p: stats.norm(p, 0.7 * p + SD / 10)),
        ({"sigma": "s", "errors": "log"}, lambda p: stats.lognorm(0.7, scale=p)),
        ({"sigma": "s", "distribution": "laplace"}, lambda p: stats.laplace(p, 0.7)),
        ({}, lambda p: stats.norm(p, np.sqrt(np.mean((SEEN - p) ** 2)))),
    ],
)
def test_the_likelihood_is_the_density_of_the_observations(keys, density):
    outputs = {"made": {"variable": "network_concentration", "select": {"species": "B"}}}
    vary = {"k": K, "s": FREE}
    found = likelihood(vary=vary, set=DOSED, formula="s * value + made", outputs=outputs, **keys)
    predicted = DOSE * (1 - 0.3 * np.exp(-0.4 * TIME))
    total = found.at(np.array([[1, 1], [0.4, 0.7]])).negative_log_likelihood[1]
    assert total == pytest.approx(-density(predicted).logpdf(SEEN).sum())


@pytest.mark.parametrize("errors", ["normal", "log"])
def test_slopes_pass_through_formula_and_sigma(errors, monkeypatch):
    vary = {"gain": FREE | {"each": "id"}, "k": K, "s": FREE}
    keys = {"formula": "gain * value^s + k", "sigma": "sqrt(s * value + sd * gain)"}
    found = likelihood(vary=vary, set=DOSED, errors=errors, **keys)

    def closed_form(sets, slopes=False):
        values = DOSE * np.exp(-sets[:, [2]] * TIME)
        by_rate = (-TIME * values)[..., None] * (np.arange(4) == 2)
        return Simulated(values, by_rate if slopes else None, [""] * len(sets), 0, 0.0, ())

    monkeypatch.setattr(found._readout.experiments, "run", closed_form)
    point, steps = np.array([1.2, 0.8, 0.4, 0.7]), 1e-6 * np.eye(4)
    exact, up, down = found.at(point[None], True), found.at(point + steps), found.at(point - steps)
    assert pytest.approx((up.residuals - down.residuals) / 2e-6) == exact.residual_slopes[0].T
    assert pytest.approx(np.log(up.sigma / down.sigma) / 2e-6) == exact.log_sigma_slopes[0].T


@pytest.mark.parametrize(("header", "sigma"), [("s", 7), ("S", 0.3)])
def test_a_column_comes_before_a_parameter_of_its_very_name(header, sigma):
    found = likelihood(f"t,y,{header}\n1,1,7\n", {"s": FREE}, sigma="s")
    assert found.at(np.array([[0.3]])).sigma.item() == sigma


def test_a_sigma_that_is_not_above_zero_fails_only_its_own_set():
    found = likelihood(vary={"k": K, "s": FREE}, sigma="s - 1").at(np.array([[1, 2], [1, 0.5]]))
    assert found.failures == ["", "`sigma` of seen is -0.5, and must be above 0"]
    assert np.isnan(found.negative_log_likelihood).tolist() == [False, True]


@pytest.mark.parametrize(
    "written",
    [
        {"network.parameters.k": "${vars.slow}"},
        ["network.parameters.k=${vars.slow}"],
        {"network.parameters": {"k": "${......vars.slow}"}},
        "${vars.condition}",
    ],
)
def test_a_reference_in_set_follows_the_varied_key(written):
    tree = scenario(vary={"slow": K | {"key": "vars.slow"}}, set=written)
    tree["vars"] = {"slow": 1}
    if isinstance(written, str):
        tree["vars"]["condition"] = {"network.parameters.k": "${.." + "slow}"}
    found = Likelihood(Model(tree)).at(np.array([[0.25]]))
    assert found.predicted[0] == pytest.approx(np.exp(-0.25 * np.array([1, 1, 2, 3])))


def test_a_study_of_an_earlier_release_keeps_its_frozen_reference_and_its_mixed_rows():
    vary, overrides = {"slow": K | {"key": "vars.slow"}}, {"network.parameters.k": "${vars.slow}"}
    tree = scenario("name,t,y\nA,1,1\nB,2,1\n", vary, set=overrides)
    found = Likelihood(Model(tree | {"vars": {"slow": 1}, "from_format": 2}))
    assert found.at(np.array([[0.25]])).predicted[0] == pytest.approx(np.exp([-1, -2]))


def test_a_reference_that_would_stay_frozen_is_refused():
    tree = scenario(vary={"s": K | {"key": "vars.s"}}, sigma="${vars.s}") | {"vars": {"s": 1}}
    with pytest.raises(InputError, match=r"seen\.sigma.*would not follow vars\.s"):
        Likelihood(Model(tree))


LONG = "what;run;t;y\nA;3,0;1;0,5\nB;3;1;<0,1\n A\u200b ;03;2;0,25\nA;4;3;0,125\n"


@pytest.mark.parametrize(
    ("where", "seen"),
    [
        ({"What": "a"}, [0.5, 0.25, 0.125]),
        ({"what": "A", "run": 3}, [0.5, 0.25]),
        ({"what": "A", "run": [4.0]}, [0.125]),
    ],
)
def test_where_takes_its_rows_however_they_are_spelt_and_reads_no_others(where, seen):
    assert likelihood(LONG, where=where).observed.tolist() == seen


def test_labels_that_differ_only_in_case_are_what_the_study_says():
    table = "gas,t,y\nCO,1,1\nCo,1,2\n"
    assert likelihood(table, where={"gas": ["CO", "Co"]}).observed.tolist() == [1, 2]
    apart = likelihood(table, others={"z": {"where": {"gas": "CO"}}}, where={"gas": "Co"})
    assert apart.observed.tolist() == [2, 1]


@pytest.mark.parametrize(
    ("label", "slip"),
    [("drug", "drug."), ("drug", "'drug'"), ("wild type", "wild-type"), ("S1", "S 1"), ("3", "3?")],
)
def test_a_label_beside_its_slip_in_typing_is_refused_unless_both_are_listed(label, slip):
    table = f"arm,t,y\n{label},1,1\n{slip},1,2\n"
    with pytest.raises(InputError, match="if they are the same, list them all"):
        likelihood(table, where={"arm": label})
    assert likelihood(table, where={"arm": [label, slip]}).observed.tolist() == [1, 2]
    with pytest.raises(InputError, match="spell them alike"):
        distinct_labels("each", "arm", [label, slip])


def test_signs_primes_and_what_parts_digits_make_other_labels():
    labels = ["CD4", "CD4+", "CD4-", "A", "A'", "A*", "1.5 mg", "15 mg", ".5 mg", "5 mg", "-1", "1"]
    labels += ["S1_11", "S11_1", "-", "?", ""]
    assert sorted(distinct_labels("each", "arm", labels)) == sorted(labels)


def test_the_report_counts_the_rows_that_where_left_and_names_the_rarest_label_first():
    table = "arm,t,y\ndrug,1,1\ncontrol,1,2\ncontrol,2,2\ndurg,2,3\ndrug,3,1\n"
    dataset = fit_dataset(likelihood(table, where={"arm": "drug"}).rows([1.0]), None)
    (shown,) = _where(dataset)
    assert [row[1:] for row in shown.rows] == [(2, 3, "arm=durg (1), arm=control (2)")]


def test_tables_in_the_scenario_keep_the_order_that_they_state():
    def row(times, places):
        return {"file": None, "table": {"t": times, "y": places, "n": places}, "order": "n"}

    found = likelihood(others={"a": row([2, 1], [0, 3])}, **row([0.25, 4], [2, -999]))
    rows = found.rows([1.0])
    assert rows["observed"].tolist() == [-999, 0, 2, 3]
    assert rows["predicted"] == pytest.approx(np.exp(-np.array([4, 2, 0.25, 1])))
    assert found.at(np.ones((1, 1))).runs == 1


@pytest.mark.parametrize("time", ["t", None])
def test_inf_is_the_steady_state(time):
    table = f"{time or 'tick'},y\nInf,1\n2,1\n∞,2\n"
    (observed,) = likelihood(table, time=time).observations
    assert observed.ticks.tolist() == [4 if time else 2, np.inf, np.inf]


def test_an_experiment_starts_from_the_steady_state_of_before_and_ends_at_its_own():
    before = {"network.parameters.dose": 2}
    tree = scenario("dose,t,y\n3,1,1\n3,inf,1\n", set=DOSED, before=before)
    tree["network"]["species"] = {"A": {"change": "dose - k * A"}}
    found = Likelihood(Model(tree)).at(np.array([[0.5]]), slopes=True)
    assert found.predicted[0] == pytest.approx([(3 - np.exp(-0.5)) / 0.5, 6])
    assert found.residual_slopes[0, :, 0] == pytest.approx([12 - 6 * np.exp(-0.5), 12], rel=1e-5)


@pytest.mark.parametrize(
    ("key", "initial"),
    [("network.parameters.dose", "dose"), ("vars.dose", "${vars.dose}"), ("vars.dose", "taken")],
)
def test_a_dose_that_the_steady_state_would_wipe_out_is_refused_and_the_remedy_works(key, initial):
    def predicted(overrides, before):
        tree = scenario("t,y\n1,1\n", set={key: 3} | overrides, before=before)
        tree["network"]["species"] = {"A": {"initial": initial, "change": "1 - k * A"}}
        if key == "vars.dose":
            tree["vars"] = {"dose": tree["network"]["parameters"].pop("dose")}
        if initial == "taken":
            tree["network"]["parameters"]["taken"] = "${vars.dose}"
        return Likelihood(Model(tree)).at(np.array([[0.5]])).predicted[0, 0]

    with pytest.raises(InputError, match=r"would have no effect.*add `network.species.A.initial: "):
        predicted({}, {})
    assert predicted({}, {key: 3}) == pytest.approx(2)
    assert predicted({"network.species.A.initial": initial}, {}) == pytest.approx(2 + np.exp(-0.5))


def test_a_proportional_sigma_at_a_prediction_of_zero_says_what_to_do():
    found = likelihood("t,y\n0,0.1\n", select={"species": "B"}, sigma="0.1 * value")
    assert "add a constant term" in found.at(np.array([[1.0]])).failures[0]


def test_a_variable_without_ticks_is_one_panel_against_its_column():
    Path("t.csv").write_text("rate,left\n0.5,1.5\n0.25,5.5\n")
    row = {"file": "t.csv", "column": "left", "variable": "pool_source_remaining"}
    row["set"] = {"pool.sources.vent.rate": {"column": "rate"}}
    sources = {"vent": {"resource": "food", "rate": 1, "budget": 9}}
    tree = {"ticks": 4, "grid": {"nx": 2, "nz": 2}, "processes": ["pool"]}
    tree["pool"] = {"resources": {"food": {"potential": 1}}, "sources": sources}
    vary = {"budget": {"key": "pool.sources.vent.budget", "low": 1, "high": 20}}
    rows = Likelihood(Model(tree | {"study": {"vary": vary, "data": {"left": row}}})).rows([10.0])
    assert (rows["data"].tolist(), rows["data_condition"].tolist()) == (["left"], ["rate"])
    assert (
        rows["observation_condition"].tolist() == rows["curve_condition"][0].tolist() == [0.25, 0.5]
    )
    assert rows["predicted"].tolist() == rows["curve"][0].tolist() == pytest.approx([6, 2])


def test_the_error_of_a_straight_line_between_ticks_is_exact_for_a_parabola(monkeypatch):
    def parabola(self, sets, slopes=False):
        ticks = np.concatenate([t for each in wanted[id(self)] for t in each.ticks])
        values = np.interp(ticks, np.arange(9), np.arange(9) ** 2)
        return Simulated(values[None], None, [""], 1, 0.0, ())

    def keep(self, experiments, columns):
        wanted[id(self)], self.has_exact_slopes, self.noise = experiments, False, 1e-8

    wanted = {}
    monkeypatch.setattr(Experiments, "__init__", keep)
    monkeypatch.setattr(Experiments, "run", parabola)
    rows = likelihood("t,y\n0.1,0\n1.25,0\n2,0\n3.9,0\n4,0\n").rows([1.0])
    assert rows["interpolation_error"] == pytest.approx([0.16, 0.25, 0, 0.16, 0])


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        ("name,t,y\nA,1,1\nB,1,2\n", {}, r"rows of A, B.*add `where: \{name: A\}`"),
        ("analyte,t,y\ndrug,1,1\nother,2,2\n", {}, "add `where: {analyte: drug}`"),
        (LONG, {"where": {"wat": "A"}}, r"seen\.where = 'wat'.*what"),
        (LONG, {"where": {"what": "C"}}, r"seen\.where\.what = 'C': no row"),
        (LONG, {"where": {"what": "B", "run": 4}}, "no row of the table has all"),
        ("s,t,y\nAnn,1,1\nann,2,1\n", {"where": {"s": "Ann"}}, "has 'Ann' and 'ann'"),
        ("s,t,y\nAnn,1,1\nann,2,1\n", {"vary": {"k": K | {"each": "s"}}}, "has 'Ann' and 'ann'"),
        ("s,t,y\nx,1,1\n,2,1\nz,1,1\n", {"where": {"s": "x"}}, "line 3.*the label above"),
        ("s,t,y\nx,1,1\n,2,1\n", {"vary": {"k": K | {"each": "s"}}}, "line 3, column 's' is blank"),
        (SUBJECTS, {"vary": {"k": K | {"each": "who"}}}, r"vary\.k\.each = 'who': is no column"),
        (SUBJECTS, {"vary": {"s": FREE | {"each": "id"}}}, "no observation depends on s"),
        ("t,y\n1,1\n", {"set": DOSED}, r"seen\.set = 'dose': is no column"),
        ("t,y,dose\n1,1,NA\n", {"set": DOSED}, "line 2, column 'dose' is blank"),
        ("t,y,dose\n1,1,2\n1,1,ca. 3\n", {"set": DOSED}, "line 3, column 'dose' holds 'ca. 3'"),
        (SUBJECTS, {"formula": "2 * valeu"}, r"seen\.formula.*`2 \* ▸valeu`.*value"),
        (SUBJECTS, {"formula": "integral(value)"}, "no cells to integrate"),
        (SUBJECTS, {"sigma": "sdd"}, r"seen\.sigma.*▸sdd.*'sd'"),
        (SUBJECTS, {"sigma": "1 - 2"}, "above 0"),
        (SUBJECTS, {"vary": {"s": {"low": 0, "high": 1}}}, "give a `key`, or a `start`"),
        (SUBJECTS, {"vary": {"k": K | {"prior": {"normal": [1, 0]}}}}, r"prior\.normal"),
        (SUBJECTS, {"vary": {"k": K | {"prior": {"gauss": [1, 1]}}}}, r"prior\.gauss"),
        (SUBJECTS, {"vary": {"k": K | {"prior": {"normal": [90, 1]}}}}, "has no weight"),
        ("t,y\n4.5,1\n", {}, "line 2 is at time 4.5, after the run ends at time 4"),
    ],
)
def test_a_fault_is_refused_before_any_run(table, keys, message):
    with pytest.raises(InputError, match=message):
        likelihood(table, **keys)
