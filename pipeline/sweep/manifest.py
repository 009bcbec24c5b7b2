"""A sweep's record of its jobs, from which it can be resumed and merged."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from wardian.pipeline.dataset.folder import RESULT_NAME
from wardian.pipeline.dataset.stored import config_tree, reading
from wardian.pipeline.files.atomic import write_text
from wardian.pipeline.inputs.paths import followed, route
from wardian.pipeline.inputs.text.yaml_text import format_yaml
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.scenario.validate.named_files import NamedFiles, renamed
from wardian.pipeline.scenario.validate.validation import Scenario, validated
from wardian.solvers.values.errors import bad_input

_RECORDS = ".sweep"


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
class Plan:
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


@dataclass(frozen=True)
class Manifest:
    folder: Path

    @property
    def exists(self) -> bool:
        return self._index.is_file()

    def write(self, jobs: Sequence[Job], plans: Sequence[Plan]) -> None:
        self._index.parent.mkdir(parents=True, exist_ok=True)
        for job, plan in zip(jobs, plans, strict=True):
            _record(self._plan_file(job.number), asdict(plan))
        _record(self._index, [asdict(job) for job in jobs])

    def jobs(self) -> list[Job]:
        """In a folder that no sweep made, every result below it is a job."""
        if not self.exists:
            found = sorted(
                path.parent.relative_to(self.folder) for path in self.folder.rglob(RESULT_NAME)
            )
            if not found:
                raise bad_input(
                    "path", str(self.folder), "holds no sweep and no result.nc; mend the path"
                )
            return [Job(number, folder.as_posix(), {}) for number, folder in enumerate(found)]
        with reading(self._index):
            entries = json.loads(self._index.read_text("utf-8"))
            jobs = [Job(int(e["number"]), str(e["folder"]), dict(e["choices"])) for e in entries]
        for job in jobs:
            self.check_inside(job.folder)
        return jobs

    def check_inside(self, job_folder: str) -> None:
        if not (self.folder / job_folder).resolve().is_relative_to(self.folder.resolve()):
            raise bad_input(
                "hydra.sweep.subdir", job_folder, "leads out of the sweep's folder; mend it"
            )

    def result(self, job: Job) -> Path:
        return self.folder / job.folder / RESULT_NAME

    def plan(self, number: int) -> Plan:
        with reading(self._plan_file(number)):
            return Plan(**json.loads(self._plan_file(number).read_text("utf-8")))

    def failure_file(self, number: int) -> Path:
        """Says why a job left no result."""
        return self._index.with_name(f"{number}.failure")

    @property
    def launch_flag(self) -> Path:
        """Exists while a command wants the jobs to go on."""
        return self._index.with_name("launched")

    def ticks(self) -> int | None:
        """The total that a resume has asked of every job."""
        return self._number("ticks")

    def set_ticks(self, ticks: int) -> None:
        _record(self._index.with_name("ticks"), ticks)

    def workers(self) -> int:
        """How many jobs ran at once on the sweep's machine, counted as joblib's `n_jobs` is."""
        return self._number("workers") or 1

    def set_workers(self, workers: int) -> None:
        _record(self._index.with_name("workers"), workers)

    def _number(self, name: str) -> int | None:
        file = self._index.with_name(name)
        with reading(file):
            return int(file.read_text("utf-8")) if file.exists() else None

    def _plan_file(self, number: int) -> Path:
        return self._index.with_name(f"{number}.json")

    @property
    def _index(self) -> Path:
        return self.folder / _RECORDS / "jobs.json"


def _record(file: Path, value: object) -> None:
    write_text(file, json.dumps(value), internal=True)
