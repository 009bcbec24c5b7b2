import math

import numpy as np
import pytest

from wardian import WardianWarning
from wardian.solvers import Grid
from wardian.solvers.surface import Surface, SurfaceConfig

STILL = {"diffusion": 0, "decay": 0}


def advanced(ticks=10, nx=2, nz=1, **config):
    surface = Surface(
        SurfaceConfig(**{"scheme": "upwind", "boundary": "closed"} | config), Grid(nx=nx, nz=nz)
    )
    surface.advance(ticks)
    return surface


def spill(**keys):
    return {"deposits": {"spill": {"at": [0, 0], **keys}}}


@pytest.mark.parametrize("boundary", ["closed", "periodic"])
def test_a_watched_capacity_says_what_it_discarded(boundary):
    with pytest.warns(WardianWarning, match=r"spill\.capacity: .* tick 3 has discarded 1 of the 6"):
        surface = advanced(
            **STILL, **spill(amount=2, capacity=5, warn_when_full=True), boundary=boundary
        )
    assert surface.read("concentration").sum() == 5


@pytest.mark.parametrize(
    "config, mass",
    [
        ({**STILL, **spill(amount=2, capacity=5)}, 5),
        ({**STILL, **spill(amount=0.5)}, 5),
        ({"initial": 1}, 2),
        ({"initial": 1, "diffusion": 0, "humidity": 50}, 2 * math.exp(-0.18)),
        ({"initial": 1, "decay": 0.1, "nx": 3, "nz": 3}, 9 * math.exp(-1)),
        ({"diffusion": 0.1}, 0),
        ({**STILL, "initial": 1, "boundary": "open", "wind": {"x": 0.0}}, 2),
    ],
)
def test_what_was_asked_for_or_changes_nothing_draws_no_warning(config, mass):
    assert advanced(**config).read("concentration").sum() == pytest.approx(mass)


@pytest.mark.parametrize("nx, nz, key", [(31, 1, "nz"), (1, 31, "nx")])
def test_an_open_strip_says_what_its_sides_lose(nx, nz, key):
    start = np.eye(31)[15].reshape(nz, nx)
    with pytest.warns(WardianWarning, match=rf"surface\.boundary: with grid\.{key} = 1.* 10% "):
        surface = advanced(1, nx, nz, initial=start, boundary="open", diffusion=0.05, decay=0)
    assert surface.read("concentration").sum() == pytest.approx(0.9)
