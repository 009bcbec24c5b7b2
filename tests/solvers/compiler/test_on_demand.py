"""A kernel that is compiled when a caller first reaches it."""

from typing import NamedTuple

import numpy as np
import pytest

from wardian.solvers.compiler.kernels import inlined, kernel, on_demand


class Span(NamedTuple):
    count: int
    total: float


@on_demand
def span_of(values, first) -> Span:
    return Span(len(values) - first, values[first] + values[-1])


@on_demand
def mistaken(values) -> int:
    return values[0]


@on_demand
def impossible(values) -> None:
    values.no_such_member()


@kernel
def choose(values, way):
    if way == 1:
        return mistaken(values)
    if way == 2:
        impossible(values)
    span = span_of(values, 1)
    return span.count * span.total


def test_only_the_call_that_reaches_a_faulty_kernel_fails():
    values = np.array([1.0, 2.0, 5.0])
    assert choose(values, 0) == 14
    for _ in range(2):
        with pytest.raises(TypeError, match="mistaken returns float64, not the int64"):
            choose(values, 1)
    with pytest.raises(Exception, match="no_such_member"):
        choose(values, 2)
    assert choose(2 * values, 0) == 28


def test_an_inlined_kernel_may_still_need_a_constant():
    member = inlined(lambda pair, place: pair[place])
    assert kernel(lambda pair: member(pair, 1) + member(pair, 0))((2, 0.5)) == 2.5
