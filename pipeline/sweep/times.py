"""The time coordinates of a sweep, whose jobs may each have another clock."""

from collections.abc import Sequence

import netCDF4
import numpy as np

from wardian.pipeline.dataset.netcdf import create_variable, read_array, write_array
from wardian.pipeline.dataset.time_axis import TIME_COORDINATES, time_attributes, times_at
from wardian.solvers.values.clock import Clock


def share_an_axis(clocks: Sequence[Clock | None]) -> bool:
    """Dates and elapsed times do not."""
    return len({clock.start is None for clock in clocks if clock is not None}) == 1


def write_times(
    file: netCDF4.Dataset,
    swept: Sequence[str],
    places: Sequence[tuple[int, ...]],
    clocks: Sequence[Clock | None],
    shared: bool,
) -> None:
    """In the first job's units. Unless the clock is `shared`, each job has a row of its own."""
    first = next(clock for clock in clocks if clock is not None)
    for name, dimension in TIME_COORDINATES.items():
        if dimension not in file.variables:
            continue
        ticks = read_array(file[dimension])
        if shared:
            stored = write_array(file, name, [dimension], times_at(ticks, first), 1)
        else:
            one_job = np.zeros([1] * len(swept) + [len(ticks)])
            stored = create_variable(file, name, [*swept, dimension], one_job, 1, np.nan)
            for place, clock in zip(places, clocks, strict=True):
                if clock is not None:
                    stored[place] = times_at(ticks, clock, like=first)
        stored.setncatts(time_attributes(first))
