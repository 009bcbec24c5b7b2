"""What passes through a wall, for the tallies."""

from wardian.solvers.compiler.arrays import LANES, Floats
from wardian.solvers.compiler.kernels import inlined, load, splat, sum_lanes
from wardian.solvers.transport.layout import BACKWARD, FORWARD, SPREAD, Shares, X, Z


@inlined
def _backward(shares: Shares) -> int:
    return SPREAD if shares.is_limited else BACKWARD


@inlined
def exchange_at(here: Floats, shares: Shares, row: int, face: int) -> float:
    """The flux eastward through one face, without the limited scheme's drift."""
    faces, line, x = shares.faces, shares.line_of[row], LANES + face
    forward, backward = faces[X, FORWARD, line, x], faces[X, _backward(shares), line, x]
    return forward * here[x - 1] - backward * here[x]  # type: ignore[no-any-return]


@inlined
def exchange_between(below: Floats, above: Floats, shares: Shares, line: int) -> float:
    """The same northward, summed over a line of faces."""
    forward, backward = shares.faces[Z, FORWARD, line], shares.faces[Z, _backward(shares), line]
    flux = splat(0.0)
    for x in range(LANES, LANES + shares.nx, LANES):
        flux = flux + (load(forward, x) * load(below, x) - load(backward, x) * load(above, x))
    return sum_lanes(flux)


@inlined
def sum_line(values: Floats, nx: int) -> float:
    """Of a line whose margin is zero."""
    result = splat(0.0)
    for x in range(LANES, LANES + nx, LANES):
        result = result + load(values, x)
    return sum_lanes(result)
