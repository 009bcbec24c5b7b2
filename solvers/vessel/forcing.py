"""What drives a vessel, as it was given: in straight pieces, of which a tick may have many."""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.values.series import Series
from wardian.solvers.values.timeline import Piece
from wardian.solvers.vessel.stepping.tick import PIECE

_PIECES_AT_ONCE = 4096


class Forcing(NamedTuple):
    heat: Series
    joules_per_heat: float
    outside: Series
    """The set or ambient temperature."""
    volume: Series

    @property
    def is_dated(self) -> bool:
        return any(s.timeline is not None for s in (self.heat, self.outside, self.volume))

    @property
    def ramps(self) -> bool:
        return self.heat.is_linear or self.outside.is_linear

    def pieces(self, time: float, end: float) -> Array:
        """`PIECE` records between two times in ticks. If many, those of the first ticks."""
        rows: list[tuple[object, ...]] = []
        heat = outside = volume = Piece(0.0, 0.0, time, time)
        while time < end and (len(rows) < _PIECES_AT_ONCE or time % 1):
            heat = heat if time < heat.end else self.heat.piece(time)
            outside = outside if time < outside.end else self.outside.piece(time)
            volume = volume if time < volume.end else self._stroke(time)
            began = time // 1
            until = min(began + 1, end, heat.end, outside.end, volume.end)
            joules = self.joules_per_heat * np.array([heat.at(time), heat.slope])
            kelvin = outside.at(time), outside.slope
            rows.append((time - began, until - began, *joules, *kelvin, volume.at(until)))
            time = until
        return np.array(rows, PIECE)

    def _stroke(self, time: float) -> Piece:
        """A volume that is listed by tick is that at the tick's end."""
        if self.volume.timeline is not None:
            return self.volume.piece(time)
        before, after = self.volume.over(int(time), 2).tolist()
        return Piece(before, after - before, time // 1, time // 1 + 1)


def at_start(series: Series, tick: int = 0) -> float:
    """At t = 0 itself, or at the end of a tick, whatever the length of the next."""
    return series.at(tick) if series.timeline is None else float(series.piece(tick).at(tick))
