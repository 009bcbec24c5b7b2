"""Integrals over the cells of a grid, by the midpoint rule."""

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.values.grid import Grid


def rule_for(grid: Grid | None, is_cumulative: bool) -> tuple[int, float]:
    """How many cells in a row are summed together, and the weight of each."""
    assert grid is not None
    return (grid.nx, grid.spacing) if is_cumulative else (grid.cells, grid.cell_size)


@kernel
def integrate(values: Floats, run: int, weight: float, is_cumulative: bool) -> None:
    """Each cell's value becomes the integral over its run, or over that up to its own centre."""
    for first in range(0, len(values), run):
        cells, total = values[first:][:run], 0.0
        for cell in range(len(cells)):
            own = cells[cell]
            cells[cell] = weight * (total + 0.5 * own)
            total += own
        for cell in range(0 if is_cumulative else len(cells)):
            cells[cell] = weight * total
