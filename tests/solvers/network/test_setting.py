"""Parameters that a script sets between ticks."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wardian
from wardian import InputError
from wardian.solvers import Context, Grid
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.contract.state import copied
from wardian.solvers.medium import Medium, MediumConfig
from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.pool import Pool, PoolConfig

GRID = Grid(nx=3, nz=2)
RAMP = np.arange(1, 7).reshape(GRID.shape) / 10
EVERY_METHOD = pytest.mark.parametrize("integrator", ["auto", "explicit", "implicit", "euler"])
EVERY_SPACE = pytest.mark.parametrize("grid", [None, GRID], ids=["box", "grid"])


def decay(grid=None, integrator="auto", **parameters):
    config = NetworkConfig(
        species={"A": {"initial": "dose"}, "B": {}},
        parameters={"life": 100, "boost": 1, "dose": 3, "n": 2} | parameters,
        define={"k": "boost / life"},
        reactions={"decay": {"equation": "A -> n B", "k": "k"}},
        integrator=integrator,
        tick_duration=0.01,
        rtol=1e-9,
    )
    return Network(config, grid)


def left(integrator, *spells):
    """The closed form after spells of (k, ticks), for plain steps or for exact ones."""
    shares = ((1 - k / 100 if integrator == "euler" else np.exp(-k / 100)) ** n for k, n in spells)
    return 3 * np.prod(np.broadcast_arrays(*shares), axis=0)


def after(network, ticks):
    assert network.advance(ticks) is None
    assert all(budget.error <= budget.tolerance for budget in network.budgets().values())
    return network.read("concentration")[0]


@EVERY_METHOD
@EVERY_SPACE
def test_a_new_value_holds_from_the_present_time_and_definitions_follow(grid, integrator):
    network = decay(grid, integrator)
    after(network, 30)  # So slow a decay that a box has stepped far beyond this tick.
    network.set_parameter("life", 2)
    np.testing.assert_array_equal(network.read("value"), 0.5)
    np.testing.assert_allclose(after(network, 40), left(integrator, (0.01, 30), (0.5, 40)), 1e-7)


@pytest.mark.parametrize("integrator", ["auto", "euler"])
def test_a_field_takes_a_field_or_a_number(integrator):
    network, field = decay(GRID, integrator, life=10 * RAMP, boost=RAMP), RAMP[::-1].copy()
    after(network, 10)
    network.set_parameter("life", 2)
    network.set_parameter("boost", field)
    field[:] = 0
    network = copy.deepcopy(network)
    expected = left(integrator, (0.1, 10), (RAMP[::-1] / 2, 20))
    np.testing.assert_allclose(after(network, 20), expected, 1e-7)


@EVERY_METHOD
@EVERY_SPACE
def test_what_was_set_is_saved_and_an_earlier_state_undoes_it(grid, integrator, tmp_path):
    def fresh():
        return decay(
            grid, integrator, life={"ticks": [0, 8], "values": [100, 50]}, boost=RAMP if grid else 1
        )

    network, untouched = fresh(), fresh()
    after(network, 5)
    earlier = copied(network.state())
    network.set_parameter("life", 2)
    network.set_parameter("boost", 0.7)
    twins = []
    for _ in range(2):
        restored = fresh()
        restored.advance()
        restored.restore(network.state())
        twins += restored, copy.deepcopy(network), pickle.loads(pickle.dumps(network))
        wardian.save(tmp_path / "game", {"network": network})
        twins.append(wardian.load(tmp_path / "game")["network"])
        after(network, 5)
    for twin in twins:
        after(twin, 15 - twin.tick)
        assert digest(twin.state()) == digest(network.state())
    network.restore(earlier)
    after(network, 10), after(untouched, 15)
    assert digest(network.state()) == digest(untouched.state())


def test_setting_the_same_value_in_every_frame_changes_no_bit():
    once, always = decay(), decay()
    once.set_parameter("life", 2)
    for _ in range(20):
        always.set_parameter("life", 2)
        always.advance()
    once.advance(20)
    assert digest(always.state()) == digest(once.state())


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("lief", 1, "did you mean 'life'"),
        (["life"], 1, "is no parameter"),
        ("n", 3, "coefficient"),
        ("dose", 1, "once the network has started"),
        ("life", np.nan, "finite"),
        ("life", "long", "give numbers"),
        pytest.param("life", 10**400, "give numbers", id="huge"),
        ("life", RAMP, "is one number"),
        ("boost", RAMP.T, "nz rows of nx"),
        ("boost", np.ma.masked_less(RAMP, 0.2), "finite"),
    ],
)
def test_a_bad_setting_is_refused_and_changes_nothing(name, value, remedy):
    network = decay(GRID, boost=RAMP)
    before = digest(network.state())
    with pytest.raises(InputError, match=remedy):
        network.set_parameter(name, value)
    assert digest(network.state()) == before


def ecosystem(space, integrator):
    """A network with an event and a conserved thing, which on a grid eats from a walled pool."""
    species = {name: {"initial": 1, "contains": {"C": 1}} for name in ("A", "B")}
    keys, solvers, grid = {}, {}, GRID if space == "grid" else None
    if grid:
        solvers["medium"] = Medium(MediumConfig(), grid)
        config = PoolConfig(boundary="closed", medium="medium")
        solvers["pool"] = Pool(config, grid, Context(partners=dict(solvers)))
        species["A"] = {"stock": "pool.substrate_a", "contains": {"C": 1}}
        species["B"]["diffusion"], keys["boundary"] = 0.3, "open"
    config = NetworkConfig(
        species=species,
        parameters={"eat": RAMP if grid else 1, "back": 0.1, "most": 1.5},
        reactions={"meal": {"equation": "A <-> B", "k": "eat", "k_reverse": "back"}},
        events={"cull": {"when": "B > most", "set": {"B": "B / 2"}, "at_start": True}},
        integrator=integrator,
        tick_duration=0.1,
        **keys,
    )
    return solvers | {"network": Network(config, grid, Context(partners=dict(solvers)))}


CALLS = ["eat", "back", "most", "tick", "tick", "copy", "rewind", "add", "take", "wall", "sense"]


@pytest.mark.filterwarnings("ignore::wardian.WardianWarning")
@pytest.mark.parametrize("integrator", ["auto", "euler"])
@pytest.mark.parametrize("space", ["box", "grid"])
@settings(max_examples=8)
@given(st.lists(st.tuples(st.sampled_from(CALLS), st.floats(0.01, 5)), min_size=15, max_size=30))
def test_no_sequence_of_calls_breaks_a_budget(space, integrator, calls):
    world = ecosystem(space, integrator)
    saved = {name: copied(solver.state()) for name, solver in world.items()}
    for call, size in calls:
        network, pool, cell = world["network"], world.get("pool"), [int(size) % 3, int(size) % 2]
        if call in network.config.parameters:
            network.set_parameter(call, size)
        elif call == "tick":
            assert not any(solver.advance(1 + int(size)) for solver in world.values())
        elif call == "copy":
            world = copy.deepcopy(world)
            saved = {name: copied(solver.state()) for name, solver in world.items()}
        elif call == "rewind":
            for name, solver in world.items():
                solver.restore(saved[name])
        elif pool and call == "add":
            pool.add("substrate_a", cell, size, external=True)
        elif pool and call == "take":
            pool.allocate(cell, {"substrate_a": size})
        elif pool and call == "wall":
            world["medium"].set_permeability(1.0 * (size < 10 * RAMP))
        elif pool:
            assert pool.sample("substrate_a", [size, 1]) >= 0
            assert np.isfinite(network.gradient("B", [size, 1])).all()
        for solver in world.values():
            assert all(budget.error <= budget.tolerance for budget in solver.budgets().values())
