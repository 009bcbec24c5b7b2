"""A variable as a table with a row for each value, and a column for each coordinate."""

import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from wardian.pipeline.views.drawing.labels import of_labels, units_of

_ROWS_AT_ONCE = 2**18
_UNITS = "units"
_OF_A_RESULT = "species_units", "amount_units", "quantity_units", "resource_units"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(r?uary|ch|il|e|y|ust|ember|ober)?"
# Quotes do not stop a spreadsheet from taking these for formulas, numbers, dates or truth values.
_MISREAD = re.compile(
    rf"\s*([-=+@'#].*|true|false|(?=.*\d)[$€£(]?([\d\s.,:/%)+-]|(?<=\d)[et]|[ap]m|{_MONTH})+)\s*",
    re.IGNORECASE | re.DOTALL,
)


def write_csv(values: xr.DataArray, path: Path) -> None:
    values = _with_units(values)
    others = [name for name in values.coords if name not in (*values.dims, _UNITS)]
    last = [_UNITS] if _UNITS in values.coords else []
    columns = []
    for dimension in values.dims:
        columns += [dimension, *(n for n in others if values[n].dims[-1:] == (dimension,))]
    values = values.assign_coords(
        {name: _spelt(values[name].variable) for name in values.coords}
    ).assign_coords({d: np.arange(values.sizes[d]) for d in values.dims if d not in values.coords})
    texts = [
        values[name].values.ravel() for name in columns + last if values[name].dtype.kind in "OU"
    ]
    is_ascii = all(str(text).isascii() for text in itertools.chain(columns, *texts))
    # Without the mark, Excel reads other characters in a local code page.
    encoding = "utf-8" if is_ascii and values.dtype.kind not in "OU" else "utf-8-sig"
    with path.open("w", encoding=encoding, newline="") as file:
        for number, piece in enumerate(_pieces(values)):
            piece = piece.copy(data=_spelt(piece.variable).values)
            frame = piece.to_dataframe() if piece.ndim else piece.expand_dims("row").to_dataframe()
            frame = frame.reset_index()[[*columns, values.name, *last]]
            # With CRLF, a label that holds either of the two is quoted.
            frame.to_csv(file, index=False, header=number == 0, lineterminator="\r\n")


def _with_units(values: xr.DataArray) -> xr.DataArray:
    """Its own as the coordinate `units`, if it has any, and no other variable's."""
    units, each = units_of(values), of_labels(values, "units")
    values = values.drop_vars([n for n in values.coords if str(n).endswith(_OF_A_RESULT)])
    if each is not None:
        return values.assign_coords({_UNITS: each.variable})
    is_shown = units not in ("", "1") and _UNITS not in (values.name, *values.coords)
    return values.assign_coords({_UNITS: np.array(units, object)}) if is_shown else values


def _pieces(values: xr.DataArray) -> Iterator[xr.DataArray]:
    """In the order of the rows, and each small enough to hold."""
    if values.size <= _ROWS_AT_ONCE:
        yield values
        return
    dimension, length = next(item for item in values.sizes.items() if item[1] > 1)
    count = max(1, math.floor(length * _ROWS_AT_ONCE / values.size))
    for start in range(0, length, count):
        yield from _pieces(values.isel({dimension: slice(start, start + count)}))


def _spelt(column: xr.Variable) -> xr.Variable:
    """Dates that a spreadsheet takes for dates, and text that it takes for text."""
    cells = column.values
    if cells.dtype.kind == "M":
        known = cells[~np.isnat(cells)]
        unit = next((u for u in ("D", "s") if (known == known.astype(f"M8[{u}]")).all()), "us")
        text = np.char.replace(cells.astype(f"M8[{unit}]").astype(str), "T", " ")
        return xr.Variable(column.dims, np.where(np.isnat(cells), "", text))
    if cells.dtype.kind in "OU":
        texts = [f"'{cell}" if _MISREAD.fullmatch(str(cell)) else cell for cell in cells.flat]
        return xr.Variable(column.dims, np.array(texts, object).reshape(cells.shape))
    return column
