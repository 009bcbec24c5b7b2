"""Where positions and shapes fall, against whole-number arithmetic on their decimals."""

import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wardian
from wardian.solvers import Grid
from wardian.solvers.flora.discs import disc_cells
from wardian.solvers.surface import Surface, SurfaceConfig

spacings = st.sampled_from(["1", "0.1", "0.3", "0.07", "0.001", "1.1", "30"]).map(Decimal)
origins = st.sampled_from(["0", "-0.7", "12.35", "-1000.1", "4500000.3"]).map(Decimal)
boundaries = st.sampled_from(["closed", "periodic"])
STILL = {"diffusion": 0, "decay": 0}


def surface(nx, nz, h=1, origin=0, **config):
    grid = Grid(nx=nx, nz=nz, spacing=float(h), origin={"x": float(origin), "z": float(origin)})
    return Surface(SurfaceConfig(**STILL | config), grid)


def shape(kind, **keys):
    return {"shapes": {"it": {"kind": kind, "value": 1, **keys}}}


def centre(h, origin, *cell):
    return [float(origin + (index + Decimal("0.5")) * h) for index in cell]


@given(spacings, origins, boundaries)
def test_an_edge_belongs_to_the_higher_cell_and_just_short_of_it_to_the_lower(h, origin, boundary):
    for short, first in (0, 0), (Decimal("0.001"), 1):
        process = surface(100, 1, h, origin, boundary=boundary)
        edges = [[float(origin + (i + first - short) * h), float(origin)] for i in range(100)]
        process.deposit(edges, np.arange(100), capacity=1000)
        assert process.read("concentration")[0].tolist() == list(range(100))


def test_a_point_and_a_drop_at_a_whole_number_land_in_that_column():
    drops = {"drop": {"at": [57, 0], "amount": 1}}
    process = surface(100, 1, initial=shape("point", at=[57, 0]), deposits=drops)
    process.advance()
    assert process.read("concentration")[0, 57] == 2


@given(spacings, origins, boundaries, st.integers(0, 5), st.integers(0, 11), st.integers(0, 11))
def test_a_disc_keeps_its_rim(h, origin, boundary, radius, x, z):
    disc = shape("disc", at=centre(h, origin, x, z), radius=float(radius * h))
    dx, dz = abs(np.arange(12) - x), abs(np.arange(12) - z)
    if boundary == "periodic":
        dx, dz = np.minimum(dx, 12 - dx), np.minimum(dz, 12 - dz)
    found = surface(12, 12, h, origin, boundary=boundary, initial=disc).read("concentration")
    np.testing.assert_array_equal(found, dx**2 + dz[:, None] ** 2 <= radius**2)


@given(spacings, origins, boundaries, st.integers(-3, 7), st.integers(3, 12))
def test_a_box_keeps_its_rim_and_covers_no_cell_twice(h, origin, boundary, low, width):
    box = shape("box", low=centre(h, origin, low, 1), high=centre(h, origin, low + width, 2))
    columns = np.arange(low, low + width + 1)
    columns = columns % 8 if boundary == "periodic" else columns[(columns >= 0) & (columns < 8)]
    expected = np.zeros((4, 8))
    expected[1:3, columns] = 1
    found = surface(8, 4, h, origin, boundary=boundary, initial=box).read("concentration")
    np.testing.assert_array_equal(found, expected)


@given(spacings, origins, st.integers(-30, 30))
def test_a_drop_wraps_round_a_periodic_surface(h, origin, edge):
    process = surface(7, 1, h, origin, boundary="periodic")
    process.deposit([float(origin + edge * h), float(origin)])
    assert np.flatnonzero(process.read("concentration")).tolist() == [edge % 7]


@given(spacings, origins)
def test_a_carrier_that_walks_a_cell_a_tick_skips_none(h, origin):
    path = [[float(origin + cells * h), float(origin)] for cells in (0, 7)]
    row = {"path": path, "speed": float(h), "amount": 1, "capacity": 1000}
    process = surface(8, 1, h, origin, deposits={"ant": row})
    process.advance(140)
    assert process.read("concentration")[0].tolist() == [20] * 7 + [0]


def test_a_periodic_gaussian_is_the_same_wherever_it_stands():
    middle, corner = (
        surface(9, 9, boundary="periodic", initial=shape("gaussian", at=[at, at], sigma=2))
        for at in (4.5, 0.5)
    )
    moved = np.roll(corner.read("concentration"), (4, 4), (0, 1))
    np.testing.assert_array_equal(moved, middle.read("concentration"))


@pytest.mark.parametrize("boundary, moved", [("periodic", 5), ("closed", 3)])
def test_shapes_wrap_in_every_block_that_does(boundary, moved):
    disc = shape("disc", at=[0.5, 0.5], radius=1)
    result = wardian.run(
        {
            "ticks": 1,
            "grid": {"nx": 4, "nz": 4},
            "processes": ["medium", "surface", "transfer", "pool"],
            "medium": {"permeability": disc},
            "surface": {**STILL, "initial": 1, "boundary": boundary},
            "transfer": {"from": "surface", "to": "pool.water", "rate": 1, "mask": disc},
            "pool": {"boundary": "periodic", "resources": {"water": {"initial": disc}}},
        }
    )
    assert result.pool_concentration[0].sum() == result.medium_permeability[0].sum() == 5
    assert (result.surface_concentration[1] < 1).sum() == moved


def test_a_crown_whose_radius_is_a_root_keeps_its_rim():
    for square in range(60):
        inside = sum(i * i + j * j <= square for i in range(-8, 9) for j in range(-8, 9))
        assert disc_cells(math.sqrt(square)) == inside
