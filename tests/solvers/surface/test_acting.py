"""What a script does to a surface between ticks: `set_obstacles` and `withdraw`."""

import copy
import pickle

import numpy as np
import pytest

from wardian import InputError, WardianWarning
from wardian.solvers import Context, Grid
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.contract.exchange import exchanges_of
from wardian.solvers.contract.state import copied
from wardian.solvers.surface import Surface, SurfaceConfig, process
from wardian.solvers.transfer import Transfer, TransferConfig
from wardian.testing import check_process

pytestmark = pytest.mark.filterwarnings("ignore::wardian.WardianWarning")
SHAPES = [(13, 40), (9, 27), (1, 16), (2, 1)]
HELD = {"west": {"value": 2}, "east": "outflow", "south": "open"}


def build(start, context=None, **config):
    config = {
        "diffusion": 0.3,
        "decay": 0.01,
        "initial": start,
        "scheme": "upwind",
        "boundary": "closed",
    } | config
    return Surface(SurfaceConfig(**config), Grid(nx=start.shape[1], nz=start.shape[0]), context)


def settings(rng, shape):
    gusts = {"x": rng.normal(size=shape), "z": rng.normal(size=shape)}
    sources = {"a": {"at": [0.5, 0.5], "rate": 1}, "b": {"mask": rng.random(shape), "rate": 0.1}}
    return [
        {},
        {"wind": {"x": 0.4}, "supply": 0.1, "deposits": {"a": {"at": [0.5, 0.5]}}},
        {"boundary": "periodic", "wind": {"x": -0.3, "z": 0.2}, "scheme": "limited"},
        {"boundary": "periodic", "wind": gusts, "sources": sources},
        {"boundary": HELD, "wind": gusts, "scheme": "limited", "sources": sources},
        {"boundary": "open", "decay": rng.random(shape), "obstacles": rng.random(shape) < 0.1},
    ]


def with_flips(rng, walls):
    walls = walls.copy()
    walls.flat[rng.integers(walls.size, size=rng.choice([1, 3, 40]))] ^= True
    return walls


def error_of(surface):
    return surface.budgets()["mass"].error


@pytest.mark.parametrize("shape", SHAPES)
def test_it_goes_on_to_the_bits_of_a_surface_built_with_those_obstacles(shape):
    rng = np.random.default_rng(1)
    for config in settings(rng, shape):
        changed, walls = build(rng.random(shape), **config), np.zeros(shape, bool)
        changed.advance(2)
        for _ in range(8):
            changed.set_obstacles(with_flips(rng, walls) if rng.random() < 0.3 else walls)
            walls = with_flips(rng, walls)
            changed.set_obstacles(walls)
            # A script may wall a source in, which a config may not.
            keys = config | {"obstacles": walls, "context": Context(keeps_guesses=True)}
            built = build(changed.read("concentration").copy(), **keys)
            changed.advance(2), built.advance(2)
            assert changed.read("concentration").tobytes() == built.read("concentration").tobytes()
            assert error_of(changed) < 1e-13


def test_only_what_lies_under_a_new_wall_is_buried():
    surface = build(np.array([[1.0, 2, 4, 8]]), obstacles=np.array([[1, 0, 0, 1]]))
    surface.set_obstacles([[-0.5, 3, 0, 0]])
    assert surface.read("concentration").tolist() == [[1, 0, 4, 8]]
    assert surface.budgets()["mass"].flows["buried"] == -2
    assert surface.gradient([[1.5, 0.5], [3, 0.5]]).tolist() == [[0, 0], [4, 0]]
    surface.set_obstacles(0)
    assert surface.gradient([2, 0.5]).tolist() == [4, 0]


def test_those_on_one_cell_withdraw_in_turn():
    surface = build(np.array([[1.0, 5]]))
    took = surface.withdraw([[0.5, 0.5]] * 3 + [[1, 0.5]], [0.75, 0.75, 0.75, np.inf])
    assert took.tolist() == [0.75, 0.25, 0, 5]
    assert not surface.read("concentration").any()
    assert surface.budgets()["mass"].flows["withdrawn"] == -6
    assert surface.withdraw([], 1).shape == (0,)


@pytest.mark.parametrize("amount", [0.1, 0.3, 1e-16, 1e-20])
def test_what_is_taken_is_exactly_what_the_cell_lost_and_no_more_than_was_asked(amount):
    surface = build(np.ones((1, 1)))
    (took,) = surface.withdraw([0.5, 0.5], amount)
    assert amount - 2e-16 < took == 1 - surface.read("concentration").item() <= amount


def test_it_warns_as_a_surface_built_so_does():
    surface = build(np.ones((3, 9)), wind={"x": 0.3}, sources={"a": {"at": [6, 1], "rate": 0}})
    with pytest.warns(WardianWarning, match="sources.a.at.*lies in an obstacle"):
        surface.set_obstacles(np.tile(np.arange(9) == 6, (3, 1)))
    with pytest.warns(WardianWarning, match="withdraw.*outside the grid"):
        surface.withdraw([-4, 1], 1)


@pytest.mark.parametrize(
    "call, arguments, key",
    [
        ("set_obstacles", [np.ones((3, 2))], "obstacles"),
        ("set_obstacles", [np.ones(3)], "obstacles"),
        ("set_obstacles", [[[1, 1, 1], [1, 1, np.nan]]], "obstacles"),
        ("set_obstacles", [np.ma.masked_all((2, 3), bool)], "obstacles"),
        ("set_obstacles", ["wall"], "obstacles"),
        ("set_obstacles", [None], "obstacles"),
        ("withdraw", [[[0, 0], [np.nan, 0]], 1], "positions"),
        ("withdraw", [[0, 0, 0], 1], "positions"),
        ("withdraw", [[[0, 0], [1, 0]], [1, -1]], "amount"),
        ("withdraw", [[[0, 0], [1, 0]], [1, 1, 1]], "amount"),
        ("withdraw", [[0, 0], np.nan], "amount"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, arguments, key):
    surface = build(np.ones((2, 3)))
    before = digest(surface.state())
    with pytest.raises(InputError, match=key):
        getattr(surface, call)(*arguments)
    assert digest(surface.state()) == before


def test_a_state_with_obstacles_of_another_shape_is_refused():
    surface = build(np.ones((2, 3)))
    before = copied(surface.state())
    with pytest.raises(InputError, match="free"):
        surface.restore(before | {"free": np.ones(3, bool)})
    assert digest(surface.state()) == digest(before)


@pytest.mark.parametrize("name", ["_bury", "withdraw_from"])
def test_a_planted_leak_breaks_the_budget(name, monkeypatch):
    honest = getattr(process, name)

    def leaky(field, *others):
        field[0, 1] -= 1e-6
        return honest(field, *others)

    monkeypatch.setattr(process, name, leaky)
    surface = build(np.ones((1, 3)))
    surface.set_obstacles([[1, 0, 0]])
    surface.withdraw([2.5, 0.5], 0.5)
    surface.advance(3)
    assert error_of(surface) > surface.budgets()["mass"].tolerance


def play(surface, seed, calls):
    rng, shape = np.random.default_rng(seed), surface.read("concentration").shape
    for call in rng.integers(5, size=calls):
        places = rng.uniform(-2, max(shape) + 2, (20, 2))
        if call == 0:
            surface.set_obstacles(rng.random(shape) < rng.choice([0, 0.02, 0.3, 1]))
        elif call == 1:
            surface.withdraw(places, 10 ** rng.uniform(-18, 2, 20))
        elif call == 2:
            surface.deposit(places)
        else:
            surface.advance(rng.integers(4))
        assert error_of(surface) < 1e-13 and surface.read("concentration").min() >= 0
    return digest(surface.state()), surface.budgets()


@pytest.mark.parametrize("case", range(6))
def test_random_calls_keep_the_budget_and_survive_copies_and_rewinding(case):
    rng, shape = np.random.default_rng(case), SHAPES[1]
    start, config = rng.random(shape), settings(rng, shape)[case]
    surface, restored, untouched = (build(start, **config) for _ in range(3))
    at_first = copied(surface.state())
    play(surface, case, 30)
    assert surface.state().keys() - at_first.keys() == {"free"}
    restored.restore(copied(surface.state()))
    twins = restored, copy.deepcopy(surface), pickle.loads(pickle.dumps(surface))
    for each in surface, *twins:
        each.advance(2)
    expected = play(surface, 100 + case, 15)
    assert all(play(twin, 100 + case, 15) == expected for twin in twins)

    surface.restore(at_first)
    surface.advance(3), untouched.advance(3)
    assert play(surface, case, 15) == play(untouched, case, 15)


def test_a_partner_goes_on_trading_with_a_changed_surface():
    def linked():
        grid, surface = Grid(nx=5, nz=4), build(np.ones((4, 5)))
        other = Surface(SurfaceConfig(), grid, Context(name="other"))
        context = Context(partners={"surface": surface, "other": other})
        soak = {"from": "surface", "to": "other", "rate": 0.1}
        transfer = Transfer(TransferConfig(**soak), grid, context)
        surface.set_obstacles(np.eye(4, 5))
        surface.withdraw([3.5, 0.5], 0.5)
        return transfer

    check_process(linked)
    transfer = linked()
    surface = transfer.context.partners["surface"]
    for tick in range(4):
        surface.set_obstacles(np.eye(4, 5, tick))
        surface.advance(), transfer.advance()
    assert surface.budgets()["mass"].flows["transferred"] < -1 and error_of(surface) < 1e-13
    assert max(exchange.error for exchange in exchanges_of(transfer)) < 1e-13
