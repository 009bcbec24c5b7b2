"""The view of a vessel."""

from collections.abc import Iterator

import numpy as np

from wardian.pipeline.views.block import MOST_ROWS, Block, Table
from wardian.pipeline.views.panels import Lines, Panel

_EVENT = "event_tick", "event_kind", "event_subject"
_MOST_MARKS = 10


def tables(block: Block) -> Iterator[Table]:
    names = "time", "temperature", "pressure", "reaction_heat", "implicit_ticks", "scaled_ticks"
    rows = [
        (n, block.last(n).item(), block.data[n].units.strip("1")) for n in names if block.has(n)
    ]
    yield Table("at the end", ("quantity", "value", "units"), rows)
    if block.has("moles"):
        moles = block.data.moles[[0, -1]].load()
        largest = moles[:, np.argsort(-moles.values[1], kind="stable")[:MOST_ROWS]]
        charge = list(zip(largest.substance.values.tolist(), *largest.values.tolist(), strict=True))
        yield Table("charge", ("substance", "initial mol", "final mol"), charge, moles.shape[1])
    if block.has(*_EVENT):
        events = list(
            zip(*(block.data[name][:MOST_ROWS].values.tolist() for name in _EVENT), strict=True)
        )
        yield Table("events", ("tick", "kind", "subject"), events, block.data.sizes["event"])


def panels(block: Block) -> Iterator[Panel]:
    time = block.data.time if block.has("time") else None
    marks = []
    if block.has(*_EVENT):
        ticks = block.data.event_tick.values
        for tick in np.unique(ticks)[:_MOST_MARKS]:
            first, *others = np.flatnonzero(ticks == tick)
            kind, subject = (block.data[name].values[first] for name in _EVENT[1:])
            text = (
                f"{subject}: {kind.replace('_', ' ')}"
                if not others
                else f"{1 + len(others)} events"
            )
            marks.append((tick if time is None else np.interp(tick, time.tick, time), text))
    for name in outcomes(block):
        if block.has(name):
            variable = block.data[name]
            many = variable.ndim == 2 and variable.shape[1] > 5
            shown = marks if name == "temperature" else [(place, "") for place, _ in marks]
            yield Lines(variable, f"{block.name} {name}", time, logarithmic=many, marks=shown)


def outcomes(block: Block) -> list[str]:
    return ["temperature", "pressure", "moles"]
