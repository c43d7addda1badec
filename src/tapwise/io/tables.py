"""Text tables, streamed through Arrow's CSV parser."""

import cmath
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from tapwise.io.layout import Dialect, find_layout
from tapwise.io.source import HEAD, PERIOD, RATE, Column, Source, split_unit

CHUNK = 1 << 19  # Characters parsed at a time.
# Like 1.5 among decimal commas, or 1.5 mV: such a column is a signal to report, not text to pass over.
MISSPELT = re.compile(r"[-+]?\d+[.,]\d+([eE][-+]?\d+)? ?[a-zA-Z]{0,3}")


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


class Table(Source):
    def __init__(self, path: Path) -> None:
        with open_text(path) as file:
            lines = list(islice(iter(lambda: file.readline(CHUNK), ""), HEAD))
        if any("\0" in line for line in lines):
            raise ValueError(f"{path} is not UTF-8 text: save it as CSV (UTF-8), WAV, FLAC, MAT, NPY or NPZ")
        if max(map(len, lines), default=0) > csv.field_size_limit():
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
        with open_text(self.path) as file:
            for _ in range(self.layout.start):
                file.readline()
            while text := file.read(CHUNK) + file.readline():
                if gap is None and (values := self._parse_regular(text, positions)) is not None:
                    line += len(values)
                    yield values
                    continue
                rows = []
                for row in text.removesuffix("\n").split("\n"):
                    if cells := self._split(row, line):
                        # After a gap this raises, naming the gap's line.
                        rows.append(self._parse_row([] if gap else cells, gap or line, positions))
                    elif row.strip() or self.layout.width == 1:
                        gap = gap or line
                    line += 1
                yield np.array(rows).reshape(-1, len(positions))

    def _parse_regular(self, text: str, positions: Sequence[int]) -> np.ndarray | None:
        """The values, quickly, if every line is a row with finite numbers in these columns."""
        import pyarrow
        from pyarrow import csv as arrow

        if self.dialect.separator == " ":
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        names = [f"f{at}" for at in positions]
        try:
            table = arrow.read_csv(
                pyarrow.py_buffer(text.encode()),
                arrow.ReadOptions(autogenerate_column_names=True, use_threads=False),
                arrow.ParseOptions(delimiter=self.dialect.separator, ignore_empty_lines=False),
                arrow.ConvertOptions(
                    column_types=dict.fromkeys(names, pyarrow.float64()),
                    include_columns=names,
                    decimal_point=self.dialect.decimal,
                    null_values=[],
                ),
            )
        except (pyarrow.ArrowInvalid, pyarrow.ArrowKeyError):
            return None
        # Arrow has held every row to the width of the first.
        if not self._fits(self.dialect.split(text[: text.find("\n")])):
            return None
        values = np.column_stack([np.from_dlpack(column.combine_chunks()) for column in table.columns])
        # A stray quote in a column of text makes one row of many lines.
        swallowed = '"' in text and len(values) < text.count("\n")
        return values if np.isfinite(values).all() and not swallowed else None

    def _fits(self, cells: list[str]) -> bool:
        """Between blanks an empty cell leaves no trace, and would move the later ones to the left."""
        least = max(self.columns) + 1 if self.dialect.separator == " " else 0
        return least <= len(cells) <= self.layout.width

    def _split(self, row: str, line: int) -> list[str]:
        try:
            cells = self.dialect.split(row)
        except csv.Error as error:
            raise ValueError(f"{self.path}, line {line}: {error}") from error
        if cells and not self._fits(cells):
            raise ValueError(
                f"{self.path}, line {line}: expected {self.layout.width} cells, found {len(cells)}"
            )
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
    import pyarrow
    from pyarrow import csv as arrow

    marks = str.maketrans(",.", dialect.separator + dialect.decimal)
    with path.open("w", encoding="utf-8", newline="") as file:
        header = [re.sub(r"^(?=[=+\-@])", "'", name) for name in names]  # Never a spreadsheet formula.
        csv.writer(file, delimiter=dialect.separator, lineterminator="\n").writerow(header)
        for block in blocks:
            text = io.BytesIO()
            arrow.write_csv(
                pyarrow.table(list(block.T), names), text, arrow.WriteOptions(include_header=False)
            )
            file.write(text.getvalue().decode().translate(marks))
