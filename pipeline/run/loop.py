"""The run loop: advance, audit, write."""

import os
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from wardian.pipeline.dataset.folder import checkpoint_of, claimed, part_of
from wardian.pipeline.dataset.machine import free_disk, nearest_existing
from wardian.pipeline.inputs.files import FileReader
from wardian.pipeline.run.audit import Audit
from wardian.pipeline.run.layout import Layout
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.run.stopping import stop_requests
from wardian.pipeline.run.writer import History, Writer
from wardian.pipeline.scenario.validation import Scenario
from wardian.solvers.values.errors import WardianWarning, bad_input

# How long the processes may run before the loop shows progress and looks for a stop request.
_STRIDE_SECONDS = 0.5
_BEST_COMPRESSION = 20

Status: TypeAlias = Literal["complete", "failed", "interrupted"]
ShowTick: TypeAlias = Callable[[int], None]


@dataclass(frozen=True)
class Outcome:
    status: Status
    failure: str
    tick: int
    path: Path


class Run:
    """A scenario that is built and checked, and ready to be executed once."""

    def __init__(
        self, scenario: Scenario, reader: FileReader | None = None, threads: int | None = None
    ) -> None:
        self.settings = scenario.settings
        self.simulation = Simulation(scenario, reader, threads)
        self.audit = Audit(self.simulation)
        self.layout = Layout(self.simulation, self.audit)
        self._stride = 1

    def check_destination(self, path: Path) -> None:
        """Raise `InputError` unless the result can be written to `path`."""
        for taken in (path, part_of(path), checkpoint_of(path)):
            if taken.exists():
                remedy = (
                    "already exists, and is never overwritten; choose a new folder, or `resume`"
                )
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

    def execute(self, path: Path, show_tick: ShowTick = lambda _: None) -> Outcome:
        """Run from tick 0 into a new file."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with claimed(path):
            return self.proceed(path, show_tick)

    def proceed(
        self,
        path: Path,
        show_tick: ShowTick,
        history: History | None = None,
        until: int | None = None,
    ) -> Outcome:
        """Go on from the present state, in a file that is claimed. `until` interrupts at a tick."""
        writer = Writer(path, self.simulation, self.layout)
        with stop_requests() as stop:
            try:
                writer.open(history)
                last_written = (
                    (len(history.rows) - 1) * self.settings.snapshot_spacing if history else -1
                )
                failure = self._loop(
                    writer,
                    last_written,
                    self.settings.ticks if until is None else until,
                    stop,
                    show_tick,
                )
                finished = self.simulation.tick == self.settings.ticks
                status: Status = "failed" if failure else "complete" if finished else "interrupted"
                writer.close({"status": status, "failure": failure, **self.audit.attributes()})
                return Outcome(status, failure, self.simulation.tick, path)
            except (OSError, RuntimeError) as error:
                # netCDF4 reports a full disk as an "HDF error" or as a lack of permission.
                if isinstance(error, RuntimeError) and "NetCDF" not in str(error):
                    raise
                failure = (
                    f"writing failed ({error}), with {free_disk(path) / 1e6:.0f} MB of disk free; "
                    "make room, and then `wardian resume`"
                )
                return Outcome("failed", failure, self.simulation.tick, part_of(path))
            finally:
                writer.abandon()

    def _loop(
        self,
        writer: Writer,
        last_written: int,
        end: int,
        stop: threading.Event,
        show_tick: ShowTick,
    ) -> str:
        """Returns the reason why the run failed, or nothing."""
        simulation, spacing = self.simulation, self.settings.snapshot_spacing
        failure, last_checkpoint = None, time.monotonic()
        while True:
            tick = simulation.tick
            ending = bool(failure) or tick >= end or stop.is_set()
            if tick > last_written and (ending or tick % spacing == 0):
                failure = "; ".join(filter(None, [failure, self.audit.check()]))
                writer.write_snapshot()
                last_written = tick
            if ending or failure:
                return failure or ""
            if time.monotonic() - last_checkpoint >= self.settings.output.checkpoint_seconds:
                writer.checkpoint()
                last_checkpoint = time.monotonic()
            failure = self._take_stride(min((tick // spacing + 1) * spacing, end) - tick)
            show_tick(simulation.tick)

    def _take_stride(self, most: int) -> str | None:
        ticks, started = min(self._stride, most), time.perf_counter()
        refusal = self.simulation.advance(ticks)
        affordable = ticks * _STRIDE_SECONDS / max(time.perf_counter() - started, 1e-9)
        self._stride = max(1, int(min(affordable, 16 * ticks)))
        return refusal
