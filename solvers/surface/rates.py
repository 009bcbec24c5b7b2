"""From humidity and wind to each tick's substeps and stencil weights."""

from typing import TypeVar

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.numerics.elementary import exp
from wardian.solvers.numerics.summation import two_sum
from wardian.solvers.surface.config import SurfaceConfig

STABILITY_MARGIN = 0.85

# The shares of a cell that, after one substep and its decay, are still there or next door.
# East is +x and north is +z. `survival` is their sum, f. By faces, `spread` is Dδ/h² and a
# drift vδ/h. A smear is numerical diffusion, and a tick `smears` if that exceeds D.
STENCIL = np.dtype(
    [(name, np.float64) for name in ("stay", "east", "west", "north", "south", "survival")]
    + [(name, np.float64) for name in ("spread", "drift_x", "drift_z", "smear_x", "smear_z")]
    + [("substeps", np.int64), ("smears", np.int64)]
)


_Humidity = TypeVar("_Humidity", float, Floats)


def by_law(key: str, humidity: _Humidity) -> _Humidity:
    """With u = humidity/100, `diffusion` is 0.008 + 0.008u and `decay` 0.012 + 0.012(1 − u)."""
    if key == "diffusion":
        return 0.008 + 0.008 * (humidity / 100)
    return 0.012 + 0.012 * (1 - humidity / 100)


def substeps_for(
    config: SurfaceConfig, diffusion: Floats, vx: Floats, vz: Floats, h: float
) -> Floats:
    """N = max(1, ceil(R·T/0.85)), where R = 4D/h² + (|vx| + |vz|)/h.

    The limited scheme takes the three terms one after another, so its R is the largest of them.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        leaving = 4 * diffusion / (h * h) + (np.abs(vx) + np.abs(vz)) / h
        if config.scheme == "limited":
            leaving = np.maximum(4 * diffusion / (h * h), np.maximum(np.abs(vx), np.abs(vz)) / h)
        return np.asarray(
            np.maximum(1.0, np.ceil(leaving * config.tick_duration / STABILITY_MARGIN))
        )


def numerical_diffusion(velocity: Floats | float, h: float, substep: Floats | float) -> Floats:
    """The spreading that upwinding adds along one axis: (|v|h/2)(1 − |v|δ/h)."""
    speed = np.abs(velocity)
    return np.asarray(speed * h / 2 * (1 - speed * substep / h))


@kernel
def fill_stencils(
    stencils: Array, weather: tuple[Floats, Floats, Floats, Floats], h: float, duration: float
) -> None:
    """Each share sent is δ·r·f, with r = D/h² + max(v·d, 0)/h and f = exp(−λδ)."""
    diffusion, decay, vx, vz = weather
    for tick in range(len(stencils)):
        stencil = stencils[tick]
        substep = duration / stencil.substeps
        survival = exp(-decay[tick] * substep)
        spread = diffusion[tick] / (h * h)
        stencil.east = substep * (spread + max(vx[tick], 0.0) / h) * survival
        stencil.west = substep * (spread + max(-vx[tick], 0.0) / h) * survival
        stencil.north = substep * (spread + max(vz[tick], 0.0) / h) * survival
        stencil.south = substep * (spread + max(-vz[tick], 0.0) / h) * survival
        stencil.survival, stencil.spread = survival, substep * spread
        stencil.drift_x, stencil.drift_z = substep * vx[tick] / h, substep * vz[tick] / h
        # Any bias in the sum of the shares would recur in every substep, so round only once.
        stay, remainder = survival, 0.0
        for sent in (stencil.east, stencil.west, stencil.north, stencil.south):
            stay, dropped = two_sum(stay, -sent)
            remainder += dropped
        # With no negative share, no cell can go negative.
        stencil.stay = max(stay + remainder, 0.0)
