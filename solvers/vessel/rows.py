"""The way into the tick, for a lone vessel or for rows of states that share its tables."""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.vessel.reactor.books import copy
from wardian.solvers.vessel.state import OK
from wardian.solvers.vessel.tick import Batch, take_ticks

EVENT_COLUMNS = "event_row", "event_tick", "event_kind", "event_subject"


class Rows(NamedTuple):
    """By vessel, but for the last."""

    states: Floats
    ticks: Ints
    heat: Floats
    outside: Floats
    wanted: Ints
    """The ticks still to be taken in this call."""
    events: Ints
    """Those of this call, with `EVENT_COLUMNS`."""


class Work(NamedTuple):
    batch: Batch
    rows: Rows


def new_rows(count: int, state_size: int, most_events: int) -> Rows:
    return Rows(
        states=np.zeros((count, state_size)),
        ticks=np.zeros(count, np.int64),
        heat=np.zeros(count),
        outside=np.zeros(count),
        wanted=np.zeros(count, np.int64),
        events=np.zeros((most_events, len(EVENT_COLUMNS)), np.int64),
    )


NO_ROWS = new_rows(0, 0, 0)


@kernel
def work_off(work: Work, first: int, count: int) -> tuple[int, bool]:
    """With no rows, `take_ticks`. With rows, `_take_wanted_ticks` from the row `first` on.

    They share one entry since each entry would compile the whole tick again.
    """
    if len(work.rows.ticks):
        return _take_wanted_ticks(work.batch, work.rows, first), True
    return take_ticks(work.batch, first, count)


@inlined
def _take_wanted_ticks(batch: Batch, rows: Rows, start: int) -> int:
    """Returns the row at which a refusal or a lack of room stopped it, or else their number.

    The report has the last row's ending, and the number of all the rows' events.
    """
    whole, report = batch.model.state.whole, batch.model.report
    row, recorded, report.ending = start, 0, OK
    while row < len(rows.ticks) and report.ending == OK:
        count = min(rows.wanted[row], len(batch.heat))
        if count == 0:
            row += 1
            continue
        if recorded + len(batch.events) > len(rows.events):
            break
        for index in range(count):
            batch.heat[index], batch.outside[index] = rows.heat[row], rows.outside[row]
        copy(whole, rows.states[row])
        taken, _ = take_ticks(batch, rows.ticks[row] + 1, count)
        copy(rows.states[row], whole)
        rows.ticks[row] += taken
        rows.wanted[row] -= taken
        for event in batch.events[: report.events]:
            entry = rows.events[recorded]
            entry[0], entry[1], entry[2], entry[3] = row, event.tick, event.kind, event.subject
            recorded += 1
    report.events = recorded
    return row
