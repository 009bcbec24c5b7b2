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
_UNEVEN = 1e-9  # Rounding at the walls ruffles an even field by less.
_LAWS = {"diffusion": rates.diffusion_at, "decay": rates.decay_at}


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


class UnaskedLaw:
    """Whoever gives one coefficient and no humidity has evidently not thought of the law."""

    def __init__(self, config: SurfaceConfig, inputs: Inputs) -> None:
        self._config, self._inputs = config, inputs
        missing = [key for key in _LAWS if getattr(config, key) is None]
        if not missing and config.humidity != SurfaceConfig().humidity:
            inputs.warn("humidity", "has no effect, since both `diffusion` and `decay` are given")
        is_asked = config.model_fields_set & {"humidity", *missing}
        self._key = missing[0] if len(missing) == 1 and not is_asked else None

    def check(self, field: Floats) -> None:
        """Warn once the field is one that the coefficient changes."""
        key, config, inputs = self._key, self._config, self._inputs
        if key is None or key in inputs.warned or "humidity" in inputs.held:
            return
        unchanged = 0.0 if key == "decay" or config.boundary == "open" else field.min()
        if config.tick_duration and field.max() > unchanged * (1 + _UNEVEN):
            humidity = np.array([config.humidity])
            inputs.warn(
                key,
                f"is not given, so the default humidity of {humidity[0]:g} sets it to "
                f"{_LAWS[key](config, humidity)[0]:g}; give `{key}` (0 for none), or state "
                "`humidity` if that is meant",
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
