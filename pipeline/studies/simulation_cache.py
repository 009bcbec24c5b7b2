"""The simulation of a model's last trial, which the next one restarts instead of building anew."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from wardian.pipeline.run.audit import Audit
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.studies.model import Model
from wardian.solvers.contract.notes import unwarned
from wardian.solvers.values.errors import InputError

_Restart = tuple[Callable[[Sequence[float]], None], list[str]]
"""A block's restarter, and the keys of the numbers that it takes."""


class CachedSimulation(NamedTuple):
    simulation: Simulation
    audit: Audit
    keys: tuple[str, ...]
    restarts: list[_Restart] | None
    warned: list[frozenset[str]]
    """By block, the keys that building warned of."""
    told: tuple[str, ...] = ()
    """The warnings of building, once it has been kept. A restart does not give them again."""


_cache: WeakKeyDictionary[Model, CachedSimulation] = WeakKeyDictionary()


def simulation_for(model: Model, values: Mapping[str, Any]) -> CachedSimulation:
    """At tick 0, and the caller's alone until it is given to `keep`."""
    return _restarted_or_built(model, values, _cache.pop(model, None))


def checker(model: Model) -> Callable[[Mapping[str, Any]], bool]:
    """What tells, with no warning, whether the model can be built with some values."""
    held: list[CachedSimulation] = []

    def is_allowed(values: Mapping[str, Any]) -> bool:
        try:
            with unwarned():
                cached = _restarted_or_built(model, values, held.pop() if held else None)
        except InputError:
            return False
        if cached.restarts is not None:
            held.append(cached)
        return True

    return is_allowed


def _restarted_or_built(
    model: Model, values: Mapping[str, Any], cached: CachedSimulation | None
) -> CachedSimulation:
    are_plain = all(map(_is_plain, values.values()))
    if cached and are_plain and cached.keys == tuple(values) and _restarted(cached, values):
        return cached
    simulation = model.simulation_with(values, 1)
    restarts = _restarts(model, simulation, list(values)) if are_plain else None
    warned = [frozenset(process.inputs.warned) for process in simulation.processes.values()]
    return CachedSimulation(simulation, Audit(simulation), tuple(values), restarts, warned)


def _is_plain(value: object) -> bool:
    """Whether a restarter, which takes finite floats, can be given it."""
    if isinstance(value, float):
        return math.isfinite(value)
    return type(value) is int and abs(value) <= 2**53


def keep(model: Model, cached: CachedSimulation, told: Sequence[str], has_warned: bool) -> None:
    """After a complete run, whose building warned of `told`."""
    processes = cached.simulation.processes.values()
    if has_warned and not all(process.restarts_after_warnings for process in processes):
        return
    if cached.restarts is not None:
        _cache[model] = cached._replace(told=tuple(told))


def _restarted(cached: CachedSimulation, values: Mapping[str, Any]) -> bool:
    try:
        for restart, keys in cached.restarts or ():
            restart([float(values[key]) for key in keys])
    except InputError:
        return False  # Building anew words the refusal, with that of every other block.
    for process, keys_warned in zip(
        cached.simulation.processes.values(), cached.warned, strict=True
    ):
        process.inputs.warned = set(keys_warned)
    cached.simulation.rewind()
    cached.audit.rewind()
    return True


def _restarts(model: Model, simulation: Simulation, keys: list[str]) -> list[_Restart] | None:
    places = model.places_fed_by(keys)
    if places is None:
        return None
    restarts = []
    for name, process in simulation.processes.items():
        restart = None if process.partners else process.restarter(list(places[name]))
        if restart is None:
            return None
        restarts.append((restart, [keys[index] for index in places[name].values()]))
    return restarts
