import numpy as np
import pytest

from wardian.solvers.compiler.kernels import pack
from wardian.solvers.numerics.integration.sparse_lu import (
    analyse,
    factorise,
    lay_out,
    new_factors,
    solve,
)


def loaded(matrix):
    rows, columns = np.nonzero(matrix)
    layout, slots = lay_out(len(matrix), np.column_stack([rows, columns]))
    factors = new_factors(layout)
    factors.values[slots] = matrix[rows, columns]
    return layout, pack(factors)


@pytest.mark.parametrize(
    "size, density, has_pivots, has_block",
    [(3, 1, True, False), (70, 0.9, False, True), (200, 0.02, True, True), (99, 0.01, True, False)],
)
def test_solutions_agree_with_lapacks(size, density, has_pivots, has_block):
    random = np.random.default_rng(size)
    matrix = random.normal(size=(size, size)) * (random.random((size, size)) < density)
    np.fill_diagonal(matrix, 6.0 if has_pivots else 0.0)
    layout, factors = loaded(matrix)
    assert (len(layout.order) > 0, len(layout.block) > 0) == (has_pivots, has_block)
    assert factorise(factors)
    for side in random.normal(size=(2, size)):
        expected = np.linalg.solve(matrix, side)
        solve(factors, side)
        assert side == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("size", range(16, 25))
def test_a_block_may_end_anywhere_in_a_panel(size):
    random = np.random.default_rng(size)
    matrix, side = random.normal(size=(size, size)), random.normal(size=size)
    factors, expected = loaded(matrix)[1], np.linalg.solve(matrix, side)
    assert factorise(factors)
    solve(factors, side)
    assert side == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("size", [2, 20])
@pytest.mark.parametrize("entry", [1.0, np.nan])
def test_a_matrix_that_is_singular_or_not_finite_is_reported(size, entry):
    assert not factorise(loaded(np.full((size, size), entry))[1])


def test_a_hub_is_eliminated_late_so_that_nothing_fills():
    spokes = range(1, 1000)
    pivots, _ = analyse(1000, [*((0, i) for i in spokes), *((i, 0) for i in spokes)])
    assert sum(len(pivot.below) + len(pivot.right) for pivot in pivots) == 2 * len(spokes)
