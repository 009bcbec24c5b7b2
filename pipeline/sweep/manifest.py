"""A sweep's record of its jobs, from which it can be resumed and merged."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from wardian.pipeline.dataset.folder import RESULT_NAME
from wardian.pipeline.dataset.stored import config_tree
from wardian.pipeline.inputs.paths import followed, route
from wardian.pipeline.inputs.text.yaml_text import format_yaml
from wardian.pipeline.jobs.journal import Journal
from wardian.pipeline.jobs.migration import upgrade_sweep
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.scenario.validate.named_files import NamedFiles, renamed
from wardian.pipeline.scenario.validate.validation import Scenario, validated
from wardian.solvers.values.errors import bad_input

JOURNAL_NAME = ".sweep"


@dataclass(frozen=True)
class Job:
    number: int
    folder: str
    choices: dict[str, str | float]
    """The value of each swept key."""

    @property
    def description(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.choices.items()) or self.folder


@dataclass(frozen=True)
class JobPlan:
    config: str
    """The job's scenario, as YAML."""
    inputs: dict[str, str]
    """By config key, a digest of what the job's files held when the sweep began."""
    files: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By the name that it has in `config`, each file's route from the sweep, and its label."""

    @classmethod
    def of(cls, simulation: Simulation, folder: Path) -> Self:
        scenario = simulation.filled_scenario()
        labels = scenario.files.labels
        # Two files may have one label.
        names = {path: f"<file {number}>" for number, path in enumerate(labels, 1)}
        config = format_yaml(replace(scenario.files, labels=names).labelled(scenario.as_tree()))
        files = {name: (route(Path(path), folder), labels[path]) for path, name in names.items()}
        return cls(config, simulation.reader.digests(), files)

    def scenario(self, folder: Path) -> Scenario:
        paths = {name: str(followed(way, folder)) for name, (way, _) in self.files.items()}
        scenario = validated(renamed(config_tree(self.config, folder), paths))
        labels = {paths[name]: label for name, (_, label) in self.files.items()}
        return replace(scenario, files=NamedFiles(folder, scenario.files.labels | labels))


def journal_in(folder: Path) -> Journal:
    """It exists only if a sweep made the folder."""
    upgrade_sweep(journal := Journal(folder / JOURNAL_NAME))
    return journal


def plan_of(folder: Path, number: int) -> JobPlan:
    return Journal(folder / JOURNAL_NAME).read(lambda own: JobPlan(**own), f"{number}.json")


def check_inside(folder: Path, job_folder: str) -> None:
    if not (folder / job_folder).resolve().is_relative_to(folder.resolve()):
        remedy = "leads out of the sweep's folder; fix it"
        raise bad_input("hydra.sweep.subdir", job_folder, remedy)


@dataclass(frozen=True)
class Manifest:
    """The plan in a sweep's journal, whose tasks are the jobs."""

    folder: Path
    jobs: Sequence[Job]
    workers: int = 1
    """How many jobs ran at once on the sweep's machine, counted as joblib's `n_jobs` is."""
    ticks: int | None = None
    """The total that a resume has asked of every job."""

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """In a folder that no sweep made, every result below it is a job."""

        def parse(plan: Mapping[str, Any]) -> Manifest:
            jobs = [
                Job(number, str(job["folder"]), dict(job["choices"]))
                for number, job in enumerate(plan["jobs"])
            ]
            for job in jobs:
                check_inside(folder, job.folder)
            ticks = None if plan["ticks"] is None else int(plan["ticks"])
            return cls(folder, jobs, int(plan["workers"]), ticks)

        if (journal := journal_in(folder)).exists:
            return journal.read(parse)
        found = sorted(path.parent.relative_to(folder) for path in folder.rglob(RESULT_NAME))
        if not found:
            raise bad_input("path", str(folder), "holds no sweep and no result.nc; fix the path")
        return cls(folder, [Job(number, own.as_posix(), {}) for number, own in enumerate(found)])

    @property
    def journal(self) -> Journal:
        return Journal(self.folder / JOURNAL_NAME)

    def begin(self, plans: Sequence[JobPlan] = ()) -> None:
        """Every job counts as not yet tried. Those of a sweep that is resumed have their plans."""
        jobs = list(map(asdict, self.jobs))
        self.journal.begin(
            {"jobs": jobs, "workers": self.workers, "ticks": self.ticks},
            {f"{number}.json": asdict(plan) for number, plan in enumerate(plans)},
        )

    def result(self, job: Job) -> Path:
        return self.folder / job.folder / RESULT_NAME

    def failures(self) -> dict[int, str]:
        """By job, why it left no result."""
        batches = self.journal.batches(range(len(self.jobs))) if self.journal.exists else ()
        return {batch.start: str(rows["failure"][0]) for batch, rows in batches}
