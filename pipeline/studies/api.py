"""What stands behind `wardian.fit`, `wardian.sample` and `wardian.refine`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from wardian import RunFailed
from wardian.pipeline.dataset.folder import STUDY_FILES
from wardian.pipeline.files.io_errors import WriteError
from wardian.pipeline.jobs.executor import Unfinished
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.running import PreparedStudy


def study_to_dataset(
    kind: str,
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Sequence[str],
    output: str | os.PathLike[str] | None,
) -> xr.Dataset:
    prepared = PreparedStudy.of(kind, Model(scenario, overrides))
    if output is None:
        dataset = prepared.in_memory()
    else:
        path = Path(output)
        try:
            dataset = prepared.into(path if path.suffix == ".nc" else path / STUDY_FILES[kind])
        except (Unfinished, WriteError) as error:
            raise RunFailed(str(error)) from error
    if dataset.attrs["status"] == "failed":
        raise RunFailed(dataset.attrs.get("failure", "no run was complete"), dataset)
    return dataset
