"""One variable of a result, a sweep or a study, as a file for another program."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from wardian.pipeline.dataset.stored import is_study
from wardian.pipeline.files.atomic import atomic_write
from wardian.pipeline.files.io_errors import check_writable, naming_failures
from wardian.pipeline.studies.files import read_study
from wardian.pipeline.views.block import loaded
from wardian.pipeline.views.export.excerpt import excerpt
from wardian.pipeline.views.export.geotiff import write_geotiff
from wardian.pipeline.views.export.tidy_csv import write_csv
from wardian.solvers.values.errors import WardianWarning, bad_input

FORMATS = (".csv", ".tif", ".tiff")


def export(
    path: Path,
    variable: str,
    output: Path,
    labels: Sequence[str] = (),
    tick: int | None = None,
    time: str | None = None,
    overwrite: bool = False,
) -> None:
    if output.suffix.lower() not in FORMATS:
        raise bad_input("-o", str(output), f"needs one of the suffixes {', '.join(FORMATS)}")
    if output.is_dir():
        raise bad_input("-o", str(output), "is a folder; choose another name")
    if output.exists() and not overwrite:
        raise bad_input("-o", str(output), "exists already; choose another, or add --overwrite")
    check_writable("-o", output)
    with _dataset(path) as dataset:
        values = excerpt(dataset, variable, labels, tick, time)
        _warn_if_unsound(dataset, path)
        with naming_failures(output, "-o"):
            output.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(output, "-o", replace=overwrite) as draft:
            if output.suffix.lower() == ".csv":
                write_csv(values, draft)
            else:
                write_geotiff(values, dataset, path, draft)


@contextmanager
def _dataset(path: Path) -> Iterator[xr.Dataset]:
    if is_study(path):
        yield read_study(path)
    else:
        with loaded(path) as (dataset, _):
            yield dataset


def _warn_if_unsound(dataset: xr.Dataset, path: Path) -> None:
    """The exported file has no place for this."""
    status, audit = dataset.attrs["status"], dataset.attrs.get("conservation_status")
    if status != "complete" or audit == "failed":
        fault = "its audit failed" if audit == "failed" else f"its status is {status}"
        caution = f"{path}: {fault}; see `wardian report` before using these values"
        warnings.warn(caution, WardianWarning, stacklevel=2)
