"""What a committed tick has to tell."""

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.compiler.kernels import inlined
from wardian.solvers.numerics.summation import VALUE, difference
from wardian.solvers.vessel.stepping.state import State, VesselModel
from wardian.solvers.vessel.thermo.phases import progress

EVENT_KINDS = ("reaction_started", "reagent_exhausted", "transition_began", "transition_ended")
STARTED, EXHAUSTED, TRANSITION_BEGAN, TRANSITION_ENDED = range(4)
# `subject` is the index of a reaction, or for the last two kinds of a transition.
EVENT = np.dtype([(name, np.int64) for name in ("tick", "kind", "subject")])


def most_events(reactions: int, transitions: int) -> int:
    return 2 * (reactions + transitions)


@inlined
def draft_events(model: VesselModel, before: State, tick: int, drafts: Array) -> int:
    """Write `EVENT` records, and return how many."""
    state, trace, count = model.state, model.report.trace, 0
    for index in range(len(state.extents)):
        reaction = model.kinetics.reactions[index]
        moved = np.sign(difference(state.extents[index], before.extents[index]))
        if moved == 0:
            continue
        exhausted, starved = False, False
        for term in model.kinetics.terms[reaction.first_term : reaction.end_term]:
            if term.nu * moved < 0 and state.amounts[term.substance, VALUE] <= trace:
                starved = True
                exhausted |= before.amounts[term.substance, VALUE] > trace
        if not state.running[index] and (exhausted or not starved):
            count, state.running[index] = _draft(drafts, count, tick, STARTED, index), 1.0
        if exhausted:
            count, state.running[index] = _draft(drafts, count, tick, EXHAUSTED, index), 0.0

    transitions = model.matter.transitions
    cooling = state.ledger[0].temperature < before.ledger[0].temperature
    for place in range(len(transitions)):
        index = len(transitions) - 1 - place if cooling else place
        was_below, was_above = progress(model.matter, before.amounts, transitions[index])
        is_below, is_above = progress(model.matter, state.amounts, transitions[index])
        was_under_way, is_under_way = was_below and was_above, is_below and is_above
        crossed = was_below != was_above and was_below == is_above and was_above == is_below
        if crossed or (is_under_way and not was_under_way):
            count = _draft(drafts, count, tick, TRANSITION_BEGAN, index)
        if crossed or (was_under_way and not is_under_way):
            count = _draft(drafts, count, tick, TRANSITION_ENDED, index)
    return count


@inlined
def _draft(drafts: Array, count: int, tick: int, kind: int, subject: int) -> int:
    event = drafts[count]
    event.tick, event.kind, event.subject = tick, kind, subject
    return count + 1
