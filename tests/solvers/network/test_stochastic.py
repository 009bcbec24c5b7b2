from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from sbml_files import model, reaction, species
from scipy import stats

import wardian
from wardian.solvers.network import Network, NetworkConfig

pytestmark = pytest.mark.filterwarnings("error")
IMMIGRATION = {
    "species": {"A": {}},
    "reactions": {"in": {"equation": "-> A", "k": 20}, "out": {"equation": "A ->", "k": 2}},
}


def solver(seed=0, **rows):
    return Network(NetworkConfig(integrator="stochastic", random_seed=seed, **rows))


def scenario(ticks=4, **rows):
    network = {"integrator": "stochastic"} | rows
    return {"ticks": ticks, "processes": ["network"], "network": network}


def ends(runs=2000, ticks=1, **rows):
    """The counts at the end, on (run, species)."""
    network, found = solver(**rows), []
    restart = network.restarter([("random_seed",)])
    for seed in range(runs):
        restart([seed])
        network.tick = 0
        assert network.advance(ticks) is None
        found.append(network.read("concentration").copy())
    return np.array(found)


def assert_drawn_from(counts, distribution):
    edges = np.unique(distribution.ppf(np.linspace(0.05, 0.95, 10)))
    edges = edges[distribution.sf(edges) > 0]
    seen = np.bincount(np.searchsorted(edges, counts), minlength=len(edges) + 1)
    shares = np.diff([0, *distribution.cdf(edges), 1])
    assert stats.chisquare(seen, shares * len(counts)).pvalue > 1e-3


def test_immigration_and_death_give_poissons_distribution():
    assert_drawn_from(ends(**IMMIGRATION)[:, 0], stats.poisson(10 * (1 - np.exp(-2))))


def test_a_rate_constant_counts_ordered_pairs():
    rows = {"species": {"A": {"initial": 2}}, "reactions": {"r": {"equation": "2 A ->", "k": 0.4}}}
    assert_drawn_from(ends(**rows)[:, 0] / 2, stats.bernoulli(np.exp(-0.8)))


def test_both_directions_of_a_reaction_fluctuate_at_equilibrium():
    flip = {"equation": "A <-> B", "k": 30, "k_reverse": 10}
    counts = ends(species={"A": {"initial": 40}, "B": {}}, reactions={"flip": flip})
    assert_drawn_from(counts[:, 0], stats.binom(40, 0.25))


def test_a_large_network_chooses_each_reaction_by_its_rate():
    names = [f"A{n:03}" for n in range(150)]
    reactions = {f"in{n}": {"equation": f"-> {a}", "k": 1 + n % 7} for n, a in enumerate(names)}
    reactions |= {f"out{a}": {"equation": f"{a} ->", "k": 1} for a in names}
    counts = ends(100, species={a: {} for a in names}, reactions=reactions)
    for first in range(7):
        expected = stats.poisson((1 + first) * (1 - np.exp(-1)))
        assert_drawn_from(counts[:, first::7].ravel(), expected)


@pytest.mark.parametrize(
    ("rate", "integral"),
    [
        ("6 * t^2", 16),
        ("5 * (1 + sin(pi * t))", 10),
        ("where(0.7 < t < 0.701, 9000, 0)", 9),
        ("4000 * exp(-((t - 1.3) / 0.001)^2)", 4 * np.sqrt(np.pi)),
        ("feed", 12),
    ],
)
def test_rates_that_follow_the_time_give_their_integral(rate, integral):
    rows = {"species": {"A": {}}, "reactions": {"in": {"equation": "-> A", "rate": rate}}}
    if rate == "feed":
        rows["parameters"] = {"feed": {"ticks": [1, 2], "values": [2, 10]}}
    assert_drawn_from(ends(ticks=2, **rows)[:, 0], stats.poisson(integral))


def test_an_event_acts_at_the_very_reaction_that_triggers_it_or_after_its_delay():
    rows = {"species": {"A": {}, "seen": {}}, "reactions": {"in": {"equation": "-> A", "k": 50}}}
    reset = {"when": "A >= 10", "set": {"A": 0, "seen": "max(seen, A)"}}
    counts = ends(200, events={"reset": reset}, **rows)
    assert counts[:, 0].max() == 9 and (counts[:, 1] == 10).all()
    late = {"when": "t >= 0.5", "delay": 0.25, "set": {"A": 0}}
    assert_drawn_from(ends(events={"late": late}, **rows)[:, 0], stats.poisson(12.5))


def test_an_sbml_model_counts_amounts():
    law = reaction("k * A").replace("cell * ", "")
    amounts = species("A", 'initialAmount="30"') + species("B", 'initialAmount="0"')
    Path("m.xml").write_text(model(Species=amounts, Reactions=law))
    runs = wardian.Model(scenario(2, sbml="m.xml"))
    left = [runs.run({"network.random_seed": n}).network_amount[-1, 0].item() for n in range(300)]
    assert_drawn_from(left, stats.binom(30, np.exp(-0.5)))


def test_a_seed_gives_the_same_path_at_any_tick_and_through_a_saved_state():
    rows = IMMIGRATION | {"events": {"cull": {"when": "A > 13", "delay": 0.3, "set": {"A": 2}}}}
    rows["reactions"] = rows["reactions"] | {"wave": {"equation": "-> A", "rate": "3 + sin(t)"}}
    coarse, fine = solver(7, tick_duration=8, **rows), solver(7, tick_duration=0.125, **rows)
    coarse.advance(1)
    for _ in range(64):
        fine.advance(1)
        state, fine = fine.state(), solver(7, tick_duration=0.125, **rows)
        fine.restore(state)
    assert (fine.read("extent") == coarse.read("extent")).all() and fine.read("extent").sum() > 200
    other = solver(8, tick_duration=8, **rows)
    other.advance(1)
    assert (other.read("extent") != coarse.read("extent")).any()


def test_a_run_closes_its_budgets_exactly_and_resumes_to_the_same_bits(command):
    whole = wardian.run("outbreak", ["network.random_seed=1"])
    assert whole.conservation_max_error == 0 and whole.network_concentration[-1].max() > 400
    command("experiment=outbreak", "network.random_seed=1", "clock.end=15", "hydra.run.dir=run")
    command("resume", "run", "ticks=80")
    assert xr.load_dataset("run/result.nc").state_digest == whole.state_digest


def test_a_planted_leak_fails_the_run(plant_leak):
    plant_leak(Network, "states", 1e-6, tick=4)
    with pytest.raises(wardian.RunFailed, match="network_A"):
        wardian.run(scenario(**IMMIGRATION | {"species": {"A": {"initial": 10**6}}}))


def test_a_third_of_outbreaks_die_out_where_the_equations_have_none_that_does():
    sizes = wardian.sample("outbreak")["size"].values
    assert (sizes < 50).mean() == pytest.approx(1 / 3, abs=0.045)
    smooth = wardian.run("outbreak", ["network.integrator=auto"]).network_concentration[-1]
    assert sizes[sizes > 50].mean() == pytest.approx(
        smooth.sel(species="recovered").item(), rel=0.01
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"species": {"A": {"initial": 2.5}}}, "species.A.initial = 2.5.*whole number"),
        ({"species": {"A": {"change": "1 - A"}}}, "change.*cannot be stochastic"),
        ({"reactions": {"r": {"equation": "-> 0.5 A", "k": 1}}}, "whole coefficients"),
        ({"reactions": {"r": {"equation": "A <->", "rate": "A - 3"}}}, "reactions.r"),
    ],
)
def test_what_cannot_be_counted_is_refused(rows, message):
    with pytest.raises(wardian.InputError, match=message):
        wardian.run(scenario(**IMMIGRATION | rows))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"equation": "-> A", "rate": "50 * (2.5 - A)"}, "has the rate -25.*no propensity"),
        ({"equation": "A ->", "rate": 50}, "takes more of A than there is"),
    ],
)
def test_a_rate_that_is_no_propensity_stops_the_run(row, message):
    with pytest.raises(wardian.RunFailed, match=message):
        wardian.run(scenario(species={"A": {}}, reactions={"r": row}))


def test_a_fit_to_one_random_path_is_refused():
    Path("d.csv").write_text("tick,A\n1,8\n2,11\n3,9\n")
    study = {
        "vary": {"k": {"key": "network.reactions.in.k", "low": 1, "high": 50}},
        "data": {"d": {"file": "d.csv", "column": "A", "variable": "network_concentration"}},
    }
    with pytest.raises(wardian.InputError, match="one random path"):
        wardian.fit(scenario(**IMMIGRATION) | {"study": study})
