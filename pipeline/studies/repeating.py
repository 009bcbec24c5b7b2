"""A model's finished runs, which later ones restart instead of building anew."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from wardian.pipeline.dataset.memory import MemoryRecorder
from wardian.pipeline.run.loop import Run
from wardian.pipeline.run.restarts import Fed, Restarter, are_plain
from wardian.pipeline.scenario.validate.validation import Scenario


class Prepared(NamedTuple):
    run: Run
    recorder: MemoryRecorder
    keys: tuple[str, ...]
    restarter: Restarter | None


class IdleRuns:
    """One that is taken is the caller's alone, even among threads, until it is put back."""

    def __init__(self) -> None:
        self._idle: list[Prepared] = []

    def __reduce__(self) -> tuple[type["IdleRuns"], tuple[()]]:
        return IdleRuns, ()

    def restarted(self, values: Mapping[str, Any], scenario: Scenario) -> Prepared | None:
        try:
            idle = self._idle.pop()
        except IndexError:
            return None
        fits = idle.keys == tuple(values) and are_plain(values)
        if not (fits and idle.restarter and idle.restarter.restart(values)):
            return None
        idle.run.stand_for(scenario)
        return idle

    def put_back(self, prepared: Prepared) -> None:
        """After a complete run. One that would not warn again as it has is dropped."""
        processes = prepared.run.simulation.processes.values()
        repeats = all(p.restarts_after_warnings or not p.inputs.warned for p in processes)
        if prepared.restarter and repeats:
            prepared.recorder.let_go()
            self._idle.append(prepared)


def prepared(
    run: Run, values: Mapping[str, Any], fed_by: Callable[[tuple[str, ...]], Fed | None]
) -> Prepared:
    keys, settings = tuple(values), run.settings
    is_watched = run.probes.sampler or run.statistics.variables
    can_restart = are_plain(values) and not is_watched and settings.initial_state != "steady"
    can_restart &= not any(process.inputs.warned for process in run.simulation.processes.values())
    restarter = Restarter.of(run.simulation, run.audit, keys, fed_by(keys) if can_restart else None)
    return Prepared(run, MemoryRecorder(run.contents, bool(restarter)), keys, restarter)
