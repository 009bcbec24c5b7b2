"""The slopes of the throttle on a reactant that its rate law does not show, as one of order 0."""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, out_of_line
from wardian.solvers.vessel.kinetics import Kinetics

_NONE = -1


def gate_terms(kinetics: Kinetics) -> Array:
    """The indices of the terms that can throttle their reactions."""
    terms = kinetics.terms
    gated = kinetics.reactions["gated"][terms["reaction"]] != 0
    return np.flatnonzero(gated & ((terms["on_left"] | terms["on_right"]) != 0))


@out_of_line
def fill_gate_slopes(
    kinetics: Kinetics, gates: Array, moles: Floats, volume: float, trace: float, slopes: Floats
) -> None:
    for place in range(len(gates)):
        term = kinetics.terms[gates[place]]
        reaction, slopes[place] = kinetics.reactions[term.reaction], 0.0
        if _throttles(reaction, term, moles, trace):
            size = volume * _opening(kinetics, reaction, moles, trace, gates[place])
            for collider in kinetics.colliders:
                size *= collider.share if collider.reaction == term.reaction else 1.0
            slopes[place] = (reaction.forward - reaction.reverse) * size / trace


@out_of_line
def throttle_colliders(kinetics: Kinetics, moles: Floats, trace: float) -> None:
    """So that the slopes by a third body are throttled as its rate is."""
    for collider in kinetics.colliders:
        reaction = kinetics.reactions[collider.reaction]
        if reaction.gated:
            collider.per_collider *= _opening(kinetics, reaction, moles, trace, _NONE)


@inlined
def _opening(kinetics: Kinetics, reaction: Any, moles: Floats, trace: float, but: int) -> float:
    opening = 1.0
    for index in range(int(reaction.first_term), int(reaction.end_term)):
        term = kinetics.terms[index]
        if index != but and _throttles(reaction, term, moles, trace):
            opening *= moles[term.substance] / trace
    return opening


@inlined
def _throttles(reaction: Any, term: Any, moles: Floats, trace: float) -> bool:
    consumed = term.on_left if reaction.onward else term.on_right
    return bool(consumed != 0 and moles[term.substance] <= trace)
