import copy
import math
import re

import numpy as np
import pytest

from wardian import WardianWarning
from wardian.solvers import Context, Grid
from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.transport import ledger
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.engine import FieldForcing, FieldTransport
from wardian.solvers.transport.faces import Faces, harmonic_faces, mean_faces

SIDES = "west", "east", "south", "north"
MIXED = {"west": {"value": 0.7}, "east": "outflow", "south": "open", "north": "closed"}
TURNED = {"west": "periodic", "east": "periodic", "south": "outflow", "north": {"value": 0.4}}


def build(shape=None, threads=1, ticks=None, **block):
    grid = shape and Grid(nz=shape[0], nx=shape[1])
    config = NetworkConfig.model_validate({"integrator": "euler", **block})
    return Network(config, grid, Context(threads=threads, last_tick=ticks))


def gray_scott(u, v, diffusion=0.16, feed=0.035, kill=0.065, **block):
    return build(
        u.shape,
        species={
            "u": {"initial": u.tolist(), "diffusion": diffusion},
            "v": {"initial": v.tolist(), "diffusion": diffusion / 2},
        },
        parameters={"feed": feed, "kill": kill},
        reactions={
            "feeding": {"equation": "-> u", "rate": "feed * (1 - u)"},
            "growth": {"equation": "u + 2 v -> 3 v", "k": 1},
            "removal": {"equation": "v ->", "k": "feed + kill"},
        },
        **block,
    )


def seeded(shape, inside=(0.5, 0.25)):
    u, v = np.ones(shape), np.zeros(shape)
    u[:8, -8:], v[:8, -8:] = inside
    return u, v + 0.02 * np.random.default_rng(1).random(shape)


def assert_audited(network):
    for name, budget in network.budgets().items():
        expected = budget.initial + sum(budget.flows.values())
        assert budget.stock == pytest.approx(expected, rel=0, abs=1e-13 * budget.scale), name


@pytest.mark.parametrize(
    ("boundary", "padding", "shape", "diffusion"),
    [("periodic", "wrap", (40, 32), 0.16), ("closed", "edge", (37, 29), 0.2)],
)
def test_gray_scott_is_a_plain_numpy_loop(boundary, padding, shape, diffusion):
    def laplacian(field):
        p = np.pad(field, 1, padding)
        return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * field

    (u, v), grown = seeded(shape), 0.0
    network = gray_scott(u, v, diffusion, boundary=boundary)
    network.advance(600)
    for _ in range(600):
        growth = u * v * v
        u = u + diffusion * laplacian(u) - growth + 0.035 * (1 - u)
        v = v + diffusion / 2 * laplacian(v) + growth - 0.1 * v
        grown += growth.sum()
    assert v.max() > 0.2
    np.testing.assert_allclose(network.read("concentration"), [u, v], rtol=0, atol=1e-10)
    assert network.read("extent")[1] == pytest.approx(grown, rel=1e-10)
    assert_audited(network)


def weather(shape, varies):
    random = np.random.default_rng(2)
    if not varies:
        return 0.3, -0.4, 0.25, np.zeros(shape)
    diffusion, x, z = random.random((3, *shape))
    return diffusion, x - 0.5, z - 0.5, 1.0 * (random.random(shape) < 0.1)


def carried(shape, varies, boundary, **block):
    diffusion, x, z, obstacles = weather(shape, varies)
    initial = np.random.default_rng(3).random(shape).tolist()
    species = {"dye": {"initial": initial, "diffusion": diffusion, "drift": {"x": x, "z": z}}}
    species |= block.pop("species", {})
    return build(shape, species=species, boundary=boundary, obstacles=obstacles, **block)


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize("boundary", ["closed", "periodic", MIXED, TURNED])
def test_without_reactions_it_is_the_surfaces_transport(boundary, varies):
    shape, sides = (
        (11, 13),
        boundary if isinstance(boundary, dict) else dict.fromkeys(SIDES, boundary),
    )
    walls = Walls(*("dirichlet" if isinstance(sides[s], dict) else sides[s] for s in SIDES))
    held = tuple(sides[s]["value"] if isinstance(sides[s], dict) else 0.0 for s in SIDES)
    network, (diffusion, x, z, obstacles) = (
        carried(shape, varies, boundary, tick_duration=0.1, scheme="upwind"),
        weather(shape, varies),
    )
    peer = FieldTransport(
        np.array(network.read("concentration")[0]), obstacles == 0, walls, "upwind", 1, 1
    )
    assert peer.prepare(mean_faces(x, z, walls), harmonic_faces(diffusion, walls), 0.0, 0.1) == 1
    peer.run(40, FieldForcing(held))
    network.advance(40)
    np.testing.assert_allclose(network.read("concentration")[0], peer.field, rtol=0, atol=1e-13)
    flows = network.budgets()["dye"].flows
    assert flows.get("entered", 0) == pytest.approx(peer.ledger[ledger.ENTERED, 0], abs=1e-12)
    assert flows.get("escaped", 0) == pytest.approx(peer.ledger[ledger.ESCAPED, 0], abs=1e-12)


@pytest.mark.parametrize("walls", [("periodic", "periodic"), ("open", "closed")])
@pytest.mark.parametrize("drift", [Faces(-1.0, 0.0), Faces(0.0, 1.0)])
def test_along_one_axis_the_limited_scheme_is_the_surfaces(drift, walls):
    initial = np.random.default_rng(4).random((21, 19))
    network = build(
        initial.shape,
        species={"dye": {"initial": initial.tolist(), "drift": drift._asdict()}},
        boundary=dict(zip(SIDES, 2 * walls, strict=True)),
        scheme="limited",
        tick_duration=0.4,
    )
    peer = FieldTransport(initial, None, Walls(*2 * walls), "limited", 1, 1)
    assert peer.prepare(drift, Faces(0.0, 0.0), 0.0, 0.4) == 1
    peer.run(20)
    network.advance(20)
    np.testing.assert_allclose(network.read("concentration")[0], peer.field, rtol=0, atol=1e-13)
    assert_audited(network)


@pytest.mark.parametrize("scheme", ["upwind", "limited"])
@pytest.mark.parametrize("boundary", ["periodic", MIXED])
def test_threads_batches_and_copies_change_no_bit(boundary, scheme):
    def network_on(threads):
        return carried(
            (23, 10),
            True,
            boundary,
            threads=threads,
            scheme=scheme,
            tick_duration=1.5,
            species={"stain": {}},
            parameters={"pace": {"ticks": [0, 9], "values": [0.01, 0.02]}},
            reactions={"fixing": {"equation": "dye -> stain", "k": "pace * (1 + (z + t) / 99)"}},
            events={"wash": {"when": "stain > 0.1", "set": {"stain": 0}}}
            if scheme == "upwind"
            else {},
        )

    whole, pieces = network_on(1), network_on(3)
    whole.advance(20)
    for ticks in (1, 6, 13):
        pieces.advance(ticks)
        pieces = copy.deepcopy(pieces)
    for name, values in whole.arrays().items():
        np.testing.assert_array_equal(pieces.arrays()[name], values, name)
    assert whole.read("concentration").min() >= 0
    assert_audited(whole)


def test_a_box_takes_one_step_a_tick_from_its_start():
    species = {"a": {"initial": 2, "change": "-0.5 * a"}, "b": {"change": "t"}}
    network = build(species=species, tick_duration=0.01)
    network.advance(3000)
    expected = [2 * 0.995**3000, 1e-4 * 2999 * 3000 / 2]
    np.testing.assert_allclose(network.read("concentration"), expected, rtol=1e-11)
    assert_audited(network)


@pytest.mark.parametrize("shape", [None, (20, 20)])
def test_a_long_step_draws_a_warning_with_the_size_of_its_effect(shape):
    network = build(shape, ticks=9, species={"a": {"initial": 1, "change": "-0.8 * a"}})
    with pytest.warns(WardianWarning, match=f"tick_duration: .* changes a by {0.6**2 - 0.2:.0%}"):
        network.advance(9)


@pytest.mark.parametrize(("feed", "kill"), [(0.014, 0.05), (0.055, 0.062), (0.09, 0.057)])
@pytest.mark.parametrize("inside", [(0.5, 0.25), (0.0, 0.9)])
def test_gray_scotts_usual_step_draws_none(feed, kill, inside, recwarn):
    gray_scott(*seeded((32, 32), inside), 0.2, feed, kill, boundary="periodic").advance(1100)
    assert not recwarn.list


def test_a_brief_negative_is_seen_in_the_middle_of_a_batch():
    species = {"a": {"initial": 1, "change": "where(t < 11, -0.1, 0.1)"}}
    with pytest.warns(WardianWarning, match="species.a: is -0.1 at t = 11"):
        build(species=species).advance(50)


def test_what_is_not_finite_is_named_with_its_time_and_cell():
    def failing():
        species = {"a": {"initial": 1, "diffusion": 1, "change": "root / 1000"}}
        return build((4, 9), species=species, define={"root": "sqrt(30.3 - t - x * z)"})

    network, before = failing(), failing()
    refusal = network.advance(20)
    assert refusal.tick == 1
    assert re.match(r"define.root is nan at t = 0.6 in cell x = 8, z = 3", refusal.reason)
    for name, values in before.arrays().items():
        np.testing.assert_array_equal(network.arrays()[name], values, name)


def test_a_state_that_overflows_is_refused_at_that_tick():
    network = build(species={"a": {"initial": 1.7e308, "change": "1e306"}})
    refusal = network.advance(40)
    assert refusal.tick == math.ceil(9.77) == network.tick + 1
    assert "species.a grows past all bounds at t = 9" in refusal.reason
