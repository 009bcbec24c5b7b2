"""Finds the view of a study's file."""

import importlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, cast

import xarray as xr

from wardian.pipeline.dataset.folder import STUDY_FILES
from wardian.pipeline.views.block import Table
from wardian.pipeline.views.drawing.panels import Panel
from wardian.solvers.values.errors import bad_input


@dataclass(frozen=True)
class OnRequest:
    """A panel that is drawn only if it is asked for by name."""

    panel: Panel

    def __call__(self, axes: Any) -> None:
        self.panel(axes)


class StudyView(Protocol):
    def tables(self, dataset: xr.Dataset) -> Iterable[Table]: ...

    def notes(self, dataset: xr.Dataset) -> list[str]: ...

    def panels(self, dataset: xr.Dataset) -> Iterable[tuple[str | None, Panel]]:
        """Each with the name of the measure or the data that it shows, if it shows one."""


def view_of_study(dataset: xr.Dataset) -> StudyView:
    kind = str(dataset.attrs["study"])
    if kind not in STUDY_FILES:
        raise bad_input("study", kind, "is a kind that this version lacks; upgrade wardian")
    return cast(StudyView, importlib.import_module(f"{__package__}.{kind}"))


def headline(dataset: xr.Dataset) -> str:
    return f"{dataset.attrs['title']}: {dataset.attrs['study']} {dataset.attrs['status']}"
