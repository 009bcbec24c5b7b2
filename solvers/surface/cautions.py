"""Warnings for settings whose effect on the answer the user may not foresee."""

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.surface.config import SurfaceConfig
from wardian.solvers.surface.weather import TickRates
from wardian.solvers.transport.boundaries import Sides
from wardian.solvers.values.geometry import ROUNDING
from wardian.solvers.values.schema import by_name

_REAL_SHARE = 0.01


class Overflow:
    """What each row of deposits has offered and lost, since the process was built."""

    def __init__(self, config: SurfaceConfig, inputs: Inputs) -> None:
        self._inputs, self._rows = inputs, by_name(config.deposits)
        self._watched = np.array([row.warn_when_full for _, row in self._rows], np.bool_)
        self._offered, self._discarded = np.zeros((2, len(self._rows)))
        self._is_watching = bool(self._watched.any())

    def check(self, drops: Array) -> None:
        if not (self._is_watching and len(drops)):
            return
        index = _first_real_loss(drops, self._watched, self._offered, self._discarded)
        if index < 0:
            return
        self._is_watching = False
        source = drops[index]["source"]
        name, row = self._rows[source]
        self._inputs.warn(
            f"deposits.{name}.capacity",
            f"cells are full at {row.cap:g}, which by tick {drops[index]['tick']} has "
            f"discarded {self._discarded[source]:.4g} of the {self._offered[source]:.4g} dropped, "
            "and may discard more; raise `capacity`",
        )


@kernel
def _first_real_loss(drops: Array, watched: Array, offered: Floats, discarded: Floats) -> int:
    """Add up the drops until a watched row has lost a real share; that drop's index, or −1."""
    for index in range(len(drops)):
        drop = drops[index]
        offered[drop.source] += drop.amount
        if watched[drop.source] and drop.amount - drop.added > ROUNDING * drop.capacity:
            discarded[drop.source] += drop.amount - drop.added
            if discarded[drop.source] > _REAL_SHARE * offered[drop.source]:
                return index
    return -1


def warn_of_clamping(inputs: Inputs, key: str = "deposits") -> None:
    inputs.warn(key, "positions outside the grid were moved to its nearest cell")


def warn_of_open_sides(
    config: SurfaceConfig, conditions: TickRates, substeps: int, inputs: Inputs
) -> None:
    """A strip is usually meant as a line, which loses nothing but through its ends."""
    grid, boundary = inputs.grid, config.boundary
    if grid.is_line or (grid.nx == 1) == (grid.nz == 1) or "boundary" in inputs.warned:
        return
    if isinstance(boundary, Sides) or boundary in ("closed", "periodic", "outflow"):
        return
    across, ends = ("z", ("west", "east")) if grid.nz == 1 else ("x", ("south", "north"))
    kind = boundary if isinstance(boundary, str) else "{value: …}"
    # A Dirichlet wall is half as far from a cell's centre as the clean air beyond an open one.
    spreads = 2 if kind == "open" else 4
    speed, diffusion = (np.abs(getattr(faces, across)).max() for faces in conditions[:2])
    rate = (spreads * diffusion / grid.spacing + speed) / grid.spacing
    if share := rate * config.tick_duration / substeps:
        inputs.warn(
            "boundary",
            f"with grid.n{across} = 1, `{kind}` also opens the strip's long sides, through which "
            f"about {100 * (1 - max(1 - share, 0) ** substeps):.3g}% of the field escapes in a "
            f"tick; for a line, give the walls by side: {{{ends[0]}: {kind}, {ends[1]}: {kind}}}",
        )
