"""The files that a run keeps beside its result."""

import json
from contextlib import suppress
from pathlib import Path

from wardian.solvers.values.errors import bad_input

RESULT_NAME = "result.nc"
SWEEP_NAME = "sweep.nc"
STUDY_FILES = {"fit": "fit.nc", "sample": "ensemble.nc", "refine": "refine.nc"}
JOURNAL_SUFFIX = ".journal"
PLAN_NAME = "plan.json"
_SIDE_SUFFIXES = (".part", ".checkpoint", ".inputs")


def part_of(path: Path) -> Path:
    return _beside(path, ".part")


def checkpoint_of(path: Path) -> Path:
    return _beside(path, ".checkpoint")


def inputs_of(path: Path) -> Path:
    """The inputs of an unfinished run, written once so that no checkpoint need copy them."""
    return _beside(path, ".inputs")


def journal_of(path: Path) -> Path:
    """The folder in which an unfinished study keeps its batches."""
    return _beside(path, JOURNAL_SUFFIX)


def result_of(path: Path) -> Path:
    """The result that a run folder, a part or a checkpoint belongs to."""
    if path.is_dir():
        return path / RESULT_NAME
    return path.with_suffix("") if path.suffix in _SIDE_SUFFIXES else path


def files_of(path: Path) -> tuple[Path, ...]:
    """If any of them exists, a run or a study has taken the name `path`."""
    return path, part_of(path), checkpoint_of(path), journal_of(path)


def check_unused(path: Path) -> None:
    """An unfinished fit has taken the name of the `result.nc` that it is to write."""
    for taken in filter(Path.exists, files_of(path)):
        remedy = "already exists, and is never overwritten; choose a new folder, or `resume`"
        raise bad_input("output", str(taken), remedy)
    journals = path.parent.glob(f"*{JOURNAL_SUFFIX}") if path.name == RESULT_NAME else ()
    for journal in filter(_is_of_a_fit, journals):
        remedy = f"belongs to the unfinished fit in {journal}; choose a new folder, or `resume`"
        raise bad_input("output", str(path), remedy)


def _is_of_a_fit(journal: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return bool(json.loads((journal / PLAN_NAME).read_bytes())["kind"] == "fit")
    return False


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)
