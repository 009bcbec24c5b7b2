"""Each model gives one answer: in a box, on one cell, on a grid, and under `euler`."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import wardian
from wardian.solvers import Grid
from wardian.solvers.network import Network, NetworkConfig

# The grid's cells fill neither a whole number of vectors nor just one.
PLACES = {"box": None, "cell": Grid(nx=1, nz=1), "grid": Grid(nx=5, nz=3)}
INTEGRATORS = "auto", "explicit", "implicit", "euler"
TICKS, TICK = 12, 0.25
TIMES = TICK * np.arange(TICKS + 1)


def path(model, place, integrator, parts=1):
    """On (tick, species), with each tick cut into parts. All cells must agree."""
    config = {"tick_duration": TICK / parts, "rtol": 1e-9, "boundary": "closed"} | model
    if place == "grid":
        config["species"] = {n: row | {"diffusion": 0.1} for n, row in model["species"].items()}
    network, rows = Network(NetworkConfig(**config, integrator=integrator), PLACES[place]), []
    for tick in range(TICKS + 1):
        assert network.advance(parts if tick else 0) is None
        cells = network.read("concentration").reshape(len(model["species"]), -1)
        np.testing.assert_allclose(cells, cells[:, :1] + 0 * cells, rtol=1e-13, atol=1e-15)
        rows.append(cells[:, 0].copy())
        for name, budget in network.budgets().items():
            assert budget.error <= budget.tolerance, (name, tick)
    return np.array(rows)


def by_scipy(change, start):
    span = 0, TIMES[-1]
    return solve_ivp(change, span, start, "DOP853", TIMES, rtol=1e-12, atol=1e-14).y.T


def doses(times):
    """What is left of a unit that was given at each of these times, and decays at a rate of 1."""
    return sum(np.exp(time - TIMES) * (time <= TIMES) for time in times)[:, None]


def dosed(when, **keys):
    return {
        "species": {"drug": {"change": "-drug"}},
        "events": {"dose": {"when": when, "set": {"drug": "drug + 1"}, **keys}},
    }


MODELS = {
    "chain": (
        {
            "species": {"a": {"initial": 1}, "b": {}},
            "reactions": {
                "first": {"equation": "a -> 2 b", "k": 1},
                "second": {"equation": "b ->", "k": 0.5},
            },
        },
        np.transpose([np.exp(-TIMES), 4 * (np.exp(-TIMES / 2) - np.exp(-TIMES))]),
    ),
    "logistic": (
        {"species": {"u": {"initial": 0.1, "change": "u * (1 - u)"}}},
        1 / (1 + 9 * np.exp(-TIMES))[:, None],
    ),
    "predation": (
        {
            "species": {
                "hare": {"initial": 2, "change": "hare * (1 - lynx)"},
                "lynx": {"initial": 0.5, "change": "lynx * (hare - 1)"},
            }
        },
        by_scipy(lambda _, y: [y[0] * (1 - y[1]), y[1] * (y[0] - 1)], [2, 0.5]),
    ),
    "forced": (
        {"species": {"u": {"change": "1 + cos(t) - u"}}},
        (1 + (np.cos(TIMES) + np.sin(TIMES) - 3 * np.exp(-TIMES)) / 2)[:, None],
    ),
    "pulse": (
        {"species": {"u": {"change": "where(t >= 1 and t < 2, u + 1, 0)"}}},
        np.expm1(np.clip(TIMES - 1, 0, 1))[:, None],
    ),
    "one dose": (dosed("t >= 1"), doses([1])),
    "a dose at the start": (dosed("t <= 0", at_start=True), doses([0])),
    "repeated doses from the start": (dosed("rem(t, 2) < 1", at_start=True), doses([0, 2])),
    "repeated doses": (dosed("rem(t, 1) < 0.5", at_start=False), doses([1, 2, 3])),
}


@pytest.mark.parametrize("integrator", INTEGRATORS[:-1])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", MODELS)
def test_controlled_steps_reach_the_known_answer(name, place, integrator):
    model, expected = MODELS[name]
    np.testing.assert_allclose(path(model, place, integrator), expected, rtol=2e-8, atol=1e-10)


@pytest.mark.parametrize("name", MODELS)
def test_euler_nears_the_known_answer_at_first_order_and_alike_everywhere(name):
    model, expected = MODELS[name]
    coarse, fine = (path(model, "box", "euler", parts) for parts in (16, 32))
    errors = [np.abs(found - expected).max() for found in (coarse, fine)]
    assert errors[0] / errors[1] == pytest.approx(2, abs=0.05)
    for place in "cell", "grid":
        np.testing.assert_allclose(path(model, place, "euler", 16), coarse, rtol=1e-13)


@pytest.mark.parametrize("integrator", ["auto", "implicit"])
@pytest.mark.parametrize("place", PLACES)
def test_a_stiff_model_agrees_with_radau(place, integrator):
    def change(_, y):
        slow, fast, back = 0.04 * y[0], 3e7 * y[1] ** 2, 1e4 * y[1] * y[2]
        return back - slow, slow - fast - back, fast

    model = {
        "species": {"A": {"initial": 1}, "B": {}, "C": {}},
        "reactions": {
            "slow": {"equation": "A -> B", "k": 0.04},
            "fast": {"equation": "2 B -> B + C", "k": 3e7},
            "back": {"equation": "B + C -> A + C", "k": 1e4},
        },
    }
    expected = solve_ivp(change, (0, 3), [1, 0, 0], "Radau", TIMES, rtol=1e-9, atol=1e-14).y.T
    np.testing.assert_allclose(path(model, place, integrator), expected, rtol=1e-6)


def at_one(**sets):
    return {name: {"when": "t >= 1", "set": values} for name, values in sets.items()}


# The events, and a and b from t = 1 on. They start at 1 and 2.
CASCADES = {
    "a swap uses the values from before": (at_one(swap={"a": "b", "b": "a"}), [2, 1]),
    "so do events that coincide": (at_one(one={"a": "b"}, two={"b": "a"}), [2, 1]),
    "the last name wins": (at_one(late={"a": 5}, early={"a": 7}), [5, 2]),
    "one sets off another": (
        at_one(rise={"a": 4}) | {"follow": {"when": "a > 3", "set": {"b": "a * b"}}},
        [4, 8],
    ),
    "even if the next one undoes it": (
        at_one(one={"a": 4}, two={"a": 0}) | {"seen": {"when": "a > 3", "set": {"b": "a * b"}}},
        [0, 8],
    ),
    "each time that it does": (
        at_one(e1={"a": 4}, e2={"a": 0}, e3={"a": 5})
        | {"seen": {"when": "a > 3", "set": {"b": "a"}}},
        [5, 5],
    ),
}


@pytest.mark.parametrize("integrator", ["auto", "euler"])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", CASCADES)
def test_events_at_one_moment_follow_one_rule(name, place, integrator):
    events, after = CASCADES[name]
    model = {"species": {"a": {"initial": 1}, "b": {"initial": 2}}, "events": events}
    expected = np.where(TIMES[:, None] >= 1, after, [1, 2])
    np.testing.assert_allclose(path(model, place, integrator), expected, rtol=1e-14)


FAULTS = {
    "events.bad.set.a is inf at t = 1": (at_one(bad={"a": "1 / (a - 1)"}), 4),
    "events.bad.set.a is inf at t = 0": (
        {"bad": {"when": "t <= 0", "at_start": True, "set": {"a": "1 / t"}}},
        1,
    ),
    "and others set each other off without end at t = 1": (
        {
            "down": {"when": "t >= 1 and a > 0", "set": {"a": -1}},
            "up": {"when": "a < 0", "set": {"a": 1}},
        },
        4,
    ),
}


@pytest.mark.parametrize("integrator", ["auto", "euler"])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("reason", FAULTS)
def test_events_that_fail_are_named_and_undone(reason, place, integrator):
    events, tick = FAULTS[reason]
    config = {"species": {"a": {"initial": 1}}, "events": events, "tick_duration": TICK}
    network = Network(NetworkConfig(**config, integrator=integrator), PLACES[place])
    for _ in range(2):
        refusal = network.advance(TICKS)
        assert (refusal.tick, reason in refusal.reason) == (tick, True)
        assert (network.read("concentration") == 1).all()
        assert network.budgets()["a"].flows["events"] == 0


@pytest.mark.parametrize("integrator", ["auto", "euler"])
def test_each_cells_events_read_its_own_place_and_fields(integrator):
    gains = np.arange(15.0).reshape(3, 5)
    config = NetworkConfig(
        species={"a": {}},
        parameters={"gain": gains.tolist(), "base": 100},
        events={"reached": {"when": "t > x", "set": {"a": "base * z + gain + t"}}},
        integrator=integrator,
    )
    network, (z, x) = Network(config, PLACES["grid"]), np.indices(gains.shape)
    assert network.advance(3) is None
    expected = np.where(
        x < 3, 100 * (z + 0.5) + gains + x + (1 if integrator == "euler" else 0.5), 0
    )
    np.testing.assert_allclose(network.read("concentration")[0], expected, rtol=1e-14)


def test_an_event_at_the_start_reaches_the_block_in_which_its_species_lives():
    dose = {"when": "t <= 0", "at_start": True, "set": {"salt": "salt + 3"}}
    result = wardian.run(
        {
            "ticks": 2,
            "grid": {"nx": 2, "nz": 1},
            "processes": ["pool", "network"],
            "pool": {"resources": {"salt": {"initial": 2}}},
            "network": {"species": {"salt": {"stock": "pool.salt"}}, "events": {"dose": dose}},
        }
    )
    assert (result.network_concentration == 5).all()
    assert (result.pool_concentration[-1] == 5).all()


@pytest.mark.parametrize("integrator", ["explicit", "implicit"])
@pytest.mark.parametrize("place", ["box", "cell"])
def test_rtol_holds_for_one_species_however_many_lie_still(place, integrator):
    def last(bystanders):
        species = {f"b{n}": {"change": "0 * a"} for n in range(bystanders)}
        species["a"] = {"initial": 0.1, "change": "a * (1 - a)"}
        config = NetworkConfig(species=species, tick_duration=3, rtol=1e-5, integrator=integrator)
        network = Network(config, PLACES[place])
        assert network.advance(1) is None
        return network.read("concentration").flat[0]

    assert last(0) == pytest.approx(1 / (1 + 9 * np.exp(-3)), rel=2e-5)
    assert last(8) == pytest.approx(last(0), rel=1e-13)


def test_boxes_with_the_same_equations_do_not_disturb_each_other():
    def box(rate):
        model = dosed("drug < 0.5", at_start=True) | {"parameters": {"rate": rate}}
        model["species"] = {"drug": {"change": "-rate * drug"}}
        return Network(NetworkConfig(**model, integrator="implicit"))

    alone = {rate: box(rate) for rate in (1, 2)}
    for network in alone.values():
        network.advance(6)
    in_turns = {rate: box(rate) for rate in alone}
    for _ in range(3):
        for network in in_turns.values():
            network.advance(1)
            network.advance(1)
        assert box(-1e300).advance(1) is not None
    for rate, network in in_turns.items():
        np.testing.assert_equal(network.state(), alone[rate].state())
