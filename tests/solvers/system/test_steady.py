"""`initial_state: steady` in a box, against closed forms."""

import numpy as np
import pytest
import xarray as xr

import wardian
from wardian.pipeline.run import simulation
from wardian.pipeline.studies.selection import selection_of
from wardian.pipeline.studies.trial import trial
from wardian.solvers.network.box import steady


def scenario(species, reactions=None, ticks=0, top=None, **network):
    rows = {
        name: row if isinstance(row, dict) else {"initial": row} for name, row in species.items()
    }
    named = {
        f"r{i}": {"equation": equation, "rate" if isinstance(rate, str) else "k": rate}
        for i, (equation, rate) in enumerate((reactions or {}).items())
    }
    network = {"species": rows, "reactions": named, **network}
    given = {"ticks": ticks, "initial_state": "steady", "processes": ["network"]}
    return given | {"network": network} | (top or {})


def found(*arguments, **keywords):
    result = wardian.run(scenario(*arguments, **keywords))
    assert result.steady_residual < 1e-12
    return result.network_concentration.isel(tick=0).to_series()


def receptor(**keywords):
    """Bound receptor is 2·dose/(dose + 0.5)."""
    reactions = {"R -> B": "4 * dose * R", "B -> R": 2.0}
    return scenario({"R": 2.0, "B": 0.0}, reactions, **{"parameters": {"dose": 1.0}} | keywords)


def bound(result):
    return result.network_concentration.sel(species="B")


@pytest.fixture
def short_patience(monkeypatch):
    monkeypatch.setattr(steady, "_MOST_STEPS", 20_000)


def test_a_sweep_gives_the_dose_response_curve(command, tmp_path):
    (tmp_path / "s.yaml").write_text(str(receptor()))
    done = command("s.yaml", "-m", "network.parameters.dose=0,0.001,0.5,1000")
    assert done.status == 0, done.err
    doses = np.array([0, 0.001, 0.5, 1000])
    np.testing.assert_allclose(bound(done.dataset).squeeze(), 2 * doses / (doses + 0.5), 1e-12)


def test_a_model_and_a_restarted_trial_search_anew_for_each_value():
    model = wardian.Model(receptor())
    selection = selection_of(model, "", "network_concentration", {"species": "B"})
    for dose in 1.0, 0.1, 7.0:
        values = {"network.parameters.dose": dose}
        value = bound(model.run(values)).item()
        assert value == pytest.approx(2 * dose / (dose + 0.5), 1e-12)
        assert trial(model, values, [selection]).series[0].tolist() == [value]


@pytest.mark.parametrize("start, end", [(0.01, 1), (1.9999, 1), (2.0001, 3), (50, 3)])
def test_a_switch_ends_on_the_side_where_it_starts(start, end):
    change = "-(x - 1) * (x - 2) * (x - 3)"
    assert found({"x": {"initial": start, "change": change}}).x == pytest.approx(end, 1e-11)


def test_conserved_totals_are_kept():
    at = found({"A": 3.0, "B": 1.0, "C": 0.0}, {"A + B -> C": 1e6, "C -> A + B": 1e6})
    c = (5 - 13**0.5) / 2
    np.testing.assert_allclose(at[["A", "B", "C"]], [3 - c, 1 - c, c], 1e-12)


def test_a_total_that_only_the_formulas_conserve_is_kept():
    changes = {"a": "0.7*c - 0.1*a - 3*a + b", "b": "3*a - b - 0.3*b", "c": "0.3*b + 0.1*a - 0.7*c"}
    at = found({name: {"initial": 1.0, "change": change} for name, change in changes.items()})
    shares = np.array([1, 3 / 1.3, (0.9 / 1.3 + 0.1) / 0.7])
    np.testing.assert_allclose(at[["a", "b", "c"]], 3 * shares / shares.sum(), 1e-11)


def test_a_slow_mode_behind_a_fast_one_is_followed():
    reactions = {"A -> B": 1e3, "B -> A": 1e3, "B -> C": 1e-7, "C -> B": 1e-7}
    np.testing.assert_allclose(found({"A": 1.0, "B": 1.0, "C": 1.003}, reactions), 1.001, 1e-9)


def test_a_very_slow_decay_is_followed():
    at = found({"A": 1.0, "B": 2.0}, {"-> A": 1.0, "A ->": 1.0, "B ->": 1e-40})
    assert at["A"] == pytest.approx(1, 1e-12) and abs(at.B) < 1e-14


@pytest.mark.parametrize("seed, end", [(1e-40, 5), (0.0, 0)])
def test_a_tiny_seed_grows_and_none_does_not(seed, end):
    at = found({"N": seed}, {"N -> 2 N": "1e-3 * N * (1 - N / 5)"})
    assert at["N"] == pytest.approx(end, 1e-12)


def test_an_irreversible_reaction_runs_out():
    at = found({"A": 1.0, "B": 0.0}, {"A -> B": 3.0})
    assert abs(at.A) < 1e-14 and at["B"] == pytest.approx(1, 1e-13)


def test_a_damped_oscillation_comes_to_rest():
    rows = {"x": (1.0, "v"), "v": (0.0, "2 - x - 0.01 * v")}
    at = found({n: {"initial": x, "change": f, "signed": True} for n, (x, f) in rows.items()})
    np.testing.assert_allclose(at[["x", "v"]], [2, 0], atol=1e-11)


@pytest.mark.parametrize(
    "reactions",
    [
        {"X -> 2 X": 1.0, "X + Y -> 2 Y": 0.5, "Y ->": 1.0},
        {"-> X": 1.0, "2 X + Y -> 3 X": 1.0, "X -> Y": 3.0, "X ->": 1.0},
    ],
    ids=["Lotka-Volterra", "Brusselator"],
)
def test_a_cycle_fails_the_run(reactions, short_patience):
    with pytest.raises(wardian.RunFailed, match=r"the state cycles: [XY] still swings between"):
        found({"X": 1.0, "Y": 1.0}, reactions)


@pytest.mark.parametrize("rate", ["X", "1e-9", "X * X", "1 / X"])
def test_growth_without_end_fails_the_run(rate):
    with pytest.raises(wardian.RunFailed, match="X grows without end") as failed:
        found({"A": 0.0, "X": 1.0}, {"-> X": rate, "-> A": 1.0, "A ->": 1.0}, ticks=3)
    assert failed.value.dataset.tick.values.tolist() == [0]


def test_a_rate_that_is_not_finite_is_named():
    with pytest.raises(wardian.RunFailed, match=r"search stopped after a time of 1: .*r1"):
        found({"X": 1.0, "Y": 0.0}, {"X ->": "1", "-> Y": "sqrt(X) - Y"})


def test_the_tick_changes_no_bit():
    results = [wardian.run(receptor(tick_duration=tick)) for tick in (1e-3, 1e3)]
    assert bound(results[0]).item() == bound(results[1]).item()


def test_time_and_forcing_are_held_at_0_and_events_of_the_start_run_afterwards():
    given = scenario(
        {"X": 0.0},
        {"-> X": "feed + t", "X ->": 1.0},
        ticks=1,
        parameters={"feed": {"ticks": [0, 2], "values": [2, 9]}},
        events={"double": {"when": "t >= 0", "at_start": True, "set": {"X": "2 * X"}}},
    )
    result = wardian.run(given)
    # X = 1 + t + 3·exp(−t)
    np.testing.assert_allclose(result.network_concentration[:, 0], [4, 2 + 3 / np.e], 1e-5)
    assert result.conservation_network_X_initial == pytest.approx(2, 1e-12)
    assert result.conservation_status == "passed"


def test_a_run_verifies_and_resumes_with_no_second_search(command, tmp_path, monkeypatch):
    given = receptor(parameters={"dose": {"ticks": [0, 2], "values": [1, 5]}}, tick_duration=0.01)
    whole = wardian.run(given, ["ticks=6"])
    wardian.run(given, ["ticks=3"], output=tmp_path / "part.nc").close()
    assert command("verify", "part.nc").status == 0
    monkeypatch.delattr(simulation, "settle")
    assert command("resume", "part.nc", "ticks=6").status == 0
    resumed = xr.load_dataset("part.nc")
    xr.testing.assert_equal(resumed.budget_residual, whole.budget_residual)
    for name in "state_digest", "steady_residual":
        assert resumed.attrs[name] == whole.attrs[name]


@pytest.mark.parametrize(
    "given, remedy",
    [
        (receptor(integrator="euler"), "set integrator=auto"),
        (receptor(top={"stepping": "fixed"}), "set stepping=adaptive"),
        (
            {"ticks": 1, "initial_state": "steady", "grid": {"nx": 4, "nz": 4}}
            | {"processes": ["medium"]},
            "needs a continuous block",
        ),
    ],
)
def test_what_cannot_be_searched_is_refused(given, remedy):
    with pytest.raises(wardian.InputError, match=remedy):
        wardian.run(given)
