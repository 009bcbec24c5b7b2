import numpy as np
import pytest
from pydantic import ValidationError

import wardian
from wardian import InputError, RunFailed, WardianWarning
from wardian.solvers import Context, Grid
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.solvers.transport.engine import FieldTransport
from wardian.testing import check_process

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*upwinding")
STACK = {"stack": {"at": [3, 1], "rate": 8}}
INLET = {"west": {"value": 2}, "east": "outflow"}


def build(nx=3, nz=2, h=2, **config):
    config = SurfaceConfig(**{"scheme": "upwind", "boundary": "closed"} | config)
    return Surface(config, Grid(nx=nx, nz=nz, spacing=h))


def after(surface, ticks=1):
    surface.advance(ticks)
    assert surface.budgets()["mass"].error < 1e-13
    return surface.read("concentration")


def test_a_point_emits_an_amount_and_a_mask_an_amount_per_area_on_free_cells():
    rain = {"mask": [[1, 0, 0], [0, 2, 1]], "rate": {"ticks": [1, 3], "values": [1, 0]}}
    sources = {**STACK, "twin": STACK["stack"], "rain": rain}
    surface = build(sources=sources, obstacles=[[0, 0, 0], [0, 0, 1]], tick_duration=5)
    assert after(surface, 3).tolist() == [[10, 60, 0], [0, 20, 0]]
    assert surface.read("amount") == 2 * 8 * 15 + 3 * 4 * 10
    assert surface.budgets()["mass"].flows["emitted"] == 90


def test_a_script_can_set_a_rate_a_wall_and_a_coefficient():
    surface = build(nz=1, sources=STACK, boundary=INLET)
    assert after(surface).tolist() == [[0, 2, 0]]
    for key, value in ("sources.stack.rate", 0), ("boundary.west.value", 6), ("wind.x", 1):
        surface.set_series(key, value)
    assert after(surface).tolist() == [[3, 1, 1]]
    surface.set_series("wind.x", 0)
    surface.set_series("decay", np.log(2))
    assert after(surface)[0] == pytest.approx([1.5, 0.5, 0.5])


def test_the_closed_box_follows_series_of_diffusion_and_decay():
    steps = {"diffusion": [0, 0.4], "decay": [np.log(2), 0]}
    series = {key: {"ticks": [1, 2], "values": values} for key, values in steps.items()}
    assert after(build(2, 1, initial=[[2, 0]], **series), 2)[0] == pytest.approx([0.9, 0.1])


def test_an_outflow_lets_nothing_in_and_nothing_diffuse():
    assert (after(build(initial=1, boundary="outflow", diffusion=1), 9) == 1).all()
    blown = build(initial=1, boundary="outflow", wind={"x": -1})
    assert after(blown).tolist() == [[1, 1, 0.5]] * 2
    assert blown.budgets()["mass"].flows["escaped"] == -1


def test_the_audit_holds_when_all_that_entered_has_left_again():
    tide = {"value": {"ticks": [1, 9], "values": [0.7, 0]}}
    assert after(build(boundary=tide, diffusion=3), 200).max() < 1e-30


def test_a_channel_wraps_its_drops_along_one_axis_only():
    channel = {"west": "periodic", "east": "periodic"}
    surface = build(
        boundary=channel, deposits={"far": {"path": [[7, 5], [8, 5]], "speed": 0, "amount": 1}}
    )
    with pytest.warns(WardianWarning, match="outside the grid"):
        assert after(surface).tolist() == [[0, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize("scheme", ["upwind", "limited"])
@pytest.mark.parametrize("is_even", [True, False])
def test_the_contract_holds_with_everything_at_once(scheme, is_even):
    x, z, diffusion, decay = [0.3] * 4 if is_even else np.random.default_rng(0).random((4, 4, 5))
    pulse = {"ticks": [1, 4], "values": [1, 0.2], "period": 7}
    config = {
        "wind": {"x": x, "z": z - 0.5},
        "diffusion": diffusion,
        "decay": decay / 9,
        "sources": {**STACK, "rain": {"mask": 0.3, "rate": pulse}},
        "boundary": {"west": {"value": pulse}, "east": "outflow", "north": "open"},
        "deposits": {"spill": {"at": [1, 1], "every": 5, "capacity": 99}},
        "supply": {"ticks": [1, 9, 11], "values": [0, 1, 0]},
    }
    check_process(lambda: build(5, 4, scheme=scheme, tick_duration=3, **config))


@pytest.mark.parametrize(
    "config, leak",
    [
        ({"sources": STACK}, lambda field: field[0, 1:2]),
        ({"sources": {"rain": {"mask": 1, "rate": 1}}}, lambda field: field),
        ({"boundary": INLET, "diffusion": 1}, lambda field: field[:, 0]),
    ],
)
def test_a_leak_of_what_is_emitted_or_enters_fails_the_run(monkeypatch, config, leak):
    scenario = {
        "grid": {"nx": 3, "nz": 2, "spacing": 2},
        "ticks": 4,
        "stepping": "fixed",
        "processes": ["surface"],
        "surface": {"diffusion": 0, "decay": 0.1} | config,
    }
    assert wardian.run(scenario).surface_amount[-1] > 0
    run = FieldTransport.run

    def leaking(engine, *given, **named):
        run(engine, *given, **named)
        leak(engine.field)[...] *= 1 - 1e-7

    monkeypatch.setattr(FieldTransport, "run", leaking)
    with pytest.raises(RunFailed, match="surface_mass"):
        wardian.run(scenario)


@pytest.mark.parametrize(
    "config, message",
    [
        ({"sources": {"s": {"at": [7, 1], "rate": 1}}}, r"sources\.s\.at.*x from 0 to 6"),
        ({"sources": {"s": {"at": [1, 1], "rate": -1}}}, r"sources\.s\.rate"),
        ({"sources": {"s": {"rate": 1}}}, "needs one of `at`"),
        ({"boundary": {"west": "periodic"}}, "both west and east"),
        ({"boundary": {"north": {"value": -1}}}, r"boundary\.north\.value"),
        ({"diffusion": [[1, 1, 1], [1, -1, 1]]}, r"diffusion.*x = 1, z = 1"),
        ({"wind": {"x": np.full((2, 3), 1e9)}}, "substeps"),
        ({"wind": {"downhill": {"elevation": np.eye(2, 3), "speed": 1e300}}}, "substeps"),
    ],
)
def test_bad_input_is_refused(config, message):
    with pytest.raises((InputError, ValidationError), match=message):
        build(**config)


def test_a_strip_is_pointed_to_walls_by_side_which_draw_no_warning():
    with pytest.warns(WardianWarning, match="by side: {west: open, east: open}"):
        after(build(nz=1, initial=1, diffusion=0.4, boundary="open"))
    line = build(nz=1, initial=1, diffusion=0.4, boundary={"west": "open", "east": "open"})
    assert after(line)[0] == pytest.approx([0.9, 1, 0.9])


@pytest.mark.filterwarnings("ignore::wardian.WardianWarning")
@pytest.mark.parametrize(
    "keys, shape",
    [
        ({}, (5, 1100)),
        ({"boundary": "periodic"}, (70, 9)),
        ({"boundary": "open", "sources": {"rain": {"mask": 1, "rate": 0.3}}}, (45, 16)),
        (
            {"scheme": "limited", "wind": {"x": {"ticks": [1, 2], "values": [1, 0], "period": 2}}},
            (9, 9),
        ),
    ],
)
def test_supply_falls_between_transport_and_drops_however_the_ticks_are_cut(keys, shape):
    mask, rates = np.random.default_rng(0).random(shape), [0.5, 0.0, 0.25]
    keys = {"diffusion": 0.3, "decay": 0.1, "wind": {"x": 0.4, "z": -0.2}} | keys
    fed = keys | {
        "supply": {"ticks": [1, 2, 3], "values": rates, "period": 3},
        "supply_mask": mask,
        "deposits": {"capped": {"at": [2, 3], "capacity": 1}},
    }

    def build(keys, threads):
        grid = Grid(nx=shape[1], nz=shape[0])
        return Surface(SurfaceConfig(**keys), grid, Context(threads=threads))

    by_hand, stepped, whole = build(keys, 1), build(fed, 1), build(fed, 3)
    places = np.indices(shape).reshape(2, -1)[::-1].T
    for rate in 7 * rates:
        by_hand.advance()
        by_hand.deposit(places, rate * mask.ravel(), capacity=1e9)
        by_hand.deposit([[2, 3]], capacity=1)
        stepped.advance()
    whole.advance(21)
    np.testing.assert_allclose(whole.read("concentration"), by_hand.read("concentration"), 1e-13)
    np.testing.assert_equal(whole.state(), stepped.state())
    assert whole.budgets()["mass"].flows["supplied"] == pytest.approx(5.25 * mask.sum())
    assert whole.budgets()["mass"].error < 1e-14
