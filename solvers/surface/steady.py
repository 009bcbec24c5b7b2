"""A steady tick of a linked surface, as one step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.steps import Step, compiled
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.surface.ledger import book_moved
from wardian.solvers.surface.sources import Supply
from wardian.solvers.transport.drops import NO_DROPS
from wardian.solvers.transport.engine import OnePass, collect
from wardian.solvers.transport.passes import TAKE_PASS

_FRONTS = 8


class _Tick(NamedTuple):
    work: OnePass
    ledger: Floats
    totals: Floats
    supply_lines: Floats
    supply_total: float
    supply_rates: Floats
    """For each tick of the spell."""
    no_first_drops: Ints
    no_drops: Array
    no_first_probes: Ints


def steady_tick(scheme: str, work: OnePass, ledger: Floats, supply: Supply, rates: Floats) -> Step:
    totals, no_probes = np.zeros((4, 2, 1)), np.zeros_like(work.first_points)
    tick = _Tick(work, ledger, totals, supply.lines, supply.total, rates, *NO_DROPS, no_probes)
    return compiled(_TAKE_TICK[scheme], tick)


def _tick_of(take_pass: Callable[..., None]) -> Callable[[_Tick, int, int], bool]:
    @kernel
    def take_tick(tick: _Tick, first: int, offset: int) -> bool:
        work, totals, rates = tick.work, tick.totals, tick.supply_rates[offset:]
        timing: Any = np.int64(0), work.substeps, work.substeps, work.radius, np.int64(_FRONTS)
        sources = work.first_points, work.point_columns, work.point_amounts, work.areal
        drops = tick.no_first_drops, tick.no_drops
        probes = tick.no_first_probes, tick.no_first_drops, work.areal
        fields, supply = (work.field, work.field), (tick.supply_lines, rates)
        take_pass(work.shares, work.band, fields, timing, sources, supply, drops, probes)
        for flow in range(len(totals)):
            totals[flow, 0, 0] = totals[flow, 1, 0] = 0.0
        collect(totals, work.band.tallies, len(work.field), timing, work.emitted, work.decayed)
        moved = totals[0, VALUE], totals[1, VALUE], totals[2, VALUE], totals[3, VALUE]
        return book_moved(tick.ledger, moved, (rates, tick.supply_total), drops[0], drops[1])

    return take_tick


_TAKE_TICK = {scheme: _tick_of(take_pass) for scheme, take_pass in TAKE_PASS.items()}
