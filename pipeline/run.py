"""The run loop: advance, audit, write."""

import os
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from wardian.pipeline.audit import Audit
from wardian.pipeline.layout import Layout
from wardian.pipeline.machine import free_disk, nearest_existing
from wardian.pipeline.scenario import Scenario
from wardian.pipeline.simulation import Simulation
from wardian.pipeline.stopping import stop_requests
from wardian.pipeline.writer import Writer, part_of
from wardian.solvers.errors import WardianWarning, bad_input

# How long the processes may run before the loop shows progress and looks for a stop request.
_STRIDE_SECONDS = 0.5
_BEST_COMPRESSION = 20


@dataclass(frozen=True)
class Outcome:
    status: Literal["complete", "failed", "interrupted"]
    failure: str
    tick: int
    path: Path


class Run:
    """A scenario that is built and checked, and ready to be executed once."""

    def __init__(self, scenario: Scenario) -> None:
        self.settings = scenario.settings
        self.simulation = Simulation(scenario)
        self.audit = Audit(self.simulation)
        self.layout = Layout(self.simulation, self.audit)
        self._stride = 1

    def check_destination(self, path: Path) -> None:
        """Raise `InputError` unless the result can be written to `path`."""
        for taken in (path, part_of(path)):
            if taken.exists():
                remedy = "already exists, and a run never overwrites another; choose a new folder"
                raise bad_input("output", str(taken), remedy)
        folder = nearest_existing(path)
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise bad_input("output", str(folder), "is no folder to write in; choose another")
        size, free = self.layout.snapshot_bytes * self.settings.snapshots, free_disk(path)
        if size > free:
            fault = (
                f"{self.settings.snapshots} snapshots take {size / 1e9:.3g} GB before compression, "
                f"past the limit of the free disk ({free / 1e9:.3g} GB); "
                "raise output.every, or list fewer output.variables"
            )
            if size > free * (_BEST_COMPRESSION if self.settings.output.compression else 1):
                raise bad_input("output.every", self.settings.snapshot_spacing, fault)
            warnings.warn(f"output.every: {fault}", WardianWarning, stacklevel=2)

    def execute(self, path: Path, show_tick: Callable[[int], None] = lambda _: None) -> Outcome:
        writer = None
        with stop_requests() as stop:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                writer = Writer(path, self.simulation, self.layout)
                outcome = self._loop(writer, path, stop, show_tick)
                ending = {"status": outcome.status, "failure": outcome.failure}
                writer.close({**ending, **self.audit.attributes()})
                return outcome
            except (OSError, RuntimeError) as error:
                # netCDF4 reports a full disk as an "HDF error" or as a lack of permission.
                if isinstance(error, RuntimeError) and "NetCDF" not in str(error):
                    raise
                failure = (
                    f"writing failed ({error}); {free_disk(path) / 1e6:.0f} MB of disk is free"
                )
                return Outcome("failed", failure, self.simulation.tick, part_of(path))
            finally:
                if writer is not None:
                    writer.abandon()

    def _loop(
        self, writer: Writer, path: Path, stop: threading.Event, show_tick: Callable[[int], None]
    ) -> Outcome:
        simulation, spacing = self.simulation, self.settings.snapshot_spacing
        failure = self._snapshot(writer)
        while not failure and simulation.tick < self.settings.ticks and not stop.is_set():
            start = simulation.tick
            target = min((start // spacing + 1) * spacing, self.settings.ticks)
            while not failure and simulation.tick < target and not stop.is_set():
                failure = self._take_stride(target - simulation.tick)
                show_tick(simulation.tick)
            if simulation.tick > start:
                failure = "; ".join(filter(None, [failure, self._snapshot(writer)]))
        if failure:
            return Outcome("failed", failure, simulation.tick, path)
        finished = simulation.tick == self.settings.ticks
        return Outcome("complete" if finished else "interrupted", "", simulation.tick, path)

    def _take_stride(self, most: int) -> str | None:
        ticks, started = min(self._stride, most), time.perf_counter()
        refusal = self.simulation.advance(ticks)
        affordable = ticks * _STRIDE_SECONDS / max(time.perf_counter() - started, 1e-9)
        self._stride = max(1, int(min(affordable, 16 * ticks)))
        return refusal

    def _snapshot(self, writer: Writer) -> str | None:
        failure = self.audit.check()
        writer.write_snapshot()
        return failure
