"""The mistakes that a script can make and a scenario cannot."""

import numpy as np
import pytest

from wardian import InputError
from wardian.solvers import Context, Grid
from wardian.solvers.consumers import Consumers, ConsumersConfig
from wardian.solvers.medium import Medium, MediumConfig
from wardian.solvers.pool import Pool, PoolConfig
from wardian.solvers.surface import Surface, SurfaceConfig

GRID = Grid(nx=4, nz=3)
MASKED = np.ma.masked_equal(np.arange(12.0).reshape(3, 4), 5)


@pytest.mark.parametrize("other", [Grid(nx=9, nz=9), Grid(nx=3, nz=4), Grid(nx=4, nz=3, spacing=2)])
def test_partners_must_share_a_grid(other):
    partners = {"pool": Pool(PoolConfig(), GRID), "medium": Medium(MediumConfig(), GRID)}
    bug = {"eats": {"substrate_a": {"max_growth": 0.1, "half_saturation": 1}}}
    with pytest.raises(InputError, match=r"nx=4 nz=3.*share one"):
        Consumers(ConsumersConfig(rows={"bug": bug}), other, Context(partners=partners))
    with pytest.raises(InputError, match="share one"):
        Pool(PoolConfig(medium="medium"), other, Context(partners=partners))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda s: s.advance(0.016),
        lambda s: s.set_series("wind", (1, 0)),
        lambda s: s.set_series("wind.x", "east"),
        lambda s: s.deposit([[1, 2], [3]]),
        lambda s: s.deposit([1, 2], np.ma.masked_all(1)),
        lambda s: s.restore({name: array.tolist() for name, array in s.state().items()}),
        lambda _: Surface({"humidity": 3}, GRID),
        lambda _: Surface(SurfaceConfig(), (4, 3)),
        lambda _: Surface(SurfaceConfig(initial=MASKED), GRID),
        lambda _: Medium(MediumConfig(), GRID).set_permeability(MASKED),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(mistake):
    surface = Surface(SurfaceConfig(initial=1), GRID)
    with pytest.raises(InputError):
        mistake(surface)
    assert (surface.tick, surface.read("concentration").sum()) == (0, 12)
