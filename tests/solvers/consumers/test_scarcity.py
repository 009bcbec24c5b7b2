"""Consumers that empty their cell in every tick."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq

import wardian


def row(max_growth, half_saturation, **others):
    eats = {"food": {"max_growth": max_growth, "half_saturation": half_saturation}}
    return {"eats": eats, **others}


def tank(rows, ticks, duration, food=0.0, nx=1, **flows):
    return {
        "ticks": ticks,
        "grid": {"nx": nx, "nz": 1},
        "processes": ["pool", "consumers"],
        "pool": {"tick_duration": duration, "resources": {"food": {"initial": food}}, **flows},
        "consumers": {"rows": rows},
        "output": {"every": max(1, ticks // 4)},
    }


def chemostat(duration, stepping="fixed"):
    """S* = K·d/(μ − d) is 2e-5 for the slow row and 1e-4 for the fast one."""
    rows = {
        "fast": row(2, 4e-4, mortality=0.4, initial=0.5),
        "slow": row(0.8, 2e-5, mortality=0.4, initial=0.5),
    }
    flows = {
        "sources": {"feed": {"resource": "food", "rate": 0.4 * 2}},
        "sinks": {"drain": {"resource": "food", "rate": 0.4, "proportional": True}},
    }
    result = wardian.run(
        tank(rows, round(80 / duration), duration, **flows), f"stepping={stepping}"
    )
    return result.consumers_biomass.values[:, :, 0, 0].T


def test_the_lowest_break_even_level_wins_and_converges_on_monods_biomass():
    (_, coarse), (fast, slow) = chemostat(0.04), chemostat(0.02)
    due = 0.5 * (2 - 2e-5)
    assert slow[-1] == pytest.approx(due, rel=0.015)
    assert 2 * slow[-1] - coarse[-1] == pytest.approx(due, rel=2e-4)
    decline = math.log(fast[-2] / fast[-1]) / 20
    assert decline == pytest.approx(0.4 - 2 * 2e-5 / (4e-4 + 2e-5), rel=0.005)


def test_under_error_control_it_wins_at_any_tick():
    _, slow = chemostat(20, "adaptive")
    assert slow[-1] == pytest.approx(0.5 * (2 - 2e-5), rel=2e-4)


@pytest.mark.parametrize("halves", [(1e-3, 1e-5, 1e-4), (0, 1e-9, 1e-2), (1e-30, 1e-20, 1e-25)])
def test_an_emptied_cell_is_shared_at_the_level_where_demand_meets_supply(halves):
    growths, food = np.array([0.01, 0.02, 0.04]), 2**-5
    rows = {f"r{i}": row(growths[i].item(), halves[i], initial=1) for i in range(3)}

    def meals(log_level):
        return growths / 0.5 / (1 + np.array(halves) * math.exp(-log_level))

    due = meals(brentq(lambda log_level: meals(log_level).sum() - food, -200, 0))
    grown = (
        wardian.run(tank(rows, 1, 1, food), "stepping=fixed").consumers_biomass.values[-1].ravel()
        - 1
    )
    assert grown == pytest.approx(0.5 * due, rel=1e-9, abs=1e-15)


def test_rows_of_two_blocks_share_a_cell_as_rows_of_one_do():
    first, second = {"first": row(0.05, 1e-3, initial=1)}, {"second": row(0.05, 1e-6, initial=1)}
    given = tank(first, 2, 1, food=0.01)
    given["processes"].append("consumers_late")
    apart = wardian.run(given | {"consumers_late": {"rows": second}})
    together = wardian.run(tank(first | second, 2, 1, food=0.01)).consumers_biomass[-1].squeeze()
    grown = np.array([apart[f"consumers{b}_biomass"][-1].item() for b in ("", "_late")]) - 1
    np.testing.assert_allclose(grown, together - 1, rtol=1e-6)
    assert grown.sum() == pytest.approx(0.5 * 0.01, rel=1e-5)


def test_food_is_eaten_while_it_diffuses_at_any_tick():
    def grown(ticks):
        given = tank({"bug": row(0.05, 1e-6, initial=1)}, ticks, 1 / ticks, np.eye(1, 8) / 100, 8)
        given["pool"]["resources"]["food"]["diffusion"] = 0.2
        return wardian.run(given).consumers_biomass.values[-1].ravel() - 1

    np.testing.assert_allclose(grown(1), grown(20), atol=5e-6)
    assert grown(1)[0] > 0.98 * 0.5 * 0.01


def test_a_slight_transfer_beside_an_emptied_cell_does_not_warn():
    sources = {"feed": {"resource": "food", "rate": 0.01}}
    given = tank({"bug": row(0.05, 1e-6, initial=1)}, 4, 1, sources=sources)
    given["pool"]["resources"]["lost"] = {}
    given["processes"].insert(1, "transfer")
    given["transfer"] = {"from": "pool.food", "to": "pool.lost", "rate": 1e-3}
    assert wardian.run(given).consumers_biomass[-1].item() == pytest.approx(1.02, rel=1e-4)
