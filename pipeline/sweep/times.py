"""The time coordinates of a sweep, whose jobs may each have another clock."""

from collections.abc import Sequence

import netCDF4
import numpy as np

from wardian.pipeline.dataset.cf import TIME_COORDINATES, time_attributes, times_at
from wardian.pipeline.dataset.netcdf import create_variable, in_slabs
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
        ticks, by_job = file[dimension], [] if shared else swept
        one_job = np.broadcast_to(0.0, [1] * len(by_job) + [len(ticks)])
        fill = None if shared else np.nan
        stored = create_variable(file, name, [*by_job, dimension], one_job, 1, fill)
        for place, clock in [((), first)] if shared else zip(places, clocks, strict=True):
            if clock is not None:
                for rows, values in in_slabs(ticks, range(len(ticks))):
                    stored[(*place, slice(rows.start, rows.stop))] = times_at(values, clock, first)
        stored.setncatts(time_attributes(first))
