"""The sheets of a workbook, as rows of text."""

import re
import zipfile
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from wardian.solvers.values.errors import bad_input, suggest

SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
"""Of a zip archive (.xlsx, .ods) and of a compound file (.xls)."""
# calamine gives a blank for a formula that no spreadsheet has worked out yet.
_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)


class NumberCell(str):
    """The text of a cell that holds a number, so its point is decimal."""


class DateCell(str):
    """The text of a cell that holds a date, in ISO 8601."""


def read_sheets(key: str, path: Path, sheet: str | None) -> dict[str, list[list[str]]]:
    """The sheet of that name, or else all that are visible and not empty."""
    import python_calamine as calamine

    try:
        with path.open("rb") as stream, calamine.CalamineWorkbook.from_filelike(stream) as book:
            if sheet is not None and sheet not in book.sheet_names:
                remedy = f"has no sheet '{sheet}'; {suggest(sheet, book.sheet_names)}"
                raise bad_input(key, str(path), remedy)
            shown = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
            names = [s.name for s in book.sheets_metadata if (s.typ, s.visible) == shown]
            sheets = {name: _rows(book, name) for name in ([sheet] if sheet else names)}
        _check_calculated(key, path)
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        remedy = f"cannot be read as a workbook ({error}); save it again as .xlsx, or unpack it"
        raise bad_input(key, str(path), remedy) from None
    return {name: rows for name, rows in sheets.items() if rows}


def _rows(book: Any, name: str) -> list[list[str]]:
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows = [list(map(_text, row)) for row in sheet.to_python(False, preserve_errors=True)]
    for (top, left), (bottom, right) in merged:
        if top < len(rows) and left < len(rows[top]):
            # A number holds for every cell that it covers. Words that span columns are a heading.
            cell = rows[top][left]
            stop = min(right + 1, len(rows[top])) if isinstance(cell, NumberCell) else left + 1
            for row in rows[top : bottom + 1]:
                row[left:stop] = [cell] * (stop - left)
    return rows


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, int | float):
        return NumberCell(repr(cell).removesuffix(".0"))
    if isinstance(cell, date):
        return DateCell(cell.isoformat())
    if isinstance(cell, timedelta):
        return f"{cell.total_seconds():f} s"
    return str(getattr(cell, "value", cell)).strip()


def _check_calculated(key: str, path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for part in archive.namelist():
            if part.startswith("xl/worksheets/") and (
                cell := _UNCALCULATED.search(archive.read(part))
            ):
                fault = f"has a formula with no saved value in cell {cell[1].decode()}"
                raise bad_input(key, str(path), f"{fault}; open it in a spreadsheet and save it")
