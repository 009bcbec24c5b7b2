"""What a study is to its runner, and the kinds that there are."""

import importlib
from pathlib import Path
from typing import Protocol

import xarray as xr

from wardian.pipeline.dataset.folder import RESULT_NAME
from wardian.pipeline.jobs.executor import Work
from wardian.pipeline.jobs.journal import Rows
from wardian.pipeline.studies.model import Model

FILES_BESIDE = {"fit": ("fitted.yaml", RESULT_NAME)}
_KINDS = {"fit": "fitting.Fit", "sample": "sampling.Sample", "refine": "refining.Refine"}


class Study(Work, Protocol):
    """Built from a model alone, with all its checks."""

    @property
    def file_name(self) -> str: ...

    def dataset(self, rows: Rows) -> xr.Dataset:
        """From the rows of all tasks, in order."""

    def finish(self, dataset: xr.Dataset, folder: Path, final_folder: Path) -> None:
        """Write what lies beside the study's file into an empty folder, to be moved from there."""


def study_of(kind: str, model: Model) -> Study:
    module, name = _KINDS[kind].split(".")
    study: Study = getattr(importlib.import_module(f"{__package__}.{module}"), name)(model)
    return study
