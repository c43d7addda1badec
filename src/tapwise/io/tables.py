"""Text tables, streamed through Polars' CSV parser."""

import cmath
import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from tapwise.io.layout import Dialect, find_layout
from tapwise.io.source import HEAD, PERIOD, RATE, Column, Source, split_unit

CHUNK = 1 << 23  # Bytes parsed at a time.
SMALL = 1 << 14  # Bytes worth reading row by row.
LONGEST_LINE = 1 << 17
# Like 1.5 among decimal commas, or 1.5 mV: such a column is a signal to report, not text to pass over.
MISSPELT = re.compile(r"[-+]?\d+[.,]\d+([eE][-+]?\d+)? ?[a-zA-Z]{0,3}")


def pieces(path: Path, skip: int) -> Iterator[bytes]:
    """Whole lines after the first `skip`, about CHUNK bytes at a time, with plain line feeds.

    They stay bytes, since decoding and joining them would add a third to the time of reading.
    """
    with path.open("rb") as file:

        def line_end(start: int) -> int:
            file.seek(start)
            window = file.read(LONGEST_LINE + 2)
            found = re.search(rb"\r\n?|\n", window)
            return start + (found.end() if found else len(window))

        start = 3 if file.read(3) == codecs.BOM_UTF8 else 0
        for _ in range(skip):
            start = line_end(start)
        while True:
            end = line_end(start + CHUNK)
            file.seek(start)
            if not (text := file.read(end - start)):
                return
            yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
            start = end


class Table(Source):
    def __init__(self, path: Path) -> None:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = list(islice(iter(lambda: file.readline(LONGEST_LINE + 1), ""), HEAD))
        if any("\0" in line for line in lines):
            raise ValueError(f"{path} is not UTF-8 text: save it as CSV (UTF-8), WAV, FLAC, MAT, NPY or NPZ")
        if max(map(len, lines), default=0) > LONGEST_LINE:
            raise ValueError(f"{path} has a very long line: a table needs one sample in each row")
        layout = find_layout(lines)
        if layout is None:
            raise ValueError(f"{path} holds no rows of numbers")
        self.layout, self.dialect = layout, layout.dialect

        rows = [cells for line in lines[layout.start :] if (cells := self.dialect.split(line))]
        if len(rows) == 1:
            raise ValueError(f"{path} has a single row of numbers: a table needs one sample in each row")
        columns, scalars = {}, dict(layout.scalars)
        for at, name in enumerate(layout.names):
            values = [self.dialect.number(cells[at]) if at < len(cells) else None for cells in rows]
            is_setting = any(label.fullmatch(split_unit(name)[0]) for label in (RATE, PERIOD))
            rest = {cells[at] for cells in rows[1:] if at < len(cells)} - {""}
            if isinstance(values[0], float) and (not rest or (is_setting and len(set(values)) == 1)):
                scalars[name] = values[0]
            elif any(value is not None for value in values) or any(map(MISSPELT.fullmatch, rest)):
                columns[at] = Column(name, np.array([np.nan if value is None else value for value in values]))
        super().__init__(path, columns, scalars)
        if sum(bool(line.strip()) for line in lines[: layout.start]) > 1:
            self.notes.append(f"{path}: the samples begin on line {layout.start + 1}")

    def chunks(self, positions: Sequence[int]) -> Iterator[np.ndarray]:
        line = self.layout.start + 1
        gap = None  # The first of a run of empty rows, which only the end of the file may have.
        parts = (part for text in pieces(self.path, self.layout.start) for part in self._sift(text, positions))
        for text, values in parts:
            if values is not None and gap is None:
                line += len(values)
                yield values
                continue
            rows = []
            for row in text.decode(errors="replace").removesuffix("\n").split("\n"):
                if cells := self._split(row, line):
                    # After a gap this raises, naming the gap's line.
                    rows.append(self._parse_row([] if gap else cells, gap or line, positions))
                elif row.strip() or self.layout.width == 1:
                    gap = gap or line
                line += 1
            yield np.array(rows).reshape(-1, len(positions))

    def _sift(self, text: bytes, positions: Sequence[int]) -> Iterator[tuple[bytes, np.ndarray | None]]:
        """Parts of the text with their values, or None. Halving keeps one odd line from slowing the rest."""
        values = self._parse_regular(text, positions)
        if values is None and len(text) > SMALL and (middle := text.rfind(b"\n", 0, len(text) // 2) + 1):
            yield from self._sift(text[:middle], positions)
            yield from self._sift(text[middle:], positions)
        else:
            yield text, values

    def _parse_regular(self, text: bytes, positions: Sequence[int]) -> np.ndarray | None:
        """The values, quickly, if every line is a row with finite numbers in these columns."""
        import polars

        separator, decimal_comma = self.dialect.separator, self.dialect.decimal == ","
        if decimal_comma and b"." in text:
            return None
        if separator == " ":
            text = b"\n".join(b" ".join(line.split()) for line in text.split(b"\n"))
        try:
            first_line = text[: text.find(b"\n")].decode(errors="replace")
            width = len(next(csv.reader([first_line], delimiter=separator)))
            schema = {str(at): polars.Float64 if at in positions else polars.String for at in range(width)}
            table = polars.read_csv(
                text, has_header=False, separator=separator, schema=schema, decimal_comma=decimal_comma
            )
            values = table[:, list(positions)].to_numpy()  # Empty cells become NaN.
        except (polars.exceptions.PolarsError, csv.Error, IndexError):
            return None
        empties = table.null_count().row(0)
        too_long = any(count < len(values) for count in empties[self.layout.width :])
        too_short = separator == " " and (width <= max(self.columns) or empties[max(self.columns)] > 0)
        swallowed = b'"' in text and len(values) < text.count(b"\n")  # By a stray quote.
        return None if too_long or too_short or swallowed or not np.isfinite(values).all() else values

    def _split(self, row: str, line: int) -> list[str]:
        try:
            cells = self.dialect.split(row)
        except csv.Error as error:
            raise ValueError(f"{self.path}, line {line}: {error}") from error
        # Between blanks an empty cell leaves no trace, and would move the later ones to the left.
        least = max(self.columns) + 1 if self.dialect.separator == " " else 0
        if cells and not least <= len(cells) <= self.layout.width:
            raise ValueError(f"{self.path}, line {line}: expected {self.layout.width} cells, found {len(cells)}")
        return cells

    def _parse_row(self, cells: list[str], line: int, positions: Sequence[int]) -> list[float | complex]:
        values = []
        for at in positions:
            cell = cells[at] if at < len(cells) else ""
            value = self.dialect.number(cell)
            if value is None or not cmath.isfinite(value):
                name = self.columns[at].name
                place = name if name == f"column {at + 1}" else f"column {at + 1} ({name})"
                fault = f"{cell[:40]!r} is not a finite number" if cell else "the cell is empty"
                raise ValueError(f"{self.path}, line {line}, {place}: {fault}")
            values.append(value)
        return values


def write_table(path: Path, names: Sequence[str], blocks: Iterable[np.ndarray], dialect: Dialect) -> None:
    """Write real (samples, columns) blocks with the shortest digits that read back exactly."""
    import polars

    marks = str.maketrans(",.", dialect.separator + dialect.decimal)
    with path.open("w", encoding="utf-8", newline="") as file:
        header = [re.sub(r"^(?=[=+\-@])", "'", name) for name in names]  # Never a spreadsheet formula.
        csv.writer(file, delimiter=dialect.separator, lineterminator="\n").writerow(header)
        for block in blocks:
            file.write(polars.from_numpy(block, orient="row").write_csv(include_header=False).translate(marks))
