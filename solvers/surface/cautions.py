"""Warnings for where a default or an idle key, and not the user, decides the answer."""

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.surface import rates
from wardian.solvers.surface.config import SurfaceConfig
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
            f"cells are full at {row.capacity:g}, which by tick {drops[index]['tick']} has "
            f"discarded {self._discarded[source]:.4g} of the {self._offered[source]:.4g} dropped, "
            "and may discard more; raise `capacity`, or state it if that is meant",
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


def warn_of_humidity(config: SurfaceConfig, inputs: Inputs) -> None:
    """Whoever gives one coefficient and no humidity has evidently not thought of the law."""
    default = SurfaceConfig().humidity
    if config.diffusion is not None and config.decay is not None:
        if config.humidity != default:
            inputs.warn("humidity", "has no effect, since both `diffusion` and `decay` are given")
        return
    stated = config.model_fields_set
    if "humidity" in stated or not config.tick_duration:
        return
    can_spread = inputs.grid.cells > 1 or config.boundary == "open"
    if config.diffusion is not None and "decay" not in stated:
        key, value = "decay", rates.decay_at(config, np.array([default]))[0]
    elif config.decay is not None and "diffusion" not in stated and can_spread:
        key, value = "diffusion", rates.diffusion_at(config, np.array([default]))[0]
    else:
        return
    inputs.warn(
        key,
        f"is not given, so the default humidity of {default:g} sets it to {value:g}; "
        f"give `{key}` (0 for none), or state `humidity` if that is meant",
    )


def warn_of_open_sides(stencils: Array, inputs: Inputs) -> None:
    """An open strip is usually meant as a line, which loses nothing but through its ends."""
    grid = inputs.grid
    if (grid.nx == 1) == (grid.nz == 1) or "boundary" in inputs.warned:
        return
    across = "z" if grid.nz == 1 else "x"
    shares = 2 * stencils["spread"] + np.abs(stencils[f"drift_{across}"])
    for tick in np.flatnonzero(shares)[:1]:
        lost = 1 - max(1 - shares[tick], 0) ** stencils["substeps"][tick]
        inputs.warn(
            "boundary",
            f"with grid.n{across} = 1, `open` also opens the strip's long sides, through which "
            f"about {100 * lost:.3g}% of the field escapes in a tick; for a line, set it to "
            "`closed` and make the strip long enough",
        )
