"""The stabilised method, and the choice among the three."""

import numpy as np
import pytest
from references import rock4
from scipy.integrate import solve_ivp

from wardian.solvers import Context, Grid
from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.numerics.integration import rock4_table as table
from wardian.solvers.system.workspace import CLOCK

RUNGS = range(len(table.STAGES))
SIDE = 40
X = np.arange(SIDE) + 0.5
WAVE = 2 * np.pi / SIDE


def rows_of(rung):
    return np.split(table.RECURRENCE, np.cumsum(table.STAGES - 4))[rung]


def curve_at(rung, fraction):
    p, rest = table.CURVE[rung], 1 - fraction
    return fraction * (p[0] + rest * (p[1] + fraction * (p[2] + rest * p[3])))


@pytest.mark.parametrize("rung", RUNGS)
def test_a_step_has_order_four_and_its_estimate_and_dense_output_order_three(rung):
    a = rock4.tableau(rows_of(rung), table.FINISHING[rung])
    weights = rock4.elementary_weights(a[:-1])[:8]
    np.testing.assert_allclose(weights @ a[-1], 1 / rock4.DENSITIES[:8], rtol=1e-13)
    kept = np.column_stack([weights @ a[-5], weights[:, -4:]])
    np.testing.assert_allclose(kept[:4] @ table.ESTIMATE[rung], 0, atol=1e-14)
    assert kept[7] @ table.ESTIMATE[rung] == pytest.approx(rock4.ESTIMATE)
    for fraction in 0.2, 0.5, 0.9, 1:
        exact = fraction ** rock4.ORDERS[:4] / rock4.DENSITIES[:4]
        np.testing.assert_allclose(kept[:4] @ curve_at(rung, fraction), exact, atol=1e-13)


@pytest.mark.parametrize("rung", RUNGS)
def test_a_stiff_mode_is_damped_and_is_not_magnified_within_the_step(rung):
    z, finishing = -np.linspace(2, table.REACH[rung], 5000), np.zeros((5, 4))
    finishing[rock4.LOWER] = table.FINISHING[rung]
    point, stages = rock4.recurred(rows_of(rung), 1.0, lambda y: z * y), np.zeros((4, len(z)))
    for stage in range(4):
        stages[stage] = z * (point + finishing[stage] @ stages)
    factors = [1 + curve_at(rung, f) @ [point - 1, *stages] for f in np.linspace(0.1, 1, 10)]
    assert abs(factors[-1]).max() < 0.951
    assert np.abs(factors).max() < 1.2
    assert table.REACH[rung] > 0.35 * (table.STAGES[rung] - 1) ** 2


def test_the_table_is_what_its_generator_gives():
    reach, rows = rock4.longest(table.STAGES[2])
    assert reach == pytest.approx(table.REACH[2])
    np.testing.assert_allclose(rows, rows_of(2), rtol=1e-8)


def plane(species, threads=1, **keys):
    config = NetworkConfig(species=species, **{"boundary": "periodic"} | keys)
    return Network(config, Grid(nx=SIDE, nz=SIDE), Context(threads=threads))


def after(process, ticks):
    assert process.advance(ticks) is None
    assert max(budget.error for budget in process.budgets().values()) < 1e-12
    return process.read("concentration").copy()


def clock_of(process):
    return process.arrays()["system_clocks"].view(CLOCK)[0, 0]


def shares_of(process):
    """Of the steps, those that were stabilised and those that were implicit."""
    clock = clock_of(process)
    return clock["stabilised_steps"] / clock["steps"], clock["implicit_steps"] / clock["steps"]


def brusselator(**keys):
    u = {"initial": "1 + 0.3*sin(x*z)", "diffusion": 5, "change": "1 + 0.2*sin(t) - 4*u + u*u*v"}
    v = {"initial": "3 + 0.3*cos(0.3*x)", "diffusion": 50, "change": "3*u - u*u*v"}
    return plane({"u": u, "v": v}, tick_duration=0.25, **keys)


def test_stiff_diffusion_on_a_plane_is_stabilised_and_agrees_with_scipy_at_every_tick():
    def change(t, flat):
        u, v = fields = flat.reshape(2, SIDE, SIDE)
        near = sum(np.roll(fields, by, axis) - fields for by in (-1, 1) for axis in (1, 2))
        du = 5 * near[0] + 1 + 0.2 * np.sin(t) - 4 * u + u * u * v
        return np.ravel([du, 50 * near[1] + 3 * u - u * u * v])

    process, times = brusselator(), 0.25 * np.arange(1, 13)
    start = process.read("concentration").ravel()
    exact = solve_ivp(change, (0, 3), start, t_eval=times, rtol=1e-8, atol=1e-9).y.T
    np.testing.assert_allclose([after(process, 1).ravel() for _ in times], exact, rtol=2e-4)
    assert shares_of(process)[0] > 0.5


def test_the_steps_are_the_same_however_the_ticks_are_grouped_or_resumed():
    whole, parted = brusselator(), brusselator()
    for _ in range(4):
        after(parted, 3)
        state, parted = parted.state(), brusselator()
        parted.restore(state)
    np.testing.assert_array_equal(parted.read("concentration"), after(whole, 12))
    assert shares_of(parted) == shares_of(whole)


def test_what_passes_a_wall_is_booked_through_the_stabilised_stages():
    species = {"u": {"diffusion": 20, "change": "-0.05 * u"}}
    process = plane(species, boundary={"west": {"value": 1}}, tick_duration=20)
    decay = np.arccosh(1 + 0.05 / 20 / 2)
    profile = np.cosh(decay * (SIDE - X)) / np.cosh(decay * SIDE) / np.cosh(decay / 2)
    np.testing.assert_allclose(after(process, 10)[0, 3], profile, rtol=2e-4)
    assert shares_of(process)[0] > 0.1


def test_a_plane_that_has_settled_is_left_to_long_implicit_steps():
    process = plane({"u": {"diffusion": 20}}, boundary={"west": {"value": 1}}, tick_duration=1e6)
    np.testing.assert_allclose(after(process, 1), 1, rtol=1e-5)
    assert clock_of(process)["steps"] < 1500


@pytest.mark.filterwarnings("ignore:.*upwinding")
def test_wind_is_left_to_the_explicit_pair():
    species = {"u": {"initial": f"2 + sin({WAVE} * x)", "drift": {"x": 1, "z": 0.5}}}
    process = plane(species, scheme="upwind")
    exact = 2 + np.imag(np.exp(1j * WAVE * X + 200 * (np.exp(-1j * WAVE) - 1)))
    np.testing.assert_allclose(after(process, 200)[0, 0], exact, rtol=2e-4)
    assert sum(shares_of(process)) < 0.3


def test_a_fast_reaction_on_a_plane_is_taken_implicitly():
    u = {"initial": f"2 + sin({WAVE} * x)", "diffusion": 2, "change": "1e7 * (v - u)"}
    process = plane({"u": u, "v": {"initial": u["initial"], "change": "1e7 * (u - v)"}})
    exact = 2 + np.sin(WAVE * X) * np.exp(-50 * 2 * (1 - np.cos(WAVE)))
    np.testing.assert_allclose(after(process, 50)[1, 0], exact, rtol=1e-4)
    assert clock_of(process)["steps"] < 100
