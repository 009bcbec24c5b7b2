"""Tables whose rows are at times: series and observations."""

import re
from collections.abc import Container, Sequence
from datetime import UTC, timedelta, timezone
from pathlib import Path

from wardian.pipeline.inputs.dates import Reading, read_times
from wardian.pipeline.inputs.text.tables import read_table
from wardian.pipeline.inputs.text.workbooks import DateCell
from wardian.solvers.compiler.arrays import Array
from wardian.solvers.contract.reader import Column, stated_units
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.tables import Tabular

_SERIAL_1927 = 10_000
_THREE_DECIMALS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_OFFSET = re.compile(r"\b(?:UTC|GMT) ?([-+])(\d\d?)(?::?(\d\d))?\b")
_ZONE = re.compile(r"\b(?!GMT)([A-Z]{2,3}T|MES?Z|[A-Z][a-z]+/[A-Z][a-z_]{3,})\b")


def read_record(
    reading: Reading,
    options: Tabular,
    time: str | None,
    tick: Column,
    values: Sequence[str],
    given: list[list[str]] | None = None,
    only: Container[int] | None = None,
) -> dict[str, Array]:
    """`values`, which may have gaps, beside the column `time` as text, or else beside `tick`."""
    first = tick
    if time:
        first = Column(
            time, "text" if reading.date_format else "expression", False, keeps_units=True
        )
    columns = [first, *(Column(name, required=False, keeps_units=True) for name in values)]
    # An earlier release let any column settle a mark, and its fits read their tables again.
    path, trusts_marks = Path(reading.file), reading.as_released
    return read_table(reading.key, path, columns, options, True, trusts_marks, given, only)


def times_of(reading: Reading, table: dict[str, Array], time: str) -> Array:
    """The column `time` of a record, in the units that it states."""
    key, file, date_format = reading.key, reading.file, reading.date_format
    cells, lines, units = table[time].tolist(), table["line"], stated_units(table, time)
    typed = [i for i, cell in enumerate(cells) if not isinstance(cell, DateCell)]
    if not typed:
        date_format = None
    elif len(typed) < len(cells):
        # A spreadsheet that takes days for months leaves as text the dates where it cannot.
        for index in typed:
            if cells[index] and not re.match(r"\d{4}-", cells[index]):
                fault = f"line {lines[index]} has the text '{cells[index]}' among cells of dates"
                remedy = "check that no day and month were swapped, and make all of them dates"
                raise bad_input(key, file, f"{fault}; {remedy}")
    if not date_format:
        # The table has shown these commas to be decimal.
        cells = [f"{cell}0" if _THREE_DECIMALS.fullmatch(cell) else cell for cell in cells]
    zone = reading.zone
    if offset := _OFFSET.search(units):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        zone = timezone(-ahead if offset[1] == "-" else ahead)
    elif re.search(r"\b(UTC|GMT)\b", units):
        zone = UTC
    elif _ZONE.search(units) and zone in (None, UTC):
        remedy = "write its offset, such as UTC+1, or give `time_zone`"
        raise bad_input(key, file, f"has times in '{units}'; {remedy}")
    times = read_times(reading._replace(date_format=date_format, zone=zone), cells, lines)
    is_plain = times.dtype.kind == "f" and not (units or reading.as_released)
    if is_plain and times.size and re.match("(?i)dat[eu]", time) and times.min() > _SERIAL_1927:
        fault = f"column '{time}' holds {times[0]:g}, which may be a spreadsheet's date"
        remedy = "format it as one, or put a unit such as days since 1899-12-30 below the header"
        raise bad_input(key, file, f"{fault}; {remedy}")
    if units and times.dtype.kind == "f":
        # xarray is slow to import.
        from wardian.pipeline.inputs.netcdf.times import counted_times

        return counted_times(reading, time, times, {"units": units})
    return times
