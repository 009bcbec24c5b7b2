"""Sweeps: every job is checked first, none stops another, and all end in one dataset."""

import contextlib
import functools
import itertools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from wardian.pipeline.cli.hydra_loader import CONFIG_NAME
from wardian.pipeline.cli.launch import prepare
from wardian.pipeline.cli.terminal import complain, notices, progress, say, show_table
from wardian.pipeline.dataset.folder import RESULT_NAME, SWEEP_NAME, checkpoint_of, claimed
from wardian.pipeline.dataset.stored import config_tree, opened
from wardian.pipeline.run.loop import Outcome, Run
from wardian.pipeline.run.rebuild import with_ticks
from wardian.pipeline.run.resume import resume
from wardian.pipeline.scenario.compose import Composer, parse_overrides
from wardian.pipeline.scenario.validation import validated
from wardian.pipeline.sweep.manifest import Job, Manifest, Plan
from wardian.pipeline.sweep.merge import merge
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem, bad_input

MOST_JOBS = 10**5
_MOST_PROBLEMS = 30


@dataclass(frozen=True)
class _Task:
    """What a launcher sends to its workers."""

    manifest: Manifest
    parallel: bool
    quiet: bool

    def __call__(self, _: DictConfig) -> None:
        job = HydraConfig.get()
        path = Path(job.runtime.output_dir) / RESULT_NAME
        with notices() if self.parallel else nullcontext():
            self.attempt(job.job.num, lambda: self.start(job.job.num, path))

    def start(self, number: int, path: Path, ticks: int | None = None) -> Outcome:
        plan = self.manifest.plan(number)
        scenario = with_ticks(validated(config_tree(plan.config, self.manifest.folder)), ticks)
        run = Run(scenario, threads=1 if self.parallel else None)
        for key, digest in run.simulation.reader.digests().items():
            if digest != plan.inputs.get(key):
                remedy = "its file has changed since the sweep began; put it back, or sweep anew"
                raise bad_input(key, NO_VALUE, remedy)
        run.check_destination(path)
        return run.execute(path)

    def attempt(self, number: int, work: Callable[[], Outcome]) -> None:
        note = self.manifest.failure_file(number)
        note.unlink(missing_ok=True)
        try:
            outcome = work()
            status, reason = (
                outcome.status,
                outcome.failure if outcome.path.suffix == ".part" else "",
            )
        except Exception as error:
            status, reason = "failed", str(error) if isinstance(error, InputError) else repr(error)
        if reason:
            with contextlib.suppress(OSError):
                note.write_text(reason, "utf-8")
        if not self.quiet:
            say(f"job {number}: {status}")
        if status == "interrupted":
            raise KeyboardInterrupt


def sweep(hydra: Hydra, composer: Composer, lines: list[str]) -> int:
    config = hydra.compose_config(CONFIG_NAME, lines, RunMode.MULTIRUN)
    HydraConfig.instance().set_config(config)
    if not config.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise bad_input("hydra/sweeper", config.hydra.sweeper._target_, "only `basic` is supported")
    shown = Path(config.hydra.sweep.dir)
    manifest = Manifest(shown.absolute())
    if manifest.exists:
        raise bad_input(
            "hydra.sweep.dir", str(shown), "holds another sweep; choose a new folder, or `resume`"
        )
    jobs, plans = _checked_jobs(hydra, composer, config, manifest)
    manifest.write(jobs, plans)
    parallel = not config.hydra.launcher._target_.endswith(".BasicLauncher")
    task = _Task(manifest, parallel, quiet=sys.stderr.isatty())
    return _see_through(manifest, shown, lambda: hydra.multirun(CONFIG_NAME, task, lines))


def resume_sweep(folder: Path, ticks: int | None) -> int:
    manifest = Manifest(folder.absolute())
    jobs, task = manifest.jobs(), _Task(manifest, parallel=False, quiet=sys.stderr.isatty())
    if ticks is not None and "ticks" in jobs[0].choices:
        raise bad_input("ticks", ticks, "is swept here; resume the jobs' folders one by one")

    def finish(job: Job) -> Outcome:
        path = manifest.result(job)
        if path.exists() or checkpoint_of(path).exists():
            return resume(path, ticks, lambda *_: nullcontext(lambda _: None))[0]
        return task.start(job.number, path, ticks)

    def finish_all() -> None:
        for job in jobs:
            task.attempt(job.number, functools.partial(finish, job))

    _check_resumable(manifest, jobs, ticks)
    return _see_through(manifest, folder, finish_all)


def merge_and_tell(manifest: Manifest, shown: Path) -> int:
    try:
        endings = merge(manifest)
    except (OSError, RuntimeError) as error:
        complain(
            f"Failed: {SWEEP_NAME} could not be written ({error}); make room, and `wardian merge`"
        )
        return 1
    unfinished = [
        (j.number, j.description, e.status, e.failure) for j, e in endings if e.status != "complete"
    ]
    if unfinished:
        show_table(("job", "choices", "status", "why"), unfinished)
    say(f"{len(endings) - len(unfinished)} of {len(endings)} jobs complete")
    say(str(shown / SWEEP_NAME))
    return int(any(ending.status == "failed" for _, ending in endings))


def _check_resumable(manifest: Manifest, jobs: Sequence[Job], ticks: int | None) -> None:
    """No job may be running elsewhere, or be past the new total."""
    for path in (manifest.result(job) for job in jobs):
        if checkpoint_of(path).exists():
            with claimed(path):
                pass
        if ticks is not None and path.exists():
            with opened(path) as result:
                if (reached := int(result["tick"][-1])) > ticks:
                    raise bad_input(
                        "ticks", ticks, f"a job is at tick {reached}; give at least that"
                    )


def _see_through(manifest: Manifest, shown: Path, launch: Callable[[], object]) -> int:
    status = 0
    with claimed(manifest.folder / SWEEP_NAME):
        try:
            with _watching(manifest):
                launch()
        except KeyboardInterrupt:
            status = 130
        except Exception as error:
            complain(
                f"Failed: the launcher stopped ({error!r}); `wardian resume` runs what is missing"
            )
            status = 1
        return max(status, merge_and_tell(manifest, shown))


@contextmanager
def _watching(manifest: Manifest) -> Iterator[None]:
    """Shows the jobs that have left a result, wherever they run."""
    jobs, over = manifest.jobs(), threading.Event()

    def watch(show: Callable[[int], None]) -> None:
        waiting = jobs
        while sys.stderr.isatty() and not over.wait(0.1 + len(waiting) / 5000):
            waiting = [job for job in waiting if not manifest.result(job).exists()]
            show(len(jobs) - len(waiting))

    with progress("jobs", len(jobs)) as show:
        watcher = threading.Thread(target=watch, args=[show], daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()


def _checked_jobs(
    hydra: Hydra, composer: Composer, config: DictConfig, manifest: Manifest
) -> tuple[list[Job], list[Plan]]:
    """Raises `InputError` with the problems of all."""
    params = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
    parser = OverridesParser.create(hydra.config_loader)
    overrides = parser.parse_overrides([*params, *config.hydra.overrides.task])
    swept = {o.get_key_element(): o for o in overrides}
    swept = {key: override for key, override in swept.items() if override.is_sweep_override()}
    _check_size(swept)
    jobs, plans = [], []
    problems: dict[str, Problem] = {}
    for number, lines in enumerate(BasicSweeper.split_arguments(overrides, None)[0]):
        try:
            run = prepare(composer, lines)
            choices = {
                o.get_key_element().lstrip("+"): _choice(o)
                for o in parse_overrides(lines)
                if o.get_key_element() in swept
            }
            jobs.append(Job(number, _job_folder(hydra, config, lines, number), choices))
            manifest.check_inside(jobs[-1].folder)
            run.check_destination(manifest.result(jobs[-1]))
            plans.append(Plan(run.simulation.config, run.simulation.reader.digests()))
        except InputError as error:
            problems |= {str(problem): problem for problem in error.problems}
            if len(problems) > _MOST_PROBLEMS:
                break
    if problems:
        raise InputError(*problems.values())
    if len({job.folder for job in jobs}) < len(jobs):
        raise bad_input(
            "hydra.sweep.subdir", jobs[0].folder, "is the same for two jobs; add ${hydra.job.num}"
        )
    return jobs, plans


def _check_size(swept: dict[str, Override]) -> None:
    jobs = 1
    for key, override in swept.items():
        if not override.is_discrete_sweep():
            raise bad_input(
                key, override.input_line, "has no list of values; use range(start, stop, step)"
            )
        jobs *= sum(1 for _ in itertools.islice(override.sweep_iterator(), MOST_JOBS + 1))
        if not 0 < jobs <= MOST_JOBS:
            raise bad_input(
                "override",
                override.input_line,
                "a sweep needs 1 job, up to the limit of 10^5; mend it",
            )


def _choice(override: Override) -> str | float:
    value: Any = override.value()
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return override.get_value_element_as_str()
    return value


def _job_folder(hydra: Hydra, config: DictConfig, lines: Sequence[str], number: int) -> str:
    if OmegaConf.to_container(config.hydra.sweep)["subdir"] == "${hydra.job.num}":  # type: ignore[index, call-overload]
        return str(number)
    job = hydra.config_loader.load_sweep_config(config, list(lines))
    job.hydra.job.num = job.hydra.job.id = number
    HydraConfig.instance().set_config(job)
    return str(job.hydra.sweep.subdir)
