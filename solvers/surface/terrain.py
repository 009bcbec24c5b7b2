"""The flow down a terrain, and the closed depressions that would trap it."""

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.surface.config import Downhill
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.faces import Faces
from wardian.solvers.values.conversions import METRES, InUnits
from wardian.solvers.values.errors import NO_VALUE

_HIGHEST = 1e100
_OVERLAND_FLOW = "taxis: {up: -(ground + water), speed: water^(2/3) / (n * sqrt(slope + 1e-6))}"


def downhill_faces(downhill: Downhill, inputs: Inputs, walls: Walls) -> Faces:
    """Speed × the fall across each face. At a wall the ground keeps its slope, unless it wraps."""
    length = METRES if inputs.is_in_metres else InUnits(None)
    elevation = inputs.field(
        "wind.downhill.elevation", downhill.elevation, -_HIGHEST, _HIGHEST, length
    )
    wraps_x, wraps_z = walls.west == "periodic", walls.south == "periodic"
    if downhill.pits == "refuse" and downhill.speed:
        _refuse_pits(elevation, _undrained(elevation, wraps_x, wraps_z), inputs)

    def along_rows(heights: Floats, wraps: bool) -> Floats:
        if wraps or heights.shape[1] == 1:
            falls = -np.diff(np.pad(heights, ((0, 0), (1, 1)), "wrap"))
        else:
            falls = np.pad(-np.diff(heights), ((0, 0), (1, 1)), "edge")
        with np.errstate(over="ignore"):
            return np.asarray(downhill.speed * (falls / inputs.grid.spacing))

    return Faces(
        np.ascontiguousarray(along_rows(elevation, wraps_x)),
        np.ascontiguousarray(along_rows(elevation.T, wraps_z).T),
    )


def _refuse_pits(elevation: Floats, undrained: Array, inputs: Inputs) -> None:
    if not undrained.any():
        return
    grid = inputs.grid
    row, column = divmod(int(np.where(undrained, elevation, np.inf).argmin()), grid.nx)
    inputs.refuse_guess(
        "wind.downhill.elevation",
        NO_VALUE,
        f"has closed depressions, which `downhill` fills without end and never spills: "
        f"{np.count_nonzero(undrained)} of its cells cannot drain to a side, the lowest at "
        f"[{grid.x[column]:.10g}, {grid.z[row]:.10g}]; for water use overland flow, a network's "
        f"species with `{_OVERLAND_FLOW}` (see 'Overland flow' in docs/transport.md), or set "
        "`wind.downhill.pits: keep` if matter is meant to gather there",
    )


def _undrained(elevation: Floats, wraps_x: bool, wraps_z: bool) -> Array:
    """True where every way to a side, from face to face, climbs somewhere.

    Nothing runs along an axis on which the ground is level throughout, so its sides do not count.
    """
    slopes_x, slopes_z = (np.diff(elevation, axis=axis).any() for axis in (1, 0))
    drains = np.full(elevation.shape, not (slopes_x or slopes_z))
    drains[:, [0, -1]] |= slopes_x and not wraps_x
    drains[[0, -1]] |= slopes_z and not wraps_z
    queue, outlets = np.empty(drains.size, np.int64), np.flatnonzero(drains)
    queue[: len(outlets)] = outlets
    _climb(elevation, drains, queue, len(outlets), (wraps_x, wraps_z))
    return ~drains


@kernel
def _climb(
    elevation: Floats, drains: Array, queue: Ints, found: int, wraps: tuple[bool, bool]
) -> None:
    """A cell drains if a neighbour that is no higher does."""
    (nz, nx), done = elevation.shape, 0
    while done < found:
        row, column = queue[done] // nx, queue[done] % nx
        done += 1
        for up, right in (0, -1), (0, 1), (-1, 0), (1, 0):
            z = (row + up) % nz if wraps[1] else row + up
            x = (column + right) % nx if wraps[0] else column + right
            is_new = 0 <= z < nz and 0 <= x < nx and not drains[z, x]
            if is_new and elevation[z, x] >= elevation[row, column]:
                drains[z, x], queue[found] = True, z * nx + x
                found += 1
