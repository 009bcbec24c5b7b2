"""What the CF conventions ask of a file: its provenance, names, time axis and grid mapping."""

import functools
import hashlib
import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wardian import __version__
from wardian.pipeline.dataset.contents import Contents
from wardian.pipeline.inputs.maps.projections import mapping_of_crs
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.process import Variable
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.grid import Grid

FORMAT_VERSION = 3

_LONGEST_NAME = 200

TIME_COORDINATES = {"time": "tick", "step_time": "step"}
"""Each with the dimension whose ticks it gives the times of."""

GRID_MAPPING = "crs"


def provenance(title: str, action: str, earlier: str = "") -> dict[str, Any]:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "Conventions": "CF-1.11",
        "title": title,
        "history": f"{earlier}\n{now} {action} by wardian {__version__}".lstrip(),
        "wardian_version": __version__,
        "format_version": FORMAT_VERSION,
    }


def stored_name(section: str, name: str) -> str:
    """Of an array in the group `restart` or `inputs`."""
    return identifier(f"{section}.{name}".replace(".", "__"))


@functools.lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    """Any other character becomes its code point: `a/b` is `a_x2f_b`."""
    spelt = re.sub(r"[^A-Za-z0-9_]", lambda match: f"_x{ord(match[0]):x}_", name)
    if len(spelt) <= _LONGEST_NAME:
        return spelt
    return f"{spelt[:100]}_{hashlib.sha256(spelt.encode()).hexdigest()[:16]}_{spelt[-80:]}"


def time_units(clock: Clock) -> str:
    if clock.start_date is not None:
        return f"seconds since {clock.start_date.isoformat(' ')}"
    return clock.cf_unit


def time_attributes(clock: Clock) -> dict[str, str]:
    if clock.start is None:
        return {"units": time_units(clock), "long_name": "elapsed time"}
    return {
        "units": time_units(clock),
        "long_name": "time (UTC)",
        "standard_name": "time",
        "calendar": "proleptic_gregorian",
        "units_metadata": "leap_seconds: none",
    }


def times_at(ticks: ArrayLike, clock: Clock, like: Clock | None = None) -> Floats:
    """When these ticks end, in the `time_units` of the clock, or of another `like` it."""
    numerator, denominator, offset = _scale(clock, like or clock)
    # Dividing last makes three ticks of 0.1 the 0.3 that a user would select.
    return np.asarray(np.asarray(ticks, np.float64)[()] * numerator / denominator + offset)


@functools.lru_cache
def _scale(clock: Clock, like: Clock) -> tuple[float, float, float]:
    length, offset = clock.exact_tick_seconds, 0.0
    if clock.start_date is None or like.start_date is None:
        length /= int(like.unit_seconds)
    else:
        offset = (clock.start_date - like.start_date).total_seconds()
    return float(length.numerator), float(length.denominator), offset


def with_grid_mapping(contents: Contents, grid: Grid | None) -> Contents:
    if grid is None or grid.crs is None or "x" not in contents.coordinates:
        return contents
    mapping = Variable(
        (),
        "",
        "map projection of x and z",
        lambda: np.int32(0),
        attributes=mapping_of_crs(grid.crs),
    )
    history = {name: _mapped(variable) for name, variable in contents.history.items()}
    closing = {name: _mapped(variable) for name, variable in contents.closing.items()}
    return replace(contents, history=history, closing=closing | {GRID_MAPPING: mapping})


def _mapped(variable: Variable) -> Variable:
    if not {"z", "x"} <= set(variable.dimensions):
        return variable
    return replace(variable, attributes={**variable.attributes, "grid_mapping": GRID_MAPPING})
