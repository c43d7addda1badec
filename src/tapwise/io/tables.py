"""Text tables, streamed through Arrow's CSV parser."""

import cmath
import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.io.cells import find_notations, is_number
from tapwise.io.columns import HEAD, Column
from tapwise.io.dates import find_calendars
from tapwise.io.headings import find_settings
from tapwise.io.layout import FOOTER, find_layout
from tapwise.io.names import is_setting
from tapwise.io.rows import Row, find_separator, is_word, split, turned
from tapwise.io.source import Reading, Source
from tapwise.io.text import Opener, pieces

SMALL = 1 << 14  # Characters worth reading row by row.
BESIDE = 64  # The most rows of settings beside the samples.


@dataclass(frozen=True)
class Dialect:
    """A separator, where a space stands for any run of blanks, and a decimal mark."""

    separator: str = ","
    decimal: str = "."


class Table(Source):
    def __init__(self, path: Path, opener: Opener, reading: Reading, separator: str | None = None) -> None:
        self.path, self.notes = path, []
        lines, rows = self._open(opener, separator)
        if text := turned(rows):
            lines, rows = self._open(lambda: io.StringIO(text), ";")
            self.note("each row is taken as a signal")
        layout = find_layout(lines, rows, self.separator)
        if layout is None:
            raise ValueError(f"{path} holds no rows of numbers; if it is binary, --raw gives the type of its samples")
        self.layout = layout

        samples = [row for row in rows[layout.start : layout.end(rows) if len(rows) < HEAD else None] if row]
        if len(samples) < 2:
            raise ValueError(f"{path} has a single row of numbers: a table needs one sample in each row")
        cells = [[row[at] if at < len(row) else "" for row in samples] for at in range(len(layout.names))]
        try:
            self.notations, decimal = find_notations(cells, self.separator, reading.decimal)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        self.dialect = Dialect(self.separator, decimal)
        columns, scalars = self._find_columns(cells)
        super().__init__(path, columns, find_settings(layout.headings, decimal) | scalars, reading, self.notes)
        self._refuse_stacked(cells)

        blank = [name for name, column in zip(layout.names, cells, strict=True) if not any(column)]
        if lost := [name for name in blank if name not in self.scalars and not re.search(r"^column \d|=", name)]:
            self.remarks.append(f"{path}: left out as empty in the first rows: {', '.join(lost[:20])}")
        if sum(map(bool, rows[: layout.start])) > 1:
            self.remarks.append(f"{path}: the samples begin on line {layout.start + 1}")

    def _open(self, opener: Opener, separator: str | None) -> tuple[list[str], list[Row]]:
        """The first lines, and their cells."""
        lines: list[str] = []
        for text in islice(pieces(self.path, opener), 16):
            lines += text.split("\n", HEAD - len(lines))[:-1]
            if len(lines) == HEAD:
                break
        self.opener, self.separator = opener, separator or find_separator(lines)
        return lines, [self._split(line, at + 1) for at, line in enumerate(lines)]

    def _find_columns(self, cells: list[list[str]]) -> tuple[dict[int, Column], dict[str, float]]:
        """The columns of numbers and of dates, and the settings that stand among them."""
        columns = {}
        scalars: dict[str, float] = {}
        for at, (name, column) in enumerate(zip(self.layout.names, cells, strict=True)):
            filled = [cell for cell in column if cell]
            values: Any = [self.notations[at].number(cell) for cell in column]
            labels = [label for label, cell in zip(cells[at - 1], column, strict=True) if cell]
            if at and at not in self.layout.usual and filled and not any(column[BESIDE:]) and all(map(is_word, labels)):
                scalars |= find_settings(list(zip(*cells[at - 1 : at + 1], strict=True))[:BESIDE], self.dialect.decimal)
            elif isinstance(values[0], float) and (len(filled) == 1 or (is_setting(name) and len(set(values)) == 1)):
                scalars[name] = values[0]
            elif calendars := find_calendars(filled, name):
                columns[at] = Column.of(name, map(calendars[0].seconds, column), calendars=calendars)
            elif any(value is not None for value in values) or any(map(is_number, filled[:64])):
                columns[at] = Column.of(name, values, is_switch=self.notations[at].is_switch)
        return columns, scalars

    def _refuse_stacked(self, cells: list[list[str]]) -> None:
        """Rows of time, tag and value, where the tags take turns, would be read as one signal at a higher rate."""
        if not self.timed:
            return
        times = list(zip(*(cells[at] for at in self.timed if not self.columns[at].is_index), strict=True))
        if not times or 4 * sum(one == other for one, other in pairwise(times)) < len(times):
            return
        for name, tags in zip(self.layout.names, cells, strict=True):
            is_unique = len(set(zip(times, tags, strict=True))) == len(times)
            if is_unique and 2 * len(set(tags)) < len(tags) and all(map(is_word, set(tags))):
                raise ValueError(
                    f"{self.path} has a row for each {name} at each time ({', '.join(sorted(set(tags))[:4])}): "
                    "pivot it, so that each signal has a column"
                )

    def _body(self) -> Iterator[str]:
        """The text from the first row of samples to the last."""
        skip, held = self.layout.start, ""
        for text in pieces(self.path, self.opener):
            if skip:
                *lines, text = text.split("\n", skip)
                skip -= len(lines)
            text, cut = held + text, -1
            for _ in range(FOOTER):
                cut = max(text.rfind("\n", 0, cut), 0)
            text, held = text[: cut + bool(cut)], text[cut + bool(cut) :]
            yield text
        lines = held.split("\n")[:-1]
        end = self.layout.end([split(line[:10000], self.separator) for line in lines])
        if footer := [line for line in lines[end:] if line.strip(self.separator + ' "')]:
            self.note(f"the rows from {footer[0][:40]!r} on are not samples, and are left out")
        yield "".join(line + "\n" for line in lines[:end])

    def chunks(self, positions: Sequence[int]) -> Iterator[np.ndarray]:
        line = self.layout.start + 1
        gap = None  # The first of a run of empty rows, which only the end of the file may have.
        for text, values in (part for piece in self._body() if piece for part in self._sift(piece, positions)):
            if values is not None and gap is None:
                line += len(values)
                yield values
                continue
            rows = []
            for row in text.split("\n")[:-1]:
                cells = self._split(row, line)
                if self._is_no_sample(cells):
                    if cells:
                        self.note("rows without values among the samples are left out")
                elif cells:  # After a gap this raises, naming the gap's line.
                    rows.append(self._parse_row([] if gap else cells, gap or line, positions))
                elif row.strip() or len(self.layout.names) == 1:
                    gap = gap or line
                line += 1
            yield np.array(rows).reshape(-1, len(positions))

    @property
    def _witnesses(self) -> list[int]:
        """The columns of signals, if there are times and several of them. A row where all are empty was lost."""
        signals = sorted(self.layout.usual - set(self.timed))
        return signals if self.timed and signals[1:] else []

    def _is_no_sample(self, cells: Row) -> bool:
        """Such a row can be left out only where times show whether a sample went with it."""
        is_lost = self._witnesses and not any(cells[at] for at in self._witnesses if at < len(cells))
        return bool(is_lost or (self.timed and self.layout.is_remark(cells)))

    def _sift(self, text: str, positions: Sequence[int]) -> Iterator[tuple[str, np.ndarray | None]]:
        """Parts of the text with their values, or None. Halving keeps one odd line from slowing the rest."""
        values = self._parse_regular(text, positions)
        if values is None and len(text) > SMALL and (middle := text.rfind("\n", 0, len(text) // 2) + 1):
            yield from self._sift(text[:middle], positions)
            yield from self._sift(text[middle:], positions)
        else:
            yield text, values

    def _parse_regular(self, text: str, positions: Sequence[int]) -> np.ndarray | None:
        """The values, quickly, if every line is a row with plain finite numbers, or dates, in these columns."""
        import pyarrow
        from pyarrow import csv as arrow

        dated = [at for at in positions if at in self.calendars]
        plain = sorted({*positions, *self.timed[:1]} - self.calendars.keys())
        filled = [*dated, *plain, *self._witnesses[:1]]  # Whatever is chosen, the same rows must be left out.
        if any(self.notations[at].decimal != self.dialect.decimal for at in plain):
            return None
        if self.separator == " ":
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        try:
            width = len(next(csv.reader([text[: text.find("\n")]], delimiter=self.separator)))
            beyond = range(len(self.layout.names), width)
            types = dict.fromkeys(filled, "string") | dict.fromkeys(plain, "double") | dict.fromkeys(beyond, "null")
            table = arrow.read_csv(
                pyarrow.py_buffer(text.encode()),
                arrow.ReadOptions(column_names=list(map(str, range(width)))),
                arrow.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                arrow.ConvertOptions(
                    column_types={str(at): kind for at, kind in types.items()},
                    include_columns=list(map(str, types)),
                    decimal_point=self.dialect.decimal,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except (pyarrow.ArrowException, csv.Error):
            return None
        too_short = self.separator == " " and width <= max(self.columns)
        swallowed = '"' in text and len(table) < text.count("\n")  # By a stray quote.
        if too_short or swallowed or any(table[str(at)].null_count for at in filled):
            return None
        values = np.empty((len(table), len(positions)), order="F")
        for column, at in zip(values.T, positions, strict=True):
            if at in dated:
                column[:] = np.array(
                    [self.calendars[at].seconds(cell.strip()) for cell in table[str(at)].to_pylist()], float
                )
            else:
                np.concatenate([np.from_dlpack(part) for part in table[str(at)].chunks], out=column)
        return values if np.isfinite(values).all() else None

    def _split(self, row: str, line: int) -> Row:
        try:
            return split(row, self.separator)
        except csv.Error as error:
            raise ValueError(f"{self.path}, line {line}: {error}") from error

    def _parse_row(self, cells: Row, line: int, positions: Sequence[int]) -> list[float | complex]:
        # Between blanks an empty cell leaves no trace, and would move the later ones to the left.
        least, most = max(self.columns) + 1 if self.separator == " " else 0, len(self.layout.names)
        if cells and not least <= len(cells) <= most:
            raise ValueError(f"{self.path}, line {line}: expected {most} cells, found {len(cells)}")
        values = []
        for at in positions:
            cell = cells[at] if at < len(cells) else ""
            value = self.calendars[at].seconds(cell) if at in self.calendars else self.notations[at].number(cell)
            if value is None or not cmath.isfinite(value):
                name = self.columns[at].name
                place = name if name == f"column {at + 1}" else f"column {at + 1} ({name})"
                kind = "a time like the others" if at in self.calendars else "a finite number"
                fault = f"{cell[:40]!r} is not {kind}" if cell else "the cell is empty"
                raise ValueError(f"{self.path}, line {line}, {place}: {fault}")
            values.append(value)
        return values
