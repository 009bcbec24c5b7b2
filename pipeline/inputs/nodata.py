"""Codes that stand for missing values, in a file of any format."""

from collections.abc import Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.errors import bad_input

_USUAL_CODES = (-999, -9999, -32768)


def without_nodata(
    key: str, file: object, values: Floats, nodata: float | Sequence[float] | None
) -> Floats:
    """The values, with NaN for each code in `nodata`. They are not changed in place.

    A usual code that is not declared is refused if it lies beyond all the other values by a
    quarter of itself, unless `nodata` is an empty list.
    """
    declared = np.array(() if nodata is None else nodata, np.float64, ndmin=1)
    if declared.size:
        # A code such as -99.9 is another number in a file of Float32.
        with np.errstate(over="ignore"):
            spellings = np.append(declared, declared.astype(np.float32))
        values = np.where(np.isin(values, spellings), np.nan, values)
    elif nodata is not None:
        return values
    if found := [code for code in _USUAL_CODES if (values == code).any()]:
        others = values[np.isfinite(values) & ~np.isin(values, found)]
        least, most = others.min(initial=np.inf), others.max(initial=-np.inf)
        if far := [code for code in found if max(least - code, code - most) > -code / 4]:
            codes = ", ".join(f"{code:.10g}" for code in (*declared, *far))
            spelt = f"[{codes}]" if "," in codes else codes
            remedy = (
                f"holds {far[0]}, far from any other value, which seems to mark missing data; "
                f"add `nodata: {spelt}`, or `nodata: []` if it is a true value"
            )
            raise bad_input(key, file, remedy)
    return values
