"""What a study is to its runner, and the kinds that there are."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, TypeAlias

import xarray as xr

from wardian.pipeline.dataset.folder import RESULT_NAME
from wardian.pipeline.studies.model import Model
from wardian.solvers.compiler.arrays import Array

Rows: TypeAlias = Mapping[str, Array]
"""Arrays by name, with one row for each task. Text is held as objects."""

FILES_BESIDE = {"fit": ("fitted.yaml", RESULT_NAME)}
_KINDS = {"fit": "fitting.Fit", "sample": "sampling.Sample", "refine": "refining.Refine"}


class Study(Protocol):
    """Built from a model alone, with all its checks. It pickles, so that workers can have it."""

    @property
    def file_name(self) -> str: ...

    @property
    def count(self) -> int:
        """Of tasks."""

    @property
    def batch_size(self) -> int:
        """The most tasks that `work` is given at once."""

    def work(self, indices: range) -> Rows:
        """A task's row depends on nothing but its index."""

    def dataset(self, rows: Rows) -> xr.Dataset:
        """From the rows of all tasks, in order."""

    def finish(self, dataset: xr.Dataset, folder: Path, final_folder: Path) -> None:
        """Write what lies beside the study's file into an empty folder, to be moved from there."""


def study_of(kind: str, model: Model) -> Study:
    module, name = _KINDS[kind].split(".")
    study: Study = getattr(importlib.import_module(f"{__package__}.{module}"), name)(model)
    return study
