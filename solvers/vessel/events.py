"""What a committed tick has to tell."""

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.compiler.kernels import inlined
from wardian.solvers.vessel.phases import progress
from wardian.solvers.vessel.state import Model, State

KINDS = ("reaction_started", "reagent_exhausted", "transition_began", "transition_ended")
STARTED, EXHAUSTED, BEGAN, ENDED = range(4)
_RUNNING = 2


def most_events(reactions: int, transitions: int) -> int:
    return 2 * (reactions + transitions)


@inlined
def draft_events(model: Model, before: State, tick: int, drafts: Array) -> int:
    """Write rows of tick, kind and subject, and return how many."""
    state, trace, count = model.state, model.report.trace, 0
    for index in range(len(state.extents)):
        reaction, now, then = (
            model.kinetics.reactions[index],
            state.extents[index],
            before.extents[index],
        )
        moved = np.sign((now[0] - then[0]) + (now[1] - then[1]))
        if moved == 0:
            continue
        exhausted, starved = False, False
        for term in model.kinetics.terms[reaction.first_term : reaction.end_term]:
            if term.nu * moved < 0 and state.amounts[term.substance, 0] <= trace:
                starved = True
                exhausted |= before.amounts[term.substance, 0] > trace
        if not now[_RUNNING] and (exhausted or not starved):
            count, now[_RUNNING] = _draft(drafts, count, tick, STARTED, index), 1.0
        if exhausted:
            count, now[_RUNNING] = _draft(drafts, count, tick, EXHAUSTED, index), 0.0

    transitions = model.matter.transitions
    cooling = state.books[0].temperature < before.books[0].temperature
    for place in range(len(transitions)):
        index = len(transitions) - 1 - place if cooling else place
        was_below, was_above = progress(model.matter, before.amounts, transitions[index])
        is_below, is_above = progress(model.matter, state.amounts, transitions[index])
        was_under_way, is_under_way = was_below and was_above, is_below and is_above
        crossed = was_below != was_above and was_below == is_above and was_above == is_below
        if crossed or (is_under_way and not was_under_way):
            count = _draft(drafts, count, tick, BEGAN, index)
        if crossed or (was_under_way and not is_under_way):
            count = _draft(drafts, count, tick, ENDED, index)
    return count


@inlined
def _draft(drafts: Array, count: int, tick: int, kind: int, subject: int) -> int:
    drafts[count, 0], drafts[count, 1], drafts[count, 2] = tick, kind, subject
    return count + 1
