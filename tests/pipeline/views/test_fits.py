from pathlib import Path

import numpy as np
import pytest

import wardian
from wardian.pipeline.views.report import report_of_study

K = {"key": "network.parameters.k", "low": 0.01, "high": 5, "scale": "log"}


def fit(doses, times, vary=None, **study):
    rows = [(d, t, d * np.exp(-0.5 * t) + 0.02 * np.sin(7 * d + t)) for d in doses for t in times]
    Path("t.csv").write_text("dose,t,y\n" + "".join(f"{d},{t},{y}\n" for d, t, y in rows))
    row = {"file": "t.csv", "time": "t", "column": "y", "variable": "network_concentration"}
    row |= {"set": {"network.parameters.dose": {"column": "dose"}}, "sigma": 0.02}
    species = {"A": {"initial": "dose", "change": "-k * A"}}
    network = {"species": species, "parameters": {"k": 1, "dose": 1, "idle": 1}}
    study = {"vary": vary or {"k": K}, "data": {"seen": row}, "starts": 1} | study
    return wardian.fit({"ticks": 4, "processes": ["network"], "network": network, "study": study})


def small_titles(figure):
    return [small.get_title("right") for axes in figure.axes for small in axes.child_axes]


def test_many_experiments_are_all_drawn_small_and_each_can_be_drawn_large():
    found = fit(range(1, 11), [1, 3])
    assert small_titles(wardian.plot(found)) == [f"dose={dose}" for dose in range(1, 11)]
    large, _ = wardian.plot(found, "seen[dose=7]").axes
    assert large.lines[1].get_ydata() == pytest.approx(7 * np.exp(-0.5 * np.arange(5)), rel=0.01)
    assert "95% band" in [text.get_text() for text in large.get_legend().get_texts()]


def test_a_response_at_one_time_is_one_curve_against_the_dose():
    axes, strip = wardian.plot(fit([4, 1, 2], [2])).axes
    assert strip.get_xlabel() == "dose"
    assert axes.lines[1].get_xdata().tolist() == [1, 2, 4]
    assert axes.lines[1].get_ydata() == pytest.approx(np.array([1, 2, 4]) / np.e, abs=0.03)


def test_a_flat_profile_is_marked_in_the_plot_and_the_report():
    vary = {"k": K, "idle": K | {"key": "network.parameters.idle"}}
    found = fit([1], [1, 2, 3], vary, intervals="profile")
    assert small_titles(wardian.plot(found)) == ["idle: not identifiable", "k"]
    told = report_of_study(found)
    assert told.tables[0].rows[0][3] == "0.01 to 5, not identifiable"
    assert any(note.startswith("Not identifiable: idle.") for note in told.notes)


def test_of_many_parameters_the_most_correlated_are_paired():
    found = fit(range(1, 9), [1, 2], {"k": K | {"each": "dose"}}, starts=0)
    draws = np.exp(np.random.default_rng(0).normal(size=(2, 200, 8)))
    draws[..., 7] = 1 / draws[..., 6]
    found["posterior"] = ("chain", "draw", "parameter"), draws
    titles = small_titles(wardian.plot(found, "posterior"))
    assert (len(titles), titles[-2]) == (8 + 21, "k[8] against k[7]")
