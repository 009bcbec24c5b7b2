"""The simulation of a model's last trial, which the next one restarts instead of building anew."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from wardian.pipeline.run.audit import Audit
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.studies.model import Model
from wardian.solvers.values.errors import InputError

_Restart = tuple[Callable[[Sequence[float]], None], list[str]]
"""A block's restarter, and the keys of the numbers that it takes."""


class Rig(NamedTuple):
    simulation: Simulation
    audit: Audit
    keys: tuple[str, ...]
    restarts: list[_Restart] | None


_spares: WeakKeyDictionary[Model, Rig] = WeakKeyDictionary()


def rig_for(model: Model, values: Mapping[str, Any]) -> Rig:
    """At tick 0, and the caller's alone until it is given to `keep`."""
    are_plain = all(isinstance(v, float) and math.isfinite(v) for v in values.values())
    rig = _spares.pop(model, None)
    if rig and are_plain and rig.keys == tuple(values) and _restarted(rig, values):
        return rig
    simulation = model.simulation_with(values, 1)
    restarts = _restarts(model, simulation, list(values)) if are_plain else None
    return Rig(simulation, Audit(simulation), tuple(values), restarts)


def keep(model: Model, rig: Rig) -> None:
    """Only after a complete run with no warning, since a restart would not repeat them all."""
    if rig.restarts is not None:
        _spares[model] = rig


def _restarted(rig: Rig, values: Mapping[str, Any]) -> bool:
    try:
        for restart, keys in rig.restarts or ():
            restart([float(values[key]) for key in keys])
    except InputError:
        return False  # Building anew words the refusal, with that of every other block.
    rig.simulation.rewind()
    rig.audit.rewind()
    return True


def _restarts(model: Model, simulation: Simulation, keys: list[str]) -> list[_Restart] | None:
    places = model.lone_places(keys)
    if places is None:
        return None
    restarts = []
    for name, process in simulation.processes.items():
        own = {key: place[1:] for key, place in zip(keys, places, strict=True) if place[0] == name}
        restart = None if process.partners else process.restarter(list(own.values()))
        if restart is None:
            return None
        restarts.append((restart, list(own)))
    return restarts
