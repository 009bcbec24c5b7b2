"""Opens what Wardian wrote. A file is data: nothing that it names is imported or called."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import netCDF4

from wardian.pipeline.dataset.cf import FORMAT_VERSION
from wardian.pipeline.dataset.contents import STEP
from wardian.pipeline.dataset.folder import (
    JOURNAL_SUFFIX,
    STUDY_FILES,
    SWEEP_NAME,
    checkpoint_of,
    journal_of,
    result_of,
)
from wardian.pipeline.files.io_errors import IN_USE, WriteError, check_name, why_unread
from wardian.pipeline.inputs.text.yaml_text import MOST_STORED_NODES, parse_yaml
from wardian.pipeline.scenario import format_2
from wardian.solvers.values.errors import InputError, Problem, bad_input


class UnusableFile(InputError):
    """A file that is damaged or foreign. `fault` says what is wrong, without the remedy."""

    fault: str


def unusable(path: Path, fault: str, remedy: str = "use an intact copy") -> UnusableFile:
    error = UnusableFile(Problem("path", str(path), f"{fault}; {remedy}"))
    error.fault = fault
    return error


def dataset_at(path: Path) -> Path:
    """The file that a command means by a file, or by the folder of a run, sweep or study."""
    if path.is_dir():
        files = (path / name for name in (SWEEP_NAME, *STUDY_FILES.values()))
        begun = (journal.with_suffix("") for journal in sorted(path.glob(f"*{JOURNAL_SUFFIX}")))
        path = next(filter(Path.exists, files), None) or next(begun, result_of(path))
    if not path.is_file():
        unfinished = checkpoint_of(result_of(path)).exists() or journal_of(path).exists()
        remedy = (
            "is unfinished; run `wardian resume` on it"
            if unfinished
            else "no such file; fix the path"
        )
        raise bad_input("path", str(path), remedy)
    return path


@contextmanager
def opened(path: Path) -> Iterator[netCDF4.Dataset]:
    """Whatever goes wrong in reading the file, here or in the block, becomes an `InputError`."""
    if why_unread(path) == IN_USE:
        raise bad_input("path", str(path), IN_USE)
    with reading(path), netCDF4.Dataset(path.absolute()) as dataset:
        if not {"format_version", "wardian_version", "status"} <= set(dataset.ncattrs()):
            raise unusable(path, "is NetCDF, but not Wardian's", "give a result.nc")
        if int(dataset.format_version) > FORMAT_VERSION:
            remedy = f"has format {dataset.format_version}, from wardian {dataset.wardian_version}"
            raise bad_input("path", str(path), f"{remedy}; upgrade wardian to read it")
        yield dataset


@contextmanager
def reading(path: Path) -> Iterator[None]:
    check_name("path", path)
    try:
        yield
    except (InputError, WriteError):
        raise
    except MemoryError:
        raise bad_input("path", str(path), "holds arrays past the limit of free memory") from None
    except (OSError, RuntimeError, LookupError, AttributeError, ValueError, TypeError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise  # A full disk is no fault of the file that is being read.
        if obstacle := why_unread(path):
            raise bad_input("path", str(path), obstacle) from error
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise unusable(
            path, f"is cut short, damaged, edited or no NetCDF file ({cause})"
        ) from error


def is_sweep(dataset: netCDF4.Dataset) -> bool:
    return "sweep_dimensions" in dataset.ncattrs()


def is_study(path: Path) -> bool:
    with opened(path) as dataset:
        return "study" in dataset.ncattrs()


def study_at(path: Path) -> Path | None:
    """The file of the study, finished or not, that `resume` means by a path, if it means one."""
    if path.suffix == JOURNAL_SUFFIX and path.is_dir():
        return path.with_suffix("")
    if path.is_dir():
        if journals := sorted(path.glob(f"*{JOURNAL_SUFFIX}")):
            return journals[0].with_suffix("")
        finished = filter(Path.is_file, (path / name for name in STUDY_FILES.values()))
        return None if checkpoint_of(result_of(path)).exists() else next(finished, None)
    if journal_of(path).exists():
        return path
    with suppress(InputError):  # A run may yet be resumed from what lies beside a damaged file.
        return path if path.suffix == ".nc" and path.is_file() and is_study(path) else None
    return None


def has_probes(dataset: netCDF4.Dataset) -> bool:
    """If so, `step` counts the ticks from 0, and may be too long to read whole."""
    return {STEP, "probe_x"} <= dataset.variables.keys()


def config_tree(text: str, source: Path) -> dict[str, Any]:
    tree = parse_yaml(str(text), "config", str(source), MOST_STORED_NODES)
    if not isinstance(tree, dict):
        raise bad_input("path", str(source), "holds no scenario; use an intact copy")
    # A sweep's plans do not say their format, but each config since format 3 spells this key.
    return tree if "stepping" in tree or not tree else format_2.upgraded(tree)
