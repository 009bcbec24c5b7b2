"""Puts a simulation back at tick 0 with other numbers, which is far quicker than building it."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from wardian.pipeline.run.audit import Audit
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.scenario.tree.editing import Place
from wardian.solvers.values.errors import InputError

Fed: TypeAlias = Mapping[str, Mapping[Place, int]]
"""By block and place in it, which of some keys gives the number there."""
_Restart: TypeAlias = tuple[Callable[[Sequence[float]], None], list[str]]
"""A block's restarter, and the keys of the numbers that it takes."""


class Restarter:
    def __init__(self, simulation: Simulation, audit: Audit, restarts: list[_Restart]) -> None:
        self._simulation, self._audit, self._restarts = simulation, audit, restarts
        self._warned = [frozenset(p.inputs.warned) for p in simulation.processes.values()]

    @classmethod
    def of(
        cls, simulation: Simulation, audit: Audit, keys: Sequence[str], fed: Fed | None
    ) -> "Restarter | None":
        """For a simulation that has just been built. None if some block must be built anew."""
        restarts = []
        for name, process in simulation.processes.items():
            if fed is None or process.partners or not (restart := process.restarter([*fed[name]])):
                return None
            restarts.append((restart, [keys[index] for index in fed[name].values()]))
        return cls(simulation, audit, restarts)

    def restart(self, values: Mapping[str, Any]) -> bool:
        """False if a value is refused, which building anew then words."""
        try:
            for restart, keys in self._restarts:
                restart([float(values[key]) for key in keys])
        except InputError:
            return False
        for process, keys_warned in zip(
            self._simulation.processes.values(), self._warned, strict=True
        ):
            process.inputs.warned = set(keys_warned)
        self._simulation.rewind()
        self._audit.rewind()
        return True


def are_plain(values: Mapping[str, Any]) -> bool:
    """Whether a restarter, which takes finite floats, can be given them."""
    return all(
        math.isfinite(value)
        if isinstance(value, float)
        else type(value) is int and abs(value) <= 2**53
        for value in values.values()
    )
