"""The simulation of a model's last trial, which the next one restarts instead of building anew."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from wardian.pipeline.run.audit import Audit
from wardian.pipeline.run.restarts import Restarter, are_plain
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.studies.model import Model
from wardian.solvers.contract.notes import unwarned
from wardian.solvers.values.errors import InputError


class CachedSimulation(NamedTuple):
    simulation: Simulation
    audit: Audit
    keys: tuple[str, ...]
    restarter: Restarter | None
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
        if cached.restarter:
            held.append(cached)
        return True

    return is_allowed


def _restarted_or_built(
    model: Model, values: Mapping[str, Any], cached: CachedSimulation | None
) -> CachedSimulation:
    keys, is_plain = tuple(values), are_plain(values)
    restarter = cached.restarter if cached and is_plain and cached.keys == keys else None
    if cached and restarter and restarter.restart(values):
        return cached
    simulation = model.simulation_with(values, 1)
    audit, fed = Audit(simulation), model.places_fed_by(keys) if is_plain else None
    return CachedSimulation(simulation, audit, keys, Restarter.of(simulation, audit, keys, fed))


def keep(model: Model, cached: CachedSimulation, told: Sequence[str], has_warned: bool) -> None:
    """After a complete run, whose building warned of `told`."""
    processes = cached.simulation.processes.values()
    if has_warned and not all(process.restarts_after_warnings for process in processes):
        return
    if cached.restarter:
        _cache[model] = cached._replace(told=tuple(told))
