"""Where a stored variable differs from the same one on running it again."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wardian.pipeline.dataset.netcdf import in_slabs, read_array
from wardian.solvers.compiler.arrays import Array, Floats

_WITHIN_A_SERIES = ("tick", "step", "z", "x")
_ROUNDINGS = 64


def differences_in(
    name: str, stored: Any, fresh: Any, tolerance: Floats | float = 0.0, size: Floats | float = 0.0
) -> Iterator[str]:
    """`tolerance` is relative, and may be given along the last axis. Infinity allows anything.

    It is relative to `size`, if that is more than the values' own.
    """
    if fault := mismatch(name, stored, fresh):
        yield fault
        return
    is_lenient = np.any(tolerance) and fresh.size
    allowed = _allowance(fresh, np.asarray(tolerance), size) if is_lenient else None
    for rows, values in _slabs(stored):
        expected = read_array(fresh, ... if rows is None else rows)
        differs = differing(values, expected)
        if allowed is not None:
            here = allowed if rows is None or len(allowed) == 1 else allowed[rows]
            with np.errstate(invalid="ignore", over="ignore"):
                differs &= ~(np.abs(values - expected) <= here) & (here != np.inf)
        if differs.any():
            at = np.unravel_index(np.argmax(differs), differs.shape)
            index = at if rows is None else (at[0] + rows.start, *at[1:])
            yield f"{name}{_where(stored, index)} {both(values[at], expected[at])}"


def both(stored: object, fresh: object) -> str:
    return f"is {stored} in the file, and {fresh} on running it again"


def mismatch(name: str, stored: Any, fresh: Any) -> str | None:
    """Of type or shape, between two arrays or two variables."""
    if (stored.shape, stored.dtype) == (fresh.shape, fresh.dtype):
        return None
    ours, theirs = (f"{values.dtype} of shape {values.shape}" for values in (stored, fresh))
    return f"{name} {both(ours, theirs)}"


def differing(values: Array, expected: Array) -> Array:
    # The sign and payload of a NaN are the CPU's own.
    return np.asarray((values != expected) & ((values == values) | (expected == expected)))


def _allowance(variable: Any, tolerance: Floats, size: Floats | float) -> Floats:
    """Each label is judged by its own largest value, so that a trace cannot hide behind the bulk.

    A series that is only noise beside the variable's largest value is allowed that noise.
    """
    axes = tuple(i for i, name in enumerate(variable.dimensions) if name in _WITHIN_A_SERIES)
    parts = [
        np.where(np.isfinite(values), np.abs(values), 0).max(axis=axes, keepdims=True)
        for _, values in _slabs(variable)
    ]
    peaks = np.concatenate(parts) if variable.ndim else np.asarray(parts[0])
    peaks = peaks.max(axis=axes, keepdims=True).astype(np.float64)
    bounded = np.where(tolerance == np.inf, 0.0, tolerance)
    noise = np.maximum(bounded**2, _ROUNDINGS * np.finfo(variable.dtype).eps) * peaks.max()
    return np.where(bounded > 0, np.maximum(bounded * np.maximum(peaks, size), noise), tolerance)


def _slabs(variable: Any) -> Iterator[tuple[slice | None, Array]]:
    """A scalar and a text are read whole, and have no rows."""
    if not variable.ndim or variable.dtype.kind == "S":
        yield None, read_array(variable)
    else:
        for rows, values in in_slabs(variable, range(variable.shape[0])):
            yield slice(rows.start, rows.stop), values


def _where(variable: Any, index: tuple[Any, ...]) -> str:
    known = variable.group().variables
    places = [
        f"{dimension} = {read_array(known[dimension])[at] if dimension in known else at}"
        for dimension, at in zip(variable.dimensions, index, strict=False)
    ]
    return f" at {', '.join(places)}" if places else ""
