"""Under `stepping: adaptive`, the substeps keep a lone surface within 1% at any tick."""

import numpy as np
import pytest
from references.lone_surfaces import by_lines, lone_surface
from scipy.special import ive

from wardian.pipeline.inputs.files import FileReader
from wardian.solvers import Context, Grid
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.solvers.values.clock import Clock

SHAPE = 28, 36


def adaptive(shape, threads=None, **config):
    context = Context(is_adaptive=True, threads=threads)
    return Surface(SurfaceConfig(**config), Grid(nx=shape[1], nz=shape[0]), context)


def history(config, shape, ticks, looks=1):
    """The field at evenly spaced moments of a span of 1."""
    surface, fields = adaptive(shape, **config, tick_duration=1 / ticks), []
    for _ in range(looks):
        surface.advance(ticks // looks)
        fields.append(surface.read("concentration").copy())
    assert surface.budgets()["mass"].error < 1e-12
    assert np.min(fields) >= 0
    return np.array(fields)


@pytest.mark.parametrize("seed", range(24))
def test_any_tick_is_within_one_percent_of_the_method_of_lines(seed):
    shape = SHAPE if seed % 6 else (1, 36)
    config, is_near_a_jump = lone_surface(seed, shape)
    exact = by_lines(config, shape, np.arange(1, 11) / 10, rtol=1e-4)
    peak = max(exact.max(), np.max(config.get("initial", 0)))
    for ticks, looks in (1, 1), (10, 10), (100, 10):
        errors = history(config, shape, ticks, looks) - exact[-looks:]
        assert np.abs(errors[:, ~is_near_a_jump]).max() < 0.01 * peak


@pytest.mark.parametrize("is_uneven", [False, True])
@pytest.mark.parametrize("west", ["closed", {"value": 1}])
def test_sources_decay_and_diffusion_are_of_second_order_in_time(west, is_uneven):
    shape, rng = (6, 7), np.random.default_rng(1)
    diffusion, decay, mask = 0.5 + rng.random((3, *shape))
    config = {
        "diffusion": diffusion if is_uneven else 1.0,
        "decay": 3 * decay if is_uneven else 3.0,
        "boundary": {"west": west, "east": "open", "south": "closed", "north": "outflow"},
        "sources": {"rain": {"mask": mask, "rate": 2}, "stack": {"at": [3.5, 2.5], "rate": 5}},
    }
    exact = by_lines(config, shape, [1.0], rtol=1e-9)
    errors = [np.abs(history(config, shape, ticks) - exact).max() for ticks in (40, 80, 160)]
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx([2, 2], abs=0.1)


def test_a_source_in_a_wind_is_of_second_order_when_cells_and_ticks_shrink_together():
    """The rain 1 + sin(kx) is carried round a ring, from a clean start."""
    errors, k, u, d, decay = [], 2 * np.pi, 0.5, 0.003, 1.5
    rate = decay + d * k * k + 1j * k * u
    for cells in 64, 128, 256:
        grid = Grid(nx=cells, nz=1, spacing=1 / cells)
        config = SurfaceConfig(
            wind={"x": u},
            diffusion=d,
            decay=decay,
            boundary="periodic",
            tick_duration=1 / (4 * cells),
            sources={"rain": {"mask": 1 + np.sin(k * grid.x[None]), "rate": 1}},
        )
        surface = Surface(config, grid, Context(is_adaptive=True))
        surface.advance(4 * cells)
        assert surface.read("substeps") == 1
        wave = (np.exp(1j * k * grid.x) * -np.expm1(-rate) / rate).imag
        errors.append(
            np.abs(surface.read("concentration") - wave + np.expm1(-decay) / decay).mean()
        )
    assert np.log2(np.divide(errors[:-1], errors[1:])).min() > 1.9, errors


@pytest.mark.parametrize("tick", [0.01, 1, 1e4])
@pytest.mark.parametrize("diffusion", [0, 1e-4])
def test_a_source_settles_at_its_ratio_to_decay(tick, diffusion):
    rain = {"rain": {"mask": 1, "rate": 3}}
    surface = adaptive((1, 1), sources=rain, decay=50, diffusion=diffusion, tick_duration=tick)
    surface.advance(100)
    assert surface.read("concentration").item() == pytest.approx(3 / 50, rel=1e-12)


def test_a_spill_leaves_no_checkerboard_at_the_limit_of_stability():
    spill = np.zeros((21, 21))
    spill[10, 10] = 1
    surface = adaptive(spill.shape, initial=spill, diffusion=0.212)
    for tick in range(1, 6):
        surface.advance(1)
        along = ive(np.arange(-10, 11), 2 * 0.212 * tick)
        np.testing.assert_allclose(
            surface.read("concentration"), np.outer(along, along), atol=0.025
        )


@pytest.mark.parametrize("seed", range(12))
def test_threads_and_the_cut_into_runs_change_no_bit(seed):
    config, _ = lone_surface(seed, (61, 36))
    config |= {"tick_duration": 0.05, "supply": 0.01}
    whole, cut = (adaptive((61, 36), threads, **config) for threads in (1, 3))
    whole.advance(7)
    for ticks in 1, 4, 2:
        cut.advance(ticks)
    np.testing.assert_equal(dict(whole.arrays()), dict(cut.arrays()))


def test_obstacles_that_come_and_go_act_as_those_that_were_built():
    x, block = np.indices(SHAPE)[1], np.zeros(SHAPE)
    block[10:13, 20] = 1
    config = {"wind": {"x": 0.2 + x / 99, "z": 0.1}, "diffusion": 0.2, "initial": 1.0 * (x < 9)}
    for before, after in (0, block), (block, 0):
        changed = adaptive(SHAPE, **config, obstacles=before)
        changed.advance(1)
        changed.set_obstacles(after)
        built = adaptive(
            SHAPE, **config | {"initial": changed.read("concentration").copy()}, obstacles=after
        )
        for surface in changed, built:
            surface.advance(30)
        np.testing.assert_array_equal(changed.read("concentration"), built.read("concentration"))


PLANE = {
    "diffusion": 0.1,
    "decay": 0.01,
    "wind": {"x": 0.3, "z": {"ticks": [1, 5], "values": [0, -0.2]}},
}


@pytest.mark.parametrize(
    ("shape", "keys", "is_needed"),
    [
        ((200, 200), {}, False),
        ((200, 200), {"tick_duration": 100}, False),
        ((1, 1), {"diffusion": 0, "wind": {}}, False),
        ((200, 200), {"boundary": {"value": 1}, "sources": {"s": {"mask": 1, "rate": 1}}}, False),
        ((100, 100), {}, True),
        ((1, 40000), {}, True),
        ((200, 200), {"scheme": "upwind"}, True),
        ((200, 200), {"diffusion": {"ticks": [1, 10**6], "values": [0.1, 0.01]}}, True),
        ((200, 200), {"diffusion": 1000}, True),
        ((200, 200), {"decay": 1000, "tick_duration": 20}, True),
    ],
)
def test_error_control_is_for_all_but_a_large_ordinary_plane(shape, keys, is_needed):
    assert adaptive(shape, **PLANE | keys)._stepping.needs_error_control is is_needed


@pytest.mark.parametrize("key", ["decay", "boundary", "sources"])
@pytest.mark.parametrize(
    ("times", "interpolate", "is_needed"),
    [((0, 2, 4), "step", False), ((0, 2, 4), "linear", True), ((0, 2, 90.5), "step", True)],
)
def test_error_control_is_for_a_forcing_that_changes_within_any_tick(
    tmp_path, key, times, interpolate, is_needed
):
    path = tmp_path / "given.csv"
    path.write_text("time,y\n" + "".join(f"{t},{n / 9}\n" for n, t in enumerate(times)))
    series = {"file": str(path), "time": "time", "column": "y", "beyond": "hold"}
    series["interpolate"] = interpolate
    forms = {
        "decay": series,
        "boundary": {"value": series},
        "sources": {"rain": {"mask": 1, "rate": series}},
    }
    context = Context(is_adaptive=True, clock=Clock(unit="s", tick=1), reader=FileReader())
    surface = Surface(SurfaceConfig(**{key: forms[key]}), Grid(nx=200, nz=200), context)
    assert surface._stepping.needs_error_control is is_needed
