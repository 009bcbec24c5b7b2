"""A grid without `nz`."""

import numpy as np
import pytest

import wardian

REACH = {"nx": 20, "spacing": 0.25}


def _river(**changes):
    species = {"A": {"initial": 2.0, "diffusion": 0.1, "units": "g/m"}}
    return {
        "clock": {"unit": "d", "tick": 0.5, "end": 2},
        "grid": REACH,
        "processes": ["network"],
        "network": {"species": species, "reactions": {"loss": {"equation": "A ->", "rate": "A"}}},
    } | changes


def test_a_line_has_no_z_and_its_amounts_are_sums_times_the_spacing():
    result = wardian.run(_river(rtol=1e-8))
    assert "z" not in result.variables
    assert result.network_concentration.dims == ("tick", "species", "x")
    left = 2.0 * 5 * np.exp(-np.arange(5) / 2)
    np.testing.assert_allclose(result.network_amount[:, 0], left, rtol=1e-6)
    np.testing.assert_allclose(result.network_extent[:, 0], 10 - left, rtol=1e-6)
    assert result.network_amount.units == "g"


@pytest.mark.parametrize("stepping", ["adaptive", "fixed"])
@pytest.mark.parametrize("wall", ["open", {"value": 3.0}])
@pytest.mark.parametrize("block", ["surface", "network"])
def test_one_boundary_for_all_sides_reaches_only_the_ends_of_a_line(block, wall, stepping):
    def field(grid, boundary):
        spread = {"initial": 1.0, "diffusion": 0.1}
        keys = spread if block == "surface" else {"species": {"A": spread}}
        scenario = {"ticks": 3, "grid": grid, "processes": [block], "stepping": stepping}
        result = wardian.run(scenario | {block: keys | {"boundary": boundary}})
        return result[f"{block}_concentration"].values.ravel()

    ends = {"west": wall, "east": wall, "south": "closed", "north": "closed"}
    np.testing.assert_array_equal(field(REACH, wall), field(REACH | {"nz": 1}, ends))
