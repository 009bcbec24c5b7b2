"""The parameters of a box that are series, taken piece by piece.

A *table* of their pieces from about the present on is on (series, piece, 4), as `Series.lines`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.compiler.kernels import kernel, out_of_line
from wardian.solvers.network.model.parameters import Parameters
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.system.frames import slots_of
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.values.tick_times import ratio_of

Forced = tuple[tuple[int, bool, bool], ...]
"""For each parameter that is a series: its index, whether it is dated, and whether it is linear."""
_PIECE = "start", "end", "rise"
START, _END, _RISE = range(3)


class Forcing(NamedTuple):
    slots: Ints
    is_dated: Ints
    """If so, a piece holds from its start on, and otherwise until its end."""
    pieces: Floats
    """A part of the frame, on (series, `_PIECE`)."""


def forced_in(parameters: Parameters) -> Forced:
    series = parameters.series().items()
    return tuple((index, each.timeline is not None, each.is_linear) for index, each in series)


class ForcingCode:
    """A linear series is its value at the start of a piece, and a share of the piece's rise."""

    def __init__(self, model: NetworkModel, forced: Forced) -> None:
        graph, parameters = model.graph, list(model.parameters.values())
        self._forced, self._first = forced, slots_of(model).parameters.start
        self.steady = {*parameters} - {parameters[index] for index, _, _ in forced}
        self.inputs: list[Node] = []
        """The pieces, for which a frame must have room."""
        ramps = {}
        for index, _, is_linear in forced:
            start, end, rise = (graph.input(f"<{part} {index}>") for part in _PIECE)
            self.inputs += start, end, rise
            if is_linear:
                share = graph.div(graph.sub(model.time, start), graph.sub(end, start))
                ramps[parameters[index]] = graph.add(parameters[index], graph.mul(rise, share))
        self.model = _substituted(model, ramps) if ramps else model

    def within(self, pieces: Floats) -> Forcing:
        """`pieces` is the part of a frame that holds the `inputs`."""
        pieces = pieces.reshape(-1, len(_PIECE))
        pieces[:, _END] = np.inf
        return Forcing(
            slots=np.array([self._first + index for index, _, _ in self._forced], np.int64),
            is_dated=np.array([is_dated for _, is_dated, _ in self._forced], np.int64),
            pieces=pieces,
        )


def _substituted(model: NetworkModel, ramps: dict[Node, Node]) -> NetworkModel:
    nodes = [node for flux in model.fluxes for node in (flux.rate, *flux.directions)]
    nodes += (node for event in model.events for node in event.nodes())
    new = dict(zip(nodes, model.graph.substituted(nodes, ramps), strict=True))
    fluxes = [
        flux._replace(rate=new[flux.rate], directions=[new[each] for each in flux.directions])
        for flux in model.fluxes
    ]
    return replace(model, fluxes=fluxes, events=[event.rewritten(new) for event in model.events])


def pieces_ahead(
    parameters: Parameters, tick: int, time: float, tick_duration: float, count: int
) -> Floats:
    """A table, from a time within the tick that follows `tick`."""
    numerator, denominator = ratio_of(tick_duration)
    ticks = min(max(time * denominator / numerator, tick), np.nextafter(tick + 1.0, 0))
    series = parameters.series().values()
    table = np.empty((len(series), count, 4))
    for rows, each in zip(table, series, strict=True):
        lines = each.lines(ticks, count)
        lines[:, :2] = lines[:, :2] * numerator / denominator
        rows[: len(lines)], rows[len(lines) :] = lines, lines[-1]
    return table


@out_of_line
def force(
    forcing: Forcing, frame: Floats, table: Floats, ended: float, time: float, leaves: bool
) -> bool:
    """Replace the pieces that have `ended`. False, with no change, if the table is too short."""
    pieces = forcing.pieces
    for writes in (False, True):
        for series in range(len(pieces)):
            if pieces[series, _END] > ended or not (leaves or forcing.is_dated[series]):
                continue
            lines, low, high = table[series], 0, table.shape[1]
            while low < high:
                middle = (low + high) // 2
                if lines[middle, _END] <= time:
                    low = middle + 1
                else:
                    high = middle
            if low == len(lines):
                return False
            if writes:
                pieces[series, START], pieces[series, _END] = lines[low, 0], lines[low, 1]
                frame[forcing.slots[series]] = lines[low, 2]
                pieces[series, _RISE] = lines[low, 3]
    return True


@kernel
def next_knot(forcing: Forcing) -> float:
    knot = np.inf
    for series in range(len(forcing.pieces)):
        knot = min(knot, forcing.pieces[series, _END])
    return knot
