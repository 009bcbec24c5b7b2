"""From the config of a series, and what its file holds, to its entries."""

from collections.abc import Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.values.series import Series, SeriesFile
from wardian.solvers.values.timeline import Timeline
from wardian.solvers.values.units import Dimension, factor


def series_of(
    key: str,
    source: SeriesFile,
    table: Mapping[str, Array],
    dimension: Dimension | None,
    clock: Clock | None,
) -> Series:
    """Scaled, converted and with no gaps."""
    times, blank = table["time" if source.time else "tick"], np.isnan(table["value"])
    with np.errstate(over="ignore", invalid="ignore"):
        values = table["value"] * source.scale * _factor(key, source, table, dimension, clock)
        if source.missing == "interpolate" and blank.any():
            times, values = _bridged(key, source, times, values, blank)
        elif isinstance(source.missing, float):
            values[blank] = source.missing
    if source.time is None:
        return Series(times, values, source.period)
    timeline = Timeline(times, source.interpolate, source.beyond)
    return Series(np.zeros(0, np.int64), values, timeline=timeline)


def _factor(
    key: str,
    source: SeriesFile,
    table: Mapping[str, Array],
    dimension: Dimension | None,
    clock: Clock | None,
) -> float:
    if dimension is None:
        if source.units is not None:
            remedy = "only a wind, a diffusivity or a first-order rate is converted; use `scale`"
            raise bad_input(f"{key}.units", source.units, remedy)
        return 1.0
    own = str(table["units"][0]) if "units" in table else ""
    units = own if source.units is None else source.units
    try:
        return factor(units, dimension, clock)
    except ValueError as error:
        whose = (
            "" if source.units is not None or not own else " (set this key to replace the file's)"
        )
        raise bad_input(f"{key}.units", units or NO_VALUE, f"{error}{whose}") from None


def _bridged(
    key: str, source: SeriesFile, times: Array, values: Floats, blank: Array
) -> tuple[Array, Floats]:
    """Gaps take the line between their neighbours. Those at the ends have none, and are dropped."""
    known = np.flatnonzero(~blank)
    repeats = source.beyond == "repeat" or source.period is not None
    if not known.size or (repeats and (blank[0] or blank[-1])):
        remedy = "begins or ends with a blank, which has no two neighbours; fill it in"
        raise bad_input(key, source.file, remedy)
    kept = slice(known[0], known[-1] + 1)
    gaps = np.flatnonzero(blank[kept]) + known[0]
    places = np.searchsorted(known, gaps)
    before, after = known[places - 1], known[places]
    share = (times[gaps] - times[before]) / (times[after] - times[before])
    values[gaps] = values[before] + share * (values[after] - values[before])
    return times[kept], values[kept]
