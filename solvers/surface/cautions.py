"""Warnings for settings whose effect on the answer the user may not foresee."""

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.surface.config import SurfaceConfig
from wardian.solvers.surface.weather import TickRates
from wardian.solvers.transport.boundaries import Sides, Walls
from wardian.solvers.values.geometry import ROUNDING
from wardian.solvers.values.schema import by_name

# Counted from tick 0, so that what is found does not depend on the spacing of snapshots.
TICKS_BETWEEN_LOOKS = 16
_REAL_SHARE = 0.01
_PILED = 0.05  # A cell that holds this share more than the one upwind of it is a pile.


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


class Piling:
    """Watches the free cells that touch an obstacle, on each of their four sides."""

    def __init__(self, free: Array, walls: Walls, inputs: Inputs) -> None:
        self._free, self._walls, self._inputs = free, walls, inputs
        self._fronts: list[tuple[int, int, Array, Array, Array]] = []
        """An axis, the direction of the obstacle, and the cells, their faces and those behind."""
        self._find_fronts()

    def forget(self) -> None:
        """The obstacles have changed. They may do so in every frame, so wait for the next look."""
        self._fronts, self._is_stale = [], "obstacles" not in self._inputs.warned

    def _find_fronts(self) -> None:
        free, walls, self._is_stale = self._free, self._walls, False
        for axis, wall in enumerate(() if free.all() else (walls.south, walls.west)):
            for ahead in -1, 1:
                is_front = free & ~np.roll(free, -ahead, axis) & np.roll(free, ahead, axis)
                if wall != "periodic":
                    is_front.swapaxes(0, axis)[[0, -1]] = False
                cells = np.array(np.divmod(np.flatnonzero(is_front), free.shape[1]))
                faces, behind = cells.copy(), cells.copy()
                faces[axis] += ahead > 0
                behind[axis] = (behind[axis] - ahead) % free.shape[axis]
                if cells.size:
                    self._fronts.append((axis, ahead, cells, faces, behind))

    @property
    def is_watching(self) -> bool:
        return self._is_stale or bool(self._fronts)

    def check(self, field: Floats, conditions: TickRates, tick: int) -> None:
        """Warn of a real amount that lies higher than upwind, in a wind that can have raised it."""
        grid = self._inputs.grid
        if self._is_stale and tick % TICKS_BETWEEN_LOOKS == 0:
            self._find_fronts()
        for axis, ahead, cells, faces, behind in self._fronts:
            velocity, diffusion = (
                values[*faces] if isinstance(values := given[1 - axis], np.ndarray) else values
                for given in conditions[:2]
            )
            is_pressed = ahead * velocity * grid.spacing > _PILED * diffusion
            if not np.any(is_pressed):
                continue
            held, upwind = field[*cells], field[*behind]
            piles = held * (is_pressed & (held > (1 + _PILED) * upwind))
            if piles.any() and piles.max() > _REAL_SHARE * field.max():
                worst, self._fronts = piles.argmax(), []
                z, x = cells[:, worst]
                self._inputs.warn(
                    "obstacles",
                    "a wind does not go round them, and piles matter against them: by tick "
                    f"{tick}, [{grid.x[x]:.10g}, {grid.z[z]:.10g}] holds {held[worst]:.3g} and the "
                    f"cell upwind {upwind[worst]:.3g}; give a `wind` that flows round them",
                )
                return
