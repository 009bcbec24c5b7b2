import numpy as np
import pytest
import xarray as xr

import wardian

NX, NZ = 12, 8
# The slowest mode of a box with walls.
MODE = np.outer(*(np.cos(np.pi * (np.arange(n) + 0.5) / n) for n in (NZ, NX)))
ON_EDGE = {"shapes": {"spot": {"kind": "disc", "at": [0.5, 4.5], "radius": 1, "value": 1}}}


def run(**scenario):
    blocks = [name for name in ("medium", "transfer", "pool", "consumers") if name in scenario]
    return wardian.run({"ticks": 20, "grid": {"nx": NX, "nz": NZ}, "processes": blocks} | scenario)


@pytest.mark.parametrize("threads", [1, 2])
def test_between_walls_a_cosine_fades_at_its_own_rate(threads):
    water = {"initial": 1 + MODE, "diffusion": 0.2}
    result = run(
        stepping="fixed",
        threads=threads,
        pool={"boundary": "closed", "resources": {"water": water}},
        consumers={"rows": {"idler": {"eats": {}, "motility": 0.2, "initial": 1 + MODE}}},
    ).isel(tick=-1)
    per_tick = 1 - 0.2 * sum(2 - 2 * np.cos(np.pi / n) for n in (NX, NZ))
    expected = 1 + MODE * per_tick**20
    np.testing.assert_allclose(result.pool_concentration[0], expected, atol=1e-6)
    np.testing.assert_allclose(result.consumers_biomass[0], expected, atol=1e-7)


@pytest.mark.parametrize(("boundary", "cells"), [("closed", 4), ("periodic", 5)])
def test_shapes_end_at_the_walls_in_the_pool_its_medium_and_its_consumers(boundary, cells):
    water = {"initial": ON_EDGE}
    result = run(
        medium={"permeability": ON_EDGE},
        pool={"boundary": boundary, "medium": "medium", "resources": {"water": water}},
        consumers={"rows": {"idler": {"eats": {}, "initial": ON_EDGE}}},
    ).isel(tick=0)
    for name in "medium_permeability", "pool_concentration", "consumers_biomass":
        assert result[name].sum() == cells


def test_masks_follow_their_fields_in_time():
    frames = np.random.default_rng(0).random((4, NZ, NX))
    hours = np.datetime64("2020-01-01T00", "ns") + np.arange(4) * np.timedelta64(1, "h")
    xr.DataArray(frames, {"time": hours}, ("time", "z", "x"), "share").to_netcdf("mask.nc")
    mask = {"file": "mask.nc"}
    still = {"diffusion": 0}
    result = run(
        clock={"unit": "h", "start": "2020-01-01", "tick": "12 min"},
        pool={
            "resources": {"fed": still, "drained": still | {"initial": 1}, "sump": still},
            "sources": {"rain": {"resource": "fed", "rate": 3, "mask": mask}},
        },
        transfer={"from": "pool.drained", "to": "pool.sump", "rate": 0.1, "mask": mask},
    )
    last, hours_of_mask = result.pool_concentration.isel(tick=-1), frames.sum(axis=0)
    np.testing.assert_allclose(last.sel(resource="fed"), 3 * hours_of_mask, rtol=1e-6)
    np.testing.assert_allclose(last.sel(resource="drained"), np.exp(-0.1 * hours_of_mask), 1e-6)
    np.testing.assert_allclose(result.pool_source_mask[0], frames[-1])
