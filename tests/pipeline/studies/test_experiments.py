"""Experiments read runs at any times, from and to steady states, for many sets of values."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.linalg

import wardian
from wardian.pipeline.studies.experiments import Experiment, Experiments, _Trials
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.selection import selection_of
from wardian.solvers.network.box.engine import BoxEngine

INF = np.inf


def turnover(**more):
    """dA/dt = supply − k·A, and B follows A. The supply doubles at t = 1."""
    network = {
        "species": {
            "A": {"initial": 5.0, "change": "supply * (1 + (t >= 1)) - k * A"},
            "B": {"initial": 7.0, "change": "A - B"},
        },
        "parameters": {"supply": 1.0, "k": 1.0},
        "rtol": 1e-8,
    }
    clock = {"tick": 0.5, "end": 2}
    return Model({"clock": clock, "processes": ["network"], "network": network, **more})


def reading(model, columns, ticks, names="AB", variable="network_concentration", **more):
    chosen = [selection_of(model, "data", variable, {"species": name}) for name in names]
    return Experiment(model, columns, chosen, [np.array(ticks, float)] * len(names), **more)


@pytest.mark.parametrize("more", [{}, {"grid": {"nx": 2, "nz": 1}}], ids=["box", "grid"])
def test_a_run_starts_from_one_steady_state_and_ends_in_another(more):
    model = turnover(**more)
    experiment = reading(
        model,
        {"network.parameters.k": 0},
        [INF, 0, 1.5],
        before=model.with_values({"network.parameters.supply": 3.0}),
        restarted=frozenset({"network.species.B.initial"}),
    )
    found = Experiments([experiment], 1).run(np.array([[2.0], [4.0]]))
    assert found.failures == ["", ""]
    for k, values in zip([2, 4], found.values / (2 if more else 1), strict=True):
        expected = [2 / k, 3 / k, (1 + 2 * np.exp(-0.75 * k)) / k, 2 / k, 7]
        assert values[:5] == pytest.approx(expected, rel=1e-6)


def box(network, end=4, **more):
    clock = {"tick": end / 4, "end": end}
    return Model({"clock": clock, "processes": ["network"], "network": network, **more})


def exact_slopes(experiment, numbers):
    """Also holds that no differences were taken, and that the values are those of a plain run."""
    experiments, sets = Experiments([experiment], len(numbers)), np.array([numbers], float)
    assert experiments.has_exact_slopes
    found = experiments.run(sets, slopes=True)
    assert (found.failures, found.runs) == ([""], 1)
    assert found.values[0].tolist() == _Trials(experiment).run(sets[0].tolist())[1].tolist()
    return found.slopes[0]


def differences(experiment, numbers, step=1e-4):
    moves = np.diag(step * np.abs(numbers))
    sets = numbers + np.concatenate([moves, -moves])
    above, below = np.split(Experiments([experiment], len(numbers)).run(sets).values, 2)
    return (above - below).T / (2 * moves.diagonal())


def random_network(seed, rtol):
    """Mass action and saturation, with a formula as a start, a coefficient, events and switches."""
    random, names = np.random.default_rng(seed), "ABCD"
    parameters = {f"k{n}": random.uniform(0.3, 2) for n in range(8)}
    parameters |= {"dose": 1.5, "at": random.uniform(0.6, 1.4), "off": 2.6, "level": 0.8, "n": 1.7}
    parameters["k0"] *= 1e3 if seed % 2 else 1
    reactions = {"feed": {"equation": "-> A", "rate": "k7 * (t < off) + 0.2 * light"}}
    for n in range(6):
        a, b, c = random.permutation(list(names))[:3]
        rate = [f"k{n} * {a}", f"k{n} * {a} * {c}", f"k{n} * {a}^n / (1 + {a}^n)"][n % 3]
        reactions[f"r{n}"] = {"equation": f"{a} -> {b}", "rate": rate}
    reactions["burst"] = {"equation": "B -> (n) C", "rate": "0.1 * B * (1 + (clock > level))"}
    reactions |= {f"loss{x}": {"equation": f"{x} ->", "rate": f"k6 * {x} * gain"} for x in names}
    species = {name: {"initial": random.uniform(0.5, 2)} for name in names}
    species["B"]["initial"] = "dose * k1"
    species |= {"gain": {"initial": 1.0}, "clock": {"initial": 0.0, "change": "k2 + A - clock"}}
    network = {
        "species": species,
        "parameters": parameters | {"light": {"ticks": [0, 3], "values": [1, 2]}},
        "reactions": reactions,
        "define": {"seen": "dose * A / (1 + C) + t * k3"},
        "events": {
            "dosing": {"when": "t >= at", "set": {"A": "A + dose * t", "gain": "1 + k4 * B"}},
            "answer": {"when": "gain > 1", "set": {"C": "C * level + gain"}},
            "alarm": {"when": "clock > level / 2", "set": {"D": "D + A", "A": "A / 2"}},
        },
        "rtol": rtol,
    }
    keys = [*(f"network.parameters.{name}" for name in parameters), "network.species.A.initial"]
    return box(network), keys, np.array([*parameters.values(), species["A"]["initial"]])


@pytest.mark.parametrize("seed", range(4))
def test_slopes_agree_with_tight_differences_on_random_networks(seed):
    def experiment(rtol):
        model, keys, numbers = random_network(seed, rtol)
        ticks = np.array([0, 0.3, 1.7, 2, 3.1, 4, INF])
        chosen = [selection_of(model, "data", f"network_{v}", {}) for v in ("value", "amount")]
        before = model.with_values({"network.parameters.light": 3.0}) if seed > 1 else None
        restarted = frozenset(f"network.species.{name}.initial" for name in ("A", "clock"))
        columns = {key: column for column, key in enumerate(keys)}
        return Experiment(model, columns, chosen, [ticks, ticks], before, restarted), numbers

    expected = differences(*experiment(1e-11))
    assert np.mean(np.abs(expected).max(axis=0) > 0.01) > 0.5
    assert exact_slopes(*experiment(1e-7)) == pytest.approx(expected, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("rate", [1.0, 1e6])
def test_a_sensitivity_moves_while_the_state_rests(rate):
    species = {"A": {"initial": 1.0, "change": "k * (level - A)"}}
    model = box({"species": species, "parameters": {"k": rate, "level": 1.0}}, end=400)
    times = np.array([0.5 / rate, 3 / rate, 50, 400, INF])
    experiment = reading(model, {"network.parameters.level": 0}, times / 100, "A")
    assert exact_slopes(experiment, [1])[:, 0] == pytest.approx(-np.expm1(-rate * times), rel=1e-4)


def test_a_steady_state_that_depends_on_the_path_has_its_slopes():
    species = {"A": {"initial": 2.0}, "B": {}, "C": {}}
    reactions = {x: {"equation": f"A -> {x}", "k": 1.0} for x in "BC"}
    model = box({"species": species, "reactions": reactions}, initial_state="steady")
    columns = {"network.reactions.B.k": 0, "network.species.A.initial": 1}
    assert exact_slopes(reading(model, columns, [1], "B"), [3, 2])[0] == pytest.approx(
        [1 / 8, 0.75]
    )


def test_a_state_that_slides_along_a_level_follows_it():
    species = {"A": {"initial": 3.0, "change": "0.5 - r * (A > level)"}}
    species["B"] = {"change": "r * (A > level)"}
    model = box({"species": species, "parameters": {"r": 2.0, "level": 1.0}})
    columns = {"network.parameters.r": 0, "network.parameters.level": 1}
    expected = [[-1, 0], [0, 1], [1, 0], [0, -1]]
    found = exact_slopes(reading(model, columns, [1, 3]), [2, 1])
    assert found == pytest.approx(np.array(expected), abs=1e-9)


def test_jumps_that_fall_together_get_differences():
    species = {"A": {"change": "(t >= a) + 2 * (t >= b)"}}
    model = box({"species": species, "parameters": {"a": 1.5, "b": 1.5}})
    experiment = reading(model, {"network.parameters.a": 0, "network.parameters.b": 1}, [4], "A")
    found = Experiments([experiment], 2).run(np.array([[1.5, 1.5], [1.2, 1.5]]), slopes=True)
    assert found.slopes[:, 0] == pytest.approx(np.array([[-1, -2], [-1, -2]]))
    assert found.runs == 2 + 4


def test_one_key_feeds_all_that_refer_to_it():
    species = {"A": {"initial": "${vars.k}", "change": "-k * A"}}
    model = box({"species": species, "parameters": {"k": 9.0}}, vars={"k": 1.0})
    model = model.with_values({"network.parameters.k": "${vars.k}"})
    [[slope]] = exact_slopes(reading(model, {"vars.k": 0}, [3], "A"), [0.5])
    assert slope == pytest.approx((1 - 0.5 * 3) * np.exp(-1.5), rel=1e-5)
    text = model.with_values({"network.species.A.change": "-${vars.k} * A"})
    assert not Experiments([reading(text, {"vars.k": 0}, [3], "A")], 1).has_exact_slopes


def test_a_set_has_the_same_bits_in_any_company_and_after_pickling():
    model, keys, numbers = random_network(1, 1e-6)
    experiment = reading(model, {key: column for column, key in enumerate(keys)}, [0.5, 4])
    sets = numbers * np.random.default_rng(0).uniform(0.9, 1.1, (4, len(keys)))
    sets[1, keys.index("network.parameters.n")] = 1e6
    experiments = Experiments([experiment], len(keys))
    together = experiments.run(sets, slopes=True)
    alone = pickle.loads(pickle.dumps(experiments)).run(sets[2:3], slopes=True)
    assert list(map(bool, together.failures)) == [False, True, False, False]
    assert "network refused tick 1" in together.failures[1]
    assert np.isnan(together.values[1]).all()
    assert together.values[2].tolist() == alone.values[0].tolist()
    assert together.slopes[2].tolist() == alone.slopes[0].tolist()


def test_a_leak_in_one_of_many_runs_fails_its_audit(monkeypatch):
    species = {"A": {"initial": 1.0, "contains": {"C": 1}}, "B": {"contains": {"C": 1}}}
    model = box({"species": species, "reactions": {"r": {"equation": "A -> B", "k": 1.0}}})
    experiments = Experiments([reading(model, {"network.reactions.r.k": 0}, [4])], 1)
    fill, runs = BoxEngine._fill, itertools.count()

    def leaky(self, arrays, *rest):
        fill(self, arrays, *rest)
        arrays["coefficients"][arrays["coefficients"] > 0] -= 1e-8 * (next(runs) == 1)

    monkeypatch.setattr(BoxEngine, "_fill", leaky)
    failures = experiments.run(np.ones((3, 1))).failures
    assert failures == ["", "the audit failed for network_B, network_total_C", ""]


def test_a_run_among_many_warns_of_a_negative_species():
    model = box({"species": {"A": {"initial": 1.0, "change": "-k"}}, "parameters": {"k": 0.1}})
    experiments = Experiments([reading(model, {"network.parameters.k": 0}, [4], "A")], 1)
    assert not experiments.run(np.array([[0.1]])).warnings
    [warning] = experiments.run(np.array([[0.1], [1.0]])).warnings
    assert "species.A" in warning


def test_local_elasticities_are_exact_where_a_difference_would_cross_a_kink():
    network = {
        "species": {"A": {"initial": 1.0, "change": "min(k, 2.002)^3"}},
        "parameters": {"k": 2},
    }
    reductions = "last", "max", "mean", "min"
    study = {
        "design": "local",
        "vary": {"k": {"key": "network.parameters.k"}},
        "measures": {name: {"variable": "network_amount", "reduce": name} for name in reductions},
    }
    found = wardian.sample(
        {"ticks": 2, "processes": ["network"], "network": network, "study": study}
    )
    assert found.elasticity.values[:, 0] == pytest.approx([48 / 17, 48 / 17, 36 / 13, 0], abs=1e-9)


def test_a_full_matrix_gives_the_slopes_of_its_exponential():
    """So many coupled species are solved as a dense block."""
    rates = np.random.default_rng(0).uniform(0.1, 1, (18, 18)) - 12 * np.eye(18)
    changes = [" + ".join(f"{a!r} * x{j}" for j, a in enumerate(row)) for row in rates.tolist()]
    species = {f"x{i}": {"initial": 1.0, "change": f"k * ({c})"} for i, c in enumerate(changes)}
    model = box({"species": species, "parameters": {"k": 0.3}, "integrator": "implicit"})
    experiment = reading(model, {"network.parameters.k": 0}, [1.5], list(species))
    expected = 1.5 * rates @ scipy.linalg.expm(0.3 * 1.5 * rates).sum(axis=1)
    assert exact_slopes(experiment, [0.3])[:, 0] == pytest.approx(expected, rel=1e-5)


def test_a_set_is_refused_as_its_own_scenario_would_be():
    events = {"cut": {"when": "A > level", "set": {"A": "0"}}}
    species = {"A": {"initial": 1.0, "change": "0.1"}}
    model = box({"species": species, "parameters": {"level": 2.0}, "events": events})
    experiments = Experiments([reading(model, {"network.parameters.level": 0}, [4], "A")], 1)
    allowed, refused = experiments.run(np.array([[1.5], [0.5]])).failures
    assert not allowed
    assert "is true from the start" in refused


def test_a_stiff_equilibrium_keeps_its_total_in_the_slopes():
    rates = {"A -> B": 1e5, "B -> A": 1e5, "B -> C": 1e-3, "C -> B": 1e-3}
    reactions = {f"r{n}": {"equation": text, "k": k} for n, (text, k) in enumerate(rates.items())}
    species = {"A": {"initial": 1.0}, "B": {}, "C": {}}
    model = box({"species": species, "reactions": reactions}, initial_state="steady")
    columns = {"network.reactions.r2.k": 0, "network.species.A.initial": 1}
    found = exact_slopes(reading(model, columns, [0], "C"), [1e-3, 1])
    assert found[0] == pytest.approx([2000 / 9, 1 / 3], rel=1e-4)
