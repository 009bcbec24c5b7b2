"""Finds the damage in a job's files, and puts such files out of the way."""

import itertools
import warnings
from pathlib import Path

import netCDF4

from wardian.pipeline.dataset.contents import STEP
from wardian.pipeline.dataset.netcdf import in_slabs, read_array, read_sections
from wardian.pipeline.dataset.restart import is_intact, read_restart
from wardian.pipeline.dataset.stored import UnusableFile, opened, unusable
from wardian.solvers.values.errors import WardianWarning


def read_through(file: netCDF4.Dataset, path: Path) -> None:
    """Within `opened`, this raises `UnusableFile` if any part of the file is damaged."""
    for variable in file.variables.values():
        if variable.dimensions[:1] in (("tick",), (STEP,)):
            for _ in in_slabs(variable, range(len(variable))):
                pass
        else:
            read_array(variable)
    read_sections(file.groups.get("inputs"))
    if "restart" in file.groups and not is_intact(read_restart(file), file):
        raise unusable(path, "is damaged (its state does not match its digest)")


def fault_of(path: Path) -> str:
    """Nothing if the file is whole, or absent."""
    if path.exists():
        try:
            with opened(path) as file:
                read_through(file, path)
        except UnusableFile as error:
            return error.fault
    return ""


def set_aside(path: Path, fault: str) -> None:
    names = (f"{path.name}.damaged{count or ''}" for count in itertools.count())
    aside = next(free for free in map(path.with_name, names) if not free.exists())
    path.rename(aside)
    message = f"{path}: {fault}, so its job runs again; the file is kept as {aside.name}"
    warnings.warn(message, WardianWarning, stacklevel=2)
