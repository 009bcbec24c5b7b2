"""From a sweep's overrides to its jobs, every one of them checked before any runs."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from wardian.pipeline.run.checking import all_problems
from wardian.pipeline.run.loop import Run
from wardian.pipeline.scenario.compose import parse_overrides
from wardian.pipeline.scenario.hydra_adapter import Application, combinations
from wardian.pipeline.sweep.manifest import Job, Manifest, Plan
from wardian.solvers.values.errors import InputError, Problem, bad_input

MOST_JOBS = 10**5
_MOST_PROBLEMS = 30


def checked_jobs(
    application: Application, config: DictConfig, manifest: Manifest
) -> tuple[list[Job], list[Plan]]:
    """Raises `InputError` with the problems of all."""
    overrides = application.sweep_overrides(config)
    latest = {override.get_key_element(): override for override in overrides}
    swept = {key: override for key, override in latest.items() if override.is_sweep_override()}
    _check_size(swept)
    jobs, plans = [], []
    problems: dict[str, Problem] = {}
    for number, lines in enumerate(combinations(overrides)):
        try:
            with all_problems():
                run = Run(application.composer.scenario(lines))
            job = Job(number, application.job_folder(config, lines, number), _choices(lines, swept))
            manifest.check_inside(job.folder)
            run.check_destination(manifest.result(job))
            jobs.append(job)
            plans.append(Plan(run.simulation.config, run.simulation.reader.digests()))
        except InputError as error:
            problems |= {str(problem): problem for problem in error.problems}
            if len(problems) > _MOST_PROBLEMS:
                break
    if problems:
        raise InputError(*problems.values())
    if len({job.folder for job in jobs}) < len(jobs):
        remedy = "is the same for two jobs; add ${hydra.job.num}"
        raise bad_input("hydra.sweep.subdir", jobs[0].folder, remedy)
    return jobs, plans


def _check_size(swept: Mapping[str, Override]) -> None:
    jobs = 1
    for key, override in swept.items():
        if not override.is_discrete_sweep():
            remedy = "has no list of values; use range(start, stop, step)"
            raise bad_input(key, override.input_line, remedy)
        jobs *= sum(1 for _ in itertools.islice(override.sweep_iterator(), MOST_JOBS + 1))
        if not 0 < jobs <= MOST_JOBS:
            remedy = "a sweep needs 1 job, up to the limit of 10^5; mend it"
            raise bad_input("override", override.input_line, remedy)


def _choices(lines: Sequence[str], swept: Mapping[str, Override]) -> dict[str, str | float]:
    return {
        override.get_key_element().lstrip("+"): _choice(override)
        for override in parse_overrides(lines)
        if override.get_key_element() in swept
    }


def _choice(override: Override) -> str | float:
    value: Any = override.value()
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return override.get_value_element_as_str()
    return value
