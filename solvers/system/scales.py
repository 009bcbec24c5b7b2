"""The size below which a state's error is held absolutely, when no `atol` is stated."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.system.model import NetworkModel

_OF_THE_PEAK = 1e-6
"""A state that cannot regrow is followed until it has fallen to this share of its peak."""
_OF_THE_SMALLEST, _IF_IT_REGROWS, _IF_ALL_ARE_EMPTY = 1e-12, 1e-30, 1e-18
_LEAST = 1e-280
_AT_FIRST, _AT_FIRST_IF_IT_REGROWS = 1e-9, 1e-15
_Part: TypeAlias = frozenset[int] | None
_Parts: TypeAlias = tuple[_Part, _Part]
"""The states that an expression's positive and negative terms grow with; None for no such term."""
_Join: TypeAlias = Callable[[_Part, _Part], _Part]
_NOTHING = frozenset[int]()


def shares_of_the_peak(regrows: Sequence[bool] | Array) -> Floats:
    return np.where(regrows, 0.0, _OF_THE_PEAK)


def least_scales(starts: Floats, regrows: Sequence[bool] | Array) -> Floats:
    """From each state's largest size at the start.

    One that rises from 0 as a high power of t has the same relative error in any first step, and
    so needs a scale before it has one of its own.
    """
    return _of_the_smallest(starts, np.where(regrows, _IF_IT_REGROWS, _OF_THE_SMALLEST))


def first_scales(starts: Floats, regrows: Sequence[bool] | Array) -> Floats:
    """Larger ones, which may stand for `least_scales` until a state has first reached them.

    They spare the steps in which a chain of empty states would be followed up from nothing.
    """
    return _of_the_smallest(starts, np.where(regrows, _AT_FIRST_IF_IT_REGROWS, _AT_FIRST))


def _of_the_smallest(starts: Floats, shares: Floats) -> Floats:
    """Along the last axis."""
    smallest = np.where(starts > 0, starts, np.inf).min(axis=-1, keepdims=True, initial=np.inf)
    smallest[smallest == np.inf] = _IF_ALL_ARE_EMPTY
    return np.where(starts > 0, _LEAST, np.maximum(shares * smallest, _LEAST))


@inlined
def absolute_tolerance(rtol: float, least: float, share: float, peak: float) -> float:
    return rtol * max(least, share * peak)


def can_regrow(model: NetworkModel, signed_inputs: Collection[Node] = ()) -> list[bool]:
    """For each state, whether a trace of it can feed its own growth, directly or through others.

    No such trace is negligible. Inputs count as positive, but for `signed_inputs`. A signed state
    that can cross 0 is small only by cancellation, and has no trace that rounding would spare.
    """
    graph, directions = model.graph, []
    parts, crossing = _parts(model, signed_inputs, _either), _may_cross_zero(model, signed_inputs)
    for flux in model.fluxes:
        for sign in 1.0, -1.0:
            if (causes := parts[flux.rate][sign < 0]) is None:
                continue
            gains = {
                state: sign * value
                if (value := graph.value_of(coefficient)) is not None
                else (-1.0 if parts[coefficient][sign < 0] is None else math.inf)
                for state, coefficient in flux.terms
            }
            directions.append((causes - crossing, gains))
    return regrowing(len(model.states), directions)


def regrowing(
    count: int, directions: Iterable[tuple[Iterable[int], Mapping[int, float]]]
) -> list[bool]:
    """Likewise, from each direction of each flux: the states that drive it, and their gains."""
    states = range(count)
    feeds: list[set[int]] = [set() for _ in states]
    multiplies = set[tuple[int, int]]()
    for causes, gains in directions:
        fed = [state for state, gain in gains.items() if gain > 0]
        made = sum(gains[state] for state in fed)
        for cause in causes:
            feeds[cause].update(fed)
            if not made + gains.get(cause, 0.0) <= 0:
                multiplies.update((cause, state) for state in fed)
    on_loops = _on_loops(feeds)
    if not any(cause in on_loops and state in on_loops for cause, state in multiplies):
        on_loops.clear()
    return [state in on_loops for state in states]


def _may_cross_zero(model: NetworkModel, signed_inputs: Collection[Node]) -> set[int]:
    """The signed states with a loss that they are no factor of."""
    signed, found = {i for i, state in enumerate(model.states) if state.signed}, set[int]()
    factors = _parts(model, signed_inputs, _shared) if signed else {}
    for flux in model.fluxes:
        for state, coefficient in flux.terms:
            if state in signed:
                _, loss = _combined("mul", [factors[coefficient], factors[flux.rate]], _shared)
                found.update({state} - loss if loss is not None else ())
    return found


def _parts(model: NetworkModel, signed_inputs: Collection[Node], join: _Join) -> dict[Node, _Parts]:
    """States count as positive. `join` tells what a sum keeps of its terms' states."""
    graph, parts = model.graph, dict[Node, _Parts]()
    own = {state.node: frozenset({i}) for i, state in enumerate(model.states)}
    nodes = [n for flux in model.fluxes for n in (flux.rate, *(c for _, c in flux.terms))]
    for node in graph.needed_for(nodes):
        operation, operands = graph.operation_of(node), [parts[o] for o in graph.operands_of(node)]
        if (value := graph.value_of(node)) is not None:
            parts[node] = _NOTHING if value > 0 else None, _NOTHING if value < 0 else None
        elif not operands:
            parts[node] = own.get(node, _NOTHING), _NOTHING if node in signed_inputs else None
        else:
            parts[node] = _combined(operation, operands, join)
    return parts


def _combined(operation: str, operands: Sequence[_Parts], join: _Join) -> _Parts:
    (up, down), (other_up, other_down) = operands[0], operands[-1]
    match operation:
        case "add" | "min" | "max":
            return join(up, other_up), join(down, other_down)
        case "where":
            return _combined("add", operands[1:], join)
        case "sub":
            return join(up, other_down), join(down, other_up)
        case "neg":
            return down, up
        case "mul" | "div":
            if operation == "div":
                other_up, other_down = (p if p is None else _NOTHING for p in operands[-1])
            return (
                join(_both(up, other_up), _both(down, other_down)),
                join(_both(up, other_down), _both(down, other_up)),
            )
        case "lt" | "le" | "eq" | "ne" | "and" | "or" | "not":
            return _NOTHING, None
    states = _either(join(up, down), join(other_up, other_down)) or _NOTHING
    if join is _shared and operation not in ("abs", "sqrt", "pow"):
        states = _NOTHING
    is_positive = operation in ("abs", "sqrt", "exp") or (operation == "pow" and down is None)
    return states, None if is_positive else states


def _either(a: _Part, b: _Part) -> _Part:
    return b if a is None else a if b is None or b <= a else a | b


def _shared(a: _Part, b: _Part) -> _Part:
    return b if a is None else a if b is None else a & b


def _both(a: _Part, b: _Part) -> _Part:
    return None if a is None or b is None else _either(a, b)


def _on_loops(feeds: Sequence[set[int]]) -> set[int]:
    """What is left once all that feed none, or are fed by none, have been peeled off."""
    fed_by: list[set[int]] = [set() for _ in feeds]
    for cause, states in enumerate(feeds):
        for state in states:
            fed_by[state].add(cause)
    left = set(range(len(feeds)))
    waiting = list(left)
    while waiting:
        if (state := waiting.pop()) in left and not (feeds[state] and fed_by[state]):
            left.remove(state)
            for links, back in (feeds, fed_by), (fed_by, feeds):
                for other in links[state]:
                    back[other].discard(state)
                    waiting.append(other)
    return left
