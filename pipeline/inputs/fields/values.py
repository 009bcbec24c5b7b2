"""What a field's keys make of the numbers in its file: classes, scale and missing cells."""

import numpy as np

from wardian.pipeline.inputs.nodata import without_nodata
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.reader import Conversion
from wardian.solvers.values.conversions import NOT_CONVERTED, Linear
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.values.fields import FieldFile

_MOST_LISTED = 20


def screened(key: str, source: FieldFile, values: Floats) -> Floats:
    """With NaN for `nodata`. A code that `classes` lists is no longer a suspect."""
    if source.nodata is None and any(float(code) <= -999 for code in source.classes):
        return values
    return without_nodata(key, source.file, values, source.nodata)


def classified(key: str, source: FieldFile, values: Floats) -> Floats:
    """Each class as its number, and `nodata` as NaN. NaN stays NaN."""
    values = screened(key, source, values)
    if not source.classes:
        return values
    codes, numbers = np.array(sorted((float(c), n) for c, n in source.classes.items())).T
    result = np.full(values.shape, np.nan)
    # A class such as 0.1 is another number in a file of Float32.
    with np.errstate(over="ignore"):
        rounded = np.where(codes % 1, codes.astype(np.float32), codes)
    for spelt in (codes,) if np.array_equal(rounded, codes) else (rounded, codes):
        place = np.minimum(np.searchsorted(spelt, values), len(codes) - 1)
        result = np.where(spelt[place] == values, numbers[place], result)
    unlisted = np.isnan(result) & ~np.isnan(values)
    if source.default is not None:
        result[unlisted] = source.default
    elif unlisted.any():
        others = np.unique(values[unlisted])
        names = ", ".join(f"{code:.10g}" for code in others[:_MOST_LISTED])
        more = f" and {len(others) - _MOST_LISTED} more" if len(others) > _MOST_LISTED else ""
        remedy = f"holds the classes {names}{more}; list them in `classes`, or give `default`"
        raise bad_input(key, source.file, remedy)
    return result


def finished(key: str, source: FieldFile, values: Floats, factor: Linear) -> Floats:
    """A new array of values on the grid, scaled, with `missing` where they were NaN."""
    values = np.multiply(values, source.scale * factor.factor, order="C")
    if factor.offset:
        values += factor.offset
    if (empty := np.isnan(values)).any():
        if source.missing is None:
            z, x = np.unravel_index(np.argmax(empty), empty.shape)
            remedy = (
                f"has no data for {empty.sum()} of the grid's {empty.size} cells, the first at "
                f"x = {x}, z = {z}; give them a value with `missing`"
            )
            raise bad_input(key, source.file, remedy)
        values[empty] = source.missing
    return values


def check_gaps(key: str, source: FieldFile, name: object, values: Floats) -> None:
    """For values that are still in the file's order, so that a gap can be named by its index."""
    if source.missing is None and (empty := np.isnan(values)).any():
        index = tuple(map(int, np.unravel_index(np.argmax(empty), empty.shape)))
        remedy = f"at index {index}, and {empty.sum()} in all; fill them in, or give `missing`"
        raise bad_input(key, source.file, f"{name} has a missing value {remedy}")


def units_factor(key: str, source: FieldFile, own: object, convert: Conversion | None) -> Linear:
    """`own` is what the file gives as its units, which say nothing of what its classes mean."""
    units = source.units or ("" if source.classes or own is None else str(own).strip())
    if convert is None and source.units:
        remedy = NOT_CONVERTED
        raise bad_input(f"{key}.units", source.units, remedy)
    if convert is None:
        return Linear()
    try:
        return convert(units)
    except ValueError as error:
        remedy = (
            "" if source.units or not units else "; the file says so, and this key overrides it"
        )
        raise bad_input(f"{key}.units", units or NO_VALUE, f"{error}{remedy}") from None
