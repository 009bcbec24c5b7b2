"""Checks on the stocks that a config names, given the potential of each that exists."""

import math
from collections.abc import Mapping

from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.errors import suggest


def require_resource(inputs: Inputs, key: str, name: str, potentials: Mapping[str, float]) -> bool:
    if name not in potentials:
        inputs.problem(key, name, f"no such resource; {suggest(name, potentials)}")
    return name in potentials


def require_downhill(
    inputs: Inputs, key: str, origin: str, to: str, potentials: Mapping[str, float]
) -> None:
    high, low = potentials.get(origin, math.inf), potentials.get(to, -math.inf)
    if low >= high:
        remedy = f"has potential {low:g}; name a resource below the {high:g} of {origin}"
        inputs.problem(key, to, remedy)


def require_no_potential(
    inputs: Inputs, key: str, name: str, potentials: Mapping[str, float]
) -> None:
    if potential := potentials.get(name):
        remedy = f"has potential {potential:g}, but only mass moves; name one of potential 0"
        inputs.problem(key, name, remedy)
