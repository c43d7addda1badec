"""Spreadsheet workbooks, through Calamine. A sheet is read as the text table that it would be saved as."""

import csv
import io
import zipfile
from collections.abc import Iterable
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from tapwise.io.cells import EITHER
from tapwise.io.columns import HEAD
from tapwise.io.packing import Refusal, check_archive, parsing
from tapwise.io.rows import is_value
from tapwise.io.source import Reading
from tapwise.io.tables import Table


def open_workbook(path: Path, reading: Reading) -> Table:
    """The sheet asked for, or the visible one with the most rows of numbers."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with parsing(path, "a workbook"):
        if zipfile.is_zipfile(path):
            check_archive(path)
        with CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            if reading.sheet is not None:
                names = [_named(path, book.sheet_names, str(reading.sheet))]
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
            sizes = {name: _size(sheet) for name, sheet in sheets.items()}
            chosen = max(names, key=sizes.__getitem__)
            rows = sheets[chosen].to_python(skip_empty_area=False, preserve_errors=True)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", delimiter="\t").writerows(map(_cells, rows))
    is_pasted = all(len(row) == 1 for row in rows)  # Whole lines of a CSV file, each in one cell.
    table = Table(path, lambda: io.StringIO(text.getvalue()), reading, None if is_pasted else "\t")
    if others := [name for name in names if name != chosen and sizes[name] > 1]:
        table.note(f"the sheet {chosen} is read; --sheet chooses {' or '.join(others)}")
    return table


def _named(path: Path, names: list[str], wanted: str) -> str:
    numbered = {str(at + 1): name for at, name in enumerate(names)} | {name.casefold(): name for name in names}
    if wanted.casefold() not in numbered:
        raise Refusal(f"{path} has no sheet {wanted!r}: its sheets are {', '.join(names)}")
    return numbered[wanted.casefold()]


def _size(sheet: Any) -> float:
    """About how many of its rows hold a value."""
    head = sheet.to_python(nrows=HEAD)
    valued = [any(map(is_value, _cells(islice(row, 64)))) for row in head[:: len(head) // 64 + 1]]
    return sheet.height * sum(valued) / (len(valued) or 1)


def _cells(row: Iterable[Any]) -> list[str]:
    return list(map(_text, row))


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if EITHER.fullmatch(text) else text  # Unlike 1.095, 1.0950 cannot be thousands.
    if isinstance(cell, timedelta):
        return f"{cell.days} days {timedelta(seconds=cell.seconds, microseconds=cell.microseconds)}"
    return " ".join(str(getattr(cell, "value", cell)).splitlines())
