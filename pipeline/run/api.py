"""What stands behind `wardian.run`."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pydantic import BaseModel

from wardian import RunFailed
from wardian.pipeline.dataset.folder import RESULT_NAME
from wardian.pipeline.run.loop import Run
from wardian.pipeline.scenario.compose import YAML_SUFFIXES, Composer, parse_overrides
from wardian.pipeline.scenario.validation import validated
from wardian.solvers.values.errors import bad_input


def run_to_dataset(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Sequence[str],
    output: str | os.PathLike[str] | None,
) -> xr.Dataset:
    if isinstance(overrides, Mapping):
        raise bad_input("overrides", overrides, 'give a list of text, such as ["ticks=10"]')
    lines = [overrides] if isinstance(overrides, str) else list(overrides)
    if isinstance(scenario, Mapping):
        composer = Composer(_plain(scenario))
    elif isinstance(scenario, str) and not _looks_like_path(scenario):
        composer, lines = Composer(), [f"experiment='{scenario}'", *lines]
    else:
        composer = Composer(Path(scenario))
    parsed = parse_overrides(lines)
    for override in parsed:
        if override.is_hydra_override():
            remedy = "is for the command line; from Python, `output` says where the result goes"
            raise bad_input("override", override.input_line, remedy)
    run = Run(validated(composer.resolve(parsed)))

    if output is None:
        with tempfile.TemporaryDirectory(prefix="wardian-") as folder:
            return _execute(run, Path(folder) / RESULT_NAME, keep=False)
    path = Path(output)
    return _execute(run, path if path.suffix == ".nc" else path / RESULT_NAME, keep=True)


def _execute(run: Run, path: Path, keep: bool) -> xr.Dataset:
    run.check_destination(path)
    outcome = run.execute(path)
    if outcome.status == "interrupted":
        raise KeyboardInterrupt
    if outcome.path != path:
        raise RunFailed(outcome.failure)
    dataset = xr.open_dataset(path, engine="netcdf4")
    if not keep:
        dataset.load().close()
    if outcome.status == "failed":
        raise RunFailed(outcome.failure, dataset)
    return dataset


def _looks_like_path(name: str) -> bool:
    return name.lower().endswith(YAML_SUFFIXES) or Path(name).name != name


def _plain(value: Any) -> Any:
    """Python's and NumPy's containers as the plain data that YAML would give."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value
