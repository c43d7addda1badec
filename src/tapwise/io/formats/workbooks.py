"""Spreadsheet workbooks, through Calamine."""

import fnmatch
import io
import re
import zipfile
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from tapwise.io.columns import Contents
from tapwise.io.formats.cells import is_value
from tapwise.io.formats.layout import HEAD, find_layout, trimmed
from tapwise.io.formats.notation import decimal_marks
from tapwise.io.formats.packing import check_unpacked, limit_of
from tapwise.io.formats.tables import read_rows
from tapwise.io.formats.text import read_lines
from tapwise.io.reading import Reading

DAY_ZERO = datetime(1899, 12, 31)  # Calamine gives a time of day that has passed midnight as a date after this.


def read_workbook(path: Path, reading: Reading) -> Contents:
    """The sheet asked for, or the visible one with the most rows of numbers."""
    if zipfile.is_zipfile(path):
        _check_size(path)
    with CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as book:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        if reading.sheet is not None:
            names = [_named(book.sheet_names, str(reading.sheet))]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        sizes = {name: _size(sheet) for name, sheet in sheets.items()}
        chosen = max(names, key=sizes.__getitem__)
        rows = _rows(sheets[chosen])
    if all(len(row) < 2 and isinstance(cell, str) for row in rows for cell in row):  # A CSV file, a line in each cell.
        contents = read_lines(lambda: io.StringIO("".join("".join(row) + "\n" for row in rows)), reading)
    else:
        layout = find_layout([list(map(_text, row)) for row in rows[:HEAD]], "\t")
        width = max(len(layout.names), *map(len, rows[layout.start :]))
        cells = pd.DataFrame([row + [""] * (width - len(row)) for row in rows[layout.start :]], dtype=object)
        cells = cells.mask(cells == "").infer_objects()
        texts = [[cell for cell in column[:HEAD] if isinstance(cell, str)] for _, column in cells.items()]
        marks = decimal_marks(texts, "\t", reading)
        contents = read_rows([cells], layout, marks, lambda row: layout.start + row + 1, reading)
    if others := [name for name in names if name != chosen and sizes[name] > 1]:
        contents.notes.append(f"the sheet {chosen} is read; {reading.option('sheet')} chooses {' or '.join(others)}")
    return contents


def _check_size(path: Path) -> None:
    """Calamine holds every cell up to a sheet's farthest one, filled or not, in 32 bytes."""
    with zipfile.ZipFile(path) as archive:
        check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            cells = re.findall(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', archive.read(name)) or [(b"A", b"1")]
            letters, last = max({each for each, _ in cells}, key=lambda each: (len(each), each)), int(cells[-1][1])
            if 32 * last * sum(26**at * (code - 64) for at, code in enumerate(letters[::-1])) > limit_of(path):
                raise ValueError(f"a sheet reaches column {letters.decode()} and row {last}: delete its stray cells")


def _named(names: list[str], wanted: str) -> str:
    numbered = {str(at + 1): name for at, name in enumerate(names)} | {name.casefold(): name for name in names}
    if wanted.casefold() not in numbered:
        raise ValueError(f"it has no sheet {wanted!r}: its sheets are {', '.join(names)}")
    return numbered[wanted.casefold()]


def _size(sheet: Any) -> float:
    """About how many of its rows hold a value."""
    valued = [any(is_value(_text(cell)) for cell in row[:16]) for row in _rows(sheet, 100)]
    return sheet.height * sum(valued) / (len(valued) or 1)


def _rows(sheet: Any, count: int | None = None) -> list[list[Any]]:
    """From cell A1 on, each without the empty cells at its end, of which a stray cell far away makes thousands."""
    rows = map(trimmed, islice(sheet.iter_rows(preserve_errors=True), count) if sheet.start else ())
    return [[""] * sheet.start[1] * bool(row) + list(map(_plain, row)) for row in rows]


def _plain(cell: Any) -> Any:
    """Numbers and dates stay as they are."""
    if getattr(cell, "year", None) == 1900:
        cell = datetime.fromisoformat(str(cell)) - DAY_ZERO
    if isinstance(cell, timedelta):
        return f"{cell.days} days {timedelta(seconds=cell.seconds, microseconds=cell.microseconds)}"
    return getattr(cell, "value", cell)


def _text(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).split())
