"""Each substance's own scale, and the absolute tolerance that follows from it."""

from collections.abc import Iterator

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.system.scales import regrowing
from wardian.solvers.vessel.mechanism.tables import Tables
from wardian.solvers.vessel.stepping.state import VesselModel

_DEEPEST = 1e-30
"""The share of its usual tolerance down to which a trace that can regrow is followed."""
_FEW = 16
"""Substances, among which every loop that can multiply a trace is followed."""
_WITHIN_TRACE = 1e-2
"""Kinks are rounded off within a trace, which the steps must then resolve to this share."""


def depths_of(tables: Tables) -> Floats:
    """By substance, the least share of its usual tolerance that it may be held to.

    In a large mechanism all lie on one loop, and following each trace takes a hundred times the
    steps. There it is done only for those that catalyse their own irreversible formation.
    """
    count = len(tables.index)
    regrows = np.array(regrowing(count, _directions(tables)) if count <= _FEW else [False] * count)
    for step in tables.chemistry.steps if count > _FEW else ():
        for each in step.participants:
            if 0 < each.left < each.right and not step.reversible:
                regrows[tables.index[each.species.name]] = True
    return np.where(regrows, _DEEPEST, 1.0)


def _directions(tables: Tables) -> Iterator[tuple[list[int], dict[int, float]]]:
    for step in tables.chemistry.steps:
        sides = [(tables.index[p.species.name], p.left, p.right) for p in step.participants]
        yield [k for k, left, _ in sides if left], {k: right - left for k, left, right in sides}
        if step.reversible:
            yield [k for k, _, right in sides if right], {k: a - b for k, a, b in sides}


@kernel
def raise_scales(
    reactions: Array, terms: Array, transitions: Array, amounts: Floats, scales: Floats
) -> None:
    """To what there is of each substance, or of the limiting reagent on its best way to form."""
    for index in range(len(scales)):
        scales[index] = max(scales[index], amounts[index, VALUE])
    has_risen = True
    while has_risen:
        has_risen = False
        for reaction in reactions:
            own = terms[reaction.first_term : reaction.end_term]
            for direction in range(1 + reaction.reversible):
                sign, limiting = 1.0 - 2.0 * direction, np.inf
                for term in own:
                    if sign * term.nu < 0:
                        limiting = min(limiting, scales[term.substance])
                for term in own:
                    if sign * term.nu > 0 and scales[term.substance] < limiting:
                        scales[term.substance], has_risen = limiting, True
        for transition in transitions:
            below, above = scales[transition.origin], scales[transition.to]
            scales[transition.origin] = scales[transition.to] = max(below, above)
            has_risen |= below != above


@inlined
def set_atol(
    model: VesselModel, depths: Floats, trace: float, amounts: Floats, atol: Floats
) -> None:
    """For a step from these amounts. `trace` is what a stated `atol` allows all of them."""
    setup, scales = model.setup, model.state.scales
    for index in range(len(scales)):
        allowed = trace
        if setup.of_the_scale and scales[index] > 0:
            allowed = min(trace, setup.of_the_scale * scales[index])
        allowed *= _WITHIN_TRACE if setup.kinked else 1.0
        if setup.of_the_scale and amounts[index] > 0:
            own = max(setup.of_a_trace * amounts[index], depths[index] * allowed)
            allowed = min(allowed, own)
        atol[index] = allowed
