"""From a sweep's overrides to its jobs, every one of them checked before any runs."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from wardian.pipeline.dataset.folder import RESULT_NAME, SWEEP_NAME
from wardian.pipeline.inputs.paths import respelt, route, without_folders
from wardian.pipeline.run.loop import Run, all_problems
from wardian.pipeline.scenario.compose.composer import Composer, parse_overrides
from wardian.pipeline.scenario.hydra.adapter import SWEEP_RECORD, Application
from wardian.pipeline.scenario.hydra.combinations import combinations, in_effect, key_of
from wardian.pipeline.sweep.jobs import gathered, warn_of_jobs
from wardian.pipeline.sweep.manifest import JOURNAL_NAME, Job, JobPlan, check_inside
from wardian.solvers.values.errors import InputError, Problem, bad_input

_NAMES_IN_USE = (JOURNAL_NAME, SWEEP_NAME, SWEEP_RECORD)
_MOST_PROBLEMS = 30


def checked_jobs(
    application: Application, config: DictConfig, command: Sequence[str], sweep: Path
) -> tuple[list[Job], list[JobPlan], list[tuple[Sequence[str], str]], frozenset[str]]:
    """The jobs, their plans, what to launch, and the warnings that have been given.

    Raises `InputError` with the problems of all.
    """
    overrides = in_effect(application.sweep_overrides(config, command))
    swept = [place for place, override in enumerate(overrides) if override.is_sweep_override()]
    jobs, plans = [], []
    launches: list[tuple[Sequence[str], str]] = []
    problems: dict[str, Problem] = {}
    warned: dict[str, list[int]] = {}
    for number, lines in enumerate(combinations(application.composer, overrides)):
        texts: list[str] = []
        try:
            with gathered(texts.append), all_problems():
                run = Run(application.composer.scenario(lines))
            folder = _checked_folder(application.job_folder(config, lines, number))
            job = Job(number, folder, _choices(application.composer, lines, swept))
            check_inside(sweep, job.folder)
            run.check_destination(sweep / job.folder / RESULT_NAME)
            jobs.append(job)
            launches.append((lines, folder))
            plans.append(JobPlan.of(run.simulation, sweep))
        except InputError as error:
            problems |= {str(problem): problem for problem in error.problems}
            if len(problems) > _MOST_PROBLEMS:
                break
        for text in texts:
            warned.setdefault(text, []).append(number)
    for text, numbers in warned.items():
        warn_of_jobs(text, numbers)
    if problems:
        raise InputError(*problems.values())
    if len({job.folder for job in jobs}) < len(jobs):
        remedy = "is the same for two jobs; add ${hydra.job.num}"
        raise bad_input("hydra.sweep.subdir", jobs[0].folder, remedy)
    return _with_stored_choices(jobs, sweep), plans, launches, frozenset(warned)


def _with_stored_choices(jobs: Sequence[Job], folder: Path) -> list[Job]:
    """An absolute path becomes a label, or a route if that is needed to tell the jobs apart."""
    given = [job.choices for job in jobs]
    choices = without_folders(given, Path.cwd())
    if len(set(map(str, choices))) < len(set(map(str, given))):
        choices = respelt(given, lambda path: route(path, folder))
    return [replace(job, choices=own) for job, own in zip(jobs, choices, strict=True)]


def _checked_folder(subdir: str) -> str:
    """In one spelling, so that two jobs cannot share a folder unnoticed."""
    folder = os.path.normpath(subdir)
    if any(Path(folder).is_relative_to(name) for name in _NAMES_IN_USE):
        raise bad_input("hydra.sweep.subdir", subdir, "is a name that the sweep needs; fix it")
    return folder


def _choices(
    composer: Composer, lines: Sequence[str], swept: Sequence[int]
) -> dict[str, str | float]:
    overrides = parse_overrides(lines)
    for place in swept:
        for later in overrides[place + 1 :]:
            if _undoes(composer, later, overrides[place]):
                remedy = f"undoes the sweep of {key_of(overrides[place])}; put it first, or drop it"
                raise bad_input("override", later.input_line, remedy)
    return {key_of(overrides[place]): _choice(overrides[place]) for place in swept}


def _undoes(composer: Composer, later: Override, swept: Override) -> bool:
    """If so, the jobs would be labelled with values that they do not have."""
    path, above = key_of(swept).split("."), key_of(later).lstrip("~").split(".")
    if {key_of(later), key_of(swept)} == {"ticks", "clock.end"}:
        return later.value() is not None
    # Groups are chosen before any value is set.
    if path[: len(above)] != above or composer.chooses_group(later) > composer.chooses_group(swept):
        return False
    value: Any = None if later.is_delete() else later.value()
    for step in path[len(above) :]:
        if not isinstance(value, dict):
            return True
        if step not in value:
            return False
        value = value[step]
    return not isinstance(value, dict)


def _choice(override: Override) -> str | float:
    value: Any = override.value()
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return override.get_value_element_as_str()
    return value
