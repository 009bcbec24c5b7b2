"""Submits the jobs of Hydra's Slurm launcher, waits for them, and cancels them.

The launcher's own `launch` makes one array of any size, keeps its id to itself, and returns at the
first job that is lost, while the others run on.
"""

import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from hydra.core.singleton import Singleton

from wardian.pipeline.jobs.executor import Unfinished

_ARRAY_LIMIT = re.compile(r"(?:MaxArraySize\s*|max_array_tasks)=\s*(\d+)")
_POLL_SECONDS = 1.0, 30.0
"""The controller serves a whole cluster, so the longer the jobs take, the less it is asked."""
# Slurm kills a cancelled job after its `KillWait`, which is 30 s by default.
_CANCEL_SECONDS = 60.0


def launch(launcher: Any, overrides: Sequence[Sequence[str]], batch_size: int) -> Iterator[Any]:
    """Returns when the queue holds none of the jobs, with the answers of those that gave one."""
    from submitit.core.utils import FailedJobError

    own = dict(launcher.params["additional_parameters"])
    queue = _Queue([f"--clusters={own['clusters']}"] if "clusters" in own else [])
    executor, state = _executor(launcher), Singleton.get_state()
    size = max(1, min(batch_size, *queue.array_limits()))
    # Arrays wait for one another, so that `array_parallelism` holds for them all together.
    abreast = max(1, launcher.params["array_parallelism"] // size) if size < batch_size else 1
    jobs: list[Any] = []

    def submit(first: int) -> None:
        after = (
            {"dependency": f"afterany:{queue.ids[-abreast]}"} if queue.ids[abreast - 1 :] else {}
        )
        executor.update_parameters(slurm_additional_parameters=own | after)
        calls = [
            (list(lines), "hydra.sweep.dir", number, f"job_id_for_{number}", state)
            for number, lines in enumerate(overrides[first : first + size], first)
        ]
        jobs.extend(executor.map_array(launcher, *zip(*calls, strict=True)))
        queue.ids.append(jobs[-1].job_id.partition("_")[0])

    try:
        for first in range(0, len(overrides), size):
            try:
                submit(first)
            except FailedJobError:
                # Slurm limits the jobs that it holds at once, too.
                if not queue.ids:
                    raise
                queue.wait()
                submit(first)
        queue.wait()
    except BaseException as error:
        queue.cancel(error)
        raise
    return (job.results()[0] for job in jobs if job.paths.result_pickle.exists())


def _executor(launcher: Any) -> Any:
    """As the launcher would set it up."""
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

    params, sweep = dict(launcher.params), launcher.config.hydra.sweep
    executor = submitit.AutoExecutor(
        params.pop("submitit_folder"), "slurm", slurm_max_num_timeout=params.pop("max_num_timeout")
    )
    general = {entry.name for entry in fields(BaseQueueConf)}
    executor.update_parameters(
        **{k if k in general else f"slurm_{k}": v for k, v in params.items()}
    )
    if "mode" in sweep:
        Path(sweep.dir).chmod(int(str(sweep.mode), 8))
    return executor


@dataclass
class _Queue:
    """The arrays that one command has submitted, and that may still be queued or running."""

    cluster: list[str]
    ids: list[str] = field(default_factory=list)

    def array_limits(self) -> list[int]:
        settings = self._ask("scontrol", "show", "config")
        if settings.returncode:
            raise Unfinished(settings.stderr.strip())
        return list(map(int, _ARRAY_LIMIT.findall(settings.stdout)))

    def wait(self, seconds: float = float("inf")) -> None:
        started, (least, most) = time.monotonic(), _POLL_SECONDS
        while self.ids and (waited := time.monotonic() - started) < seconds:
            time.sleep(min(max(least, waited / 20), most))
            listed = self._ask("squeue", "--me", "--all", "--noheader", "--format=%F")
            # A controller that is too busy to answer is asked again.
            if not listed.returncode:
                self.ids = [own for own in self.ids if own in listed.stdout.split()]

    def cancel(self, reason: BaseException) -> None:
        if self.ids:
            # An array that waits for another would start as soon as that is cancelled.
            self._ask("scancel", *reversed(self.ids))
            self.wait(_CANCEL_SECONDS)
        if self.ids:
            command = " ".join(["scancel", *self.cluster, *self.ids])
            reason.add_note(f"Slurm still holds jobs; end them with `{command}`.")

    def _ask(self, command: str, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([command, *self.cluster, *words], capture_output=True, text=True)
