"""What stands behind `wardian.fit`, `wardian.sample` and `wardian.refine`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.running import Prepared


def study_to_dataset(
    kind: str,
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Sequence[str],
    output: str | os.PathLike[str] | None,
) -> xr.Dataset:
    prepared = Prepared(kind, Model(scenario, overrides))
    if output is None:
        return prepared.run(None)
    path = Path(output)
    return prepared.run(path if path.suffix == ".nc" else path / prepared.study.file_name)
