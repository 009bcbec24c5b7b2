"""Events with delays, for the engines that keep no list of pending events.

Each such event gets a few timers. A timer is states, for its moment and its values, and an event.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.system.model import Event, NetworkModel, StateVariable

TIMERS_IN_A_CELL, TIMERS_IN_A_BOX = 4, 16
_IDLE = -1.0


@functools.lru_cache(8)
def with_timers(model: NetworkModel, count: int) -> NetworkModel:
    states = list(model.states)
    events = [
        each
        for event in model.events
        for each in ([event] if event.delay is None else _timed(model, event, states, count))
    ]
    return replace(model, states=states, events=events)


def _timed(
    model: NetworkModel, event: Event, states: list[StateVariable], count: int
) -> Iterator[Event]:
    """It adds to `states`."""
    assert event.delay is not None
    graph, apply, idle = model.graph, model.graph.apply, model.graph.constant(_IDLE)

    def state(name: str, initial: Node) -> tuple[int, Node]:
        states.append(StateVariable(name, graph.input(f"<{name}>"), initial, signed=True))
        return len(states) - 1, states[-1].node

    all_run, starts, stops = graph.one, [], []
    moment = graph.add(model.time, event.delay)
    for number in range(1, count + 1):
        place, due = state(f"{event.name} timer {number}", idle)
        runs, is_idle = apply("le", graph.zero, due), apply("lt", due, graph.zero)
        is_next, all_run = apply("and", all_run, is_idle), apply("and", all_run, runs)
        starts.append((place, graph.where(is_next, moment, due)))
        stops.append((place, idle))
        assignments = list(event.assignments)
        for index, (target, value) in enumerate(assignments):
            if event.values_from_trigger_time:
                at, kept = state(f"{event.name} timer {number} {states[target].name}", graph.zero)
                starts.append((at, graph.where(is_next, value, kept)))
                assignments[index] = target, kept
        yield Event(
            event.name,
            apply("le", graph.where(runs, due, graph.constant(math.inf)), model.time),
            [*assignments, stops[-1]],
            persistent=False,
            values_from_trigger_time=False,
            factors=[*event.factors, graph.one] if event.factors else (),
            priority=event.priority,
        )
    place, fault = state(f"{event.name} timer fault", graph.zero)
    is_wrong = apply("not", apply("le", graph.zero, event.delay))
    starts.append((place, graph.add(all_run, graph.add(is_wrong, is_wrong))))
    yield event._replace(assignments=starts, factors=(), delay=None, priority=None)
    if not event.persistent:
        yield Event(event.name, apply("not", event.condition), stops, is_exact=event.is_exact)
    complaints = (
        f" is triggered {{when}}, while it waits for its delay {count} times over, which is the "
        "most on a grid, under `euler` or beside other blocks; shorten `delay`",
        ".delay is negative or not a number {when}; give one of at least 0",
    )
    for code, complaint in enumerate(complaints, 1):
        has_failed = apply("le", graph.constant(code), fault)
        has_failed = apply("and", has_failed, apply("lt", fault, graph.constant(2 * code)))
        yield Event(f"events.{event.name}{complaint}", has_failed, [], is_fault=True)
