"""Find the table in a text file: its separator, decimal mark, header and first row."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from tapwise.io.source import INDEX, PERIOD, RATE, SECONDS, TIME, split_unit, stated_rate

COMMENT = re.compile(r"[#%](?![A-Z/0]+[!?]|N/A)|\D+[:=]")  # But not a spreadsheet's #DIV/0! or #N/A.
SCALAR = re.compile(r"(\D{1,60}?)[\s:=,;]+(\d[\d.,]*?(?:[eE][-+]?\d+)?)[\s,;]*([^\W\d]*)")
FAILED_VALUE = re.compile(r"n/a|null|none|#[a-z/0]+[!?]|#n/a", re.IGNORECASE)
UNIT_CELL = re.compile(
    r"|-|[\[(].*[\])]|[pnuµμ\ufffdmk]?(s|v|a|w|g|m|n|pa|hz)|(sec|second|volt|amp|ampere|count|sample)s?"
    r"|sequence|min|h|dbm?|deg|rad|°?[ck]|%|a\.u\.|units?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Dialect:
    """A separator, where a space stands for any run of blanks, and a decimal mark."""

    separator: str = ","
    decimal: str = "."

    def split(self, line: str) -> list[str]:
        """A line's cells, without the empty ones at its end."""
        if self.separator == " ":
            line = " ".join(line.split())
        quoted = csv.reader([line], delimiter=self.separator, skipinitialspace=True) if '"' in line else None
        cells = list(map(str.strip, next(quoted) if quoted else line.split(self.separator)))
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def number(self, cell: str) -> float | complex | None:
        """A cell's value, or None for text."""
        if self.decimal == "," and "." in cell:
            return None  # It may group thousands.
        cell = cell.replace(self.decimal, ".").replace("\N{MINUS SIGN}", "-")
        try:
            if re.search(r"\d[ij]\)?$", cell):
                return complex(cell.replace("i", "j").replace(" ", "").replace("+-", "-"))
            return float(cell)
        except ValueError:
            return None


# Where several read a file equally well, the first is taken.
DIALECTS = [Dialect(*marks) for marks in (",.", ";,", ";.", "\t.", "\t,", "|.", " .", " ,", ",,")]


def find_dialect(lines: list[str]) -> Dialect:
    """The dialect that leaves the least text unexplained in these data lines."""

    def unexplained(dialect: Dialect) -> int:
        cells = (cell for line in lines for cell in dialect.split(line))
        return sum(len(cell.replace(" ", "")) for cell in cells if dialect.number(cell) is None)

    # Pairs of whole numbers have no "-0,5" or "1,05": that is one column with decimal commas.
    if all(re.fullmatch(r"\s*-?\d+(,\d+([eE].\d+)?)?\s*", line) for line in lines) and any(
        re.search(r"-0,|,0\d", line) for line in lines
    ):
        return Dialect(";", ",")
    return min(DIALECTS, key=unexplained)


@dataclass(frozen=True)
class Layout:
    """`start` lines, which may state `scalars`, precede the rows, which have `width` cells."""

    dialect: Dialect
    start: int
    width: int
    names: list[str]
    scalars: dict[str, float]


def find_layout(lines: list[str]) -> Layout | None:
    """The layout of a file that begins with these lines, or None if they hold no rows of numbers."""
    filled = [line for line in lines if re.search(r"\d", line)]
    late = filled[len(filled) // 2 :]  # Well below any title.
    sample = late[:: len(late) // 100 + 1]
    dialect = find_dialect(sample)

    def numeric(cells: list[str]) -> frozenset[int]:
        return frozenset(at for at, cell in enumerate(cells) if dialect.number(cell) is not None)

    shapes = Counter(shape for line in sample if (shape := numeric(dialect.split(line))))
    if not shapes:
        return None
    usual = max(shapes, key=lambda shape: (shapes[shape], len(shape)))
    rows = [dialect.split(line) for line in lines]

    def is_data(at: int) -> bool:
        """Even a damaged row counts, so that it is reported and not skipped as a title."""
        cells = rows[at]
        name, _ = split_unit(cells[0])
        if (
            COMMENT.match(cells[0])
            or any(label.fullmatch(name) for label in (TIME, INDEX, RATE, PERIOD))
            or cells == ["", *map(str, range(max(2, len(cells) - 1)))]  # As pandas heads unnamed columns.
        ):
            return False
        if dialect.separator == " " and len(cells) != len(rows[complete]) and 0 not in numeric(cells):
            return False
        return bool(numeric(cells) & usual) or all(map(FAILED_VALUE.fullmatch, cells))

    start = complete = next(at for at, cells in enumerate(rows) if usual <= numeric(cells))
    while start and rows[start - 1] and is_data(start - 1):
        start -= 1
    names = find_names(lines[:start], dialect, max(usual) + 1)
    usual_width, _ = Counter(len(cells) for cells in rows[start:] if cells).most_common()[0]
    width = max(len(names), len(rows[complete]), usual_width)
    names += [""] * (width - len(names))
    names = [name or f"column {at + 1}" for at, name in enumerate(names)]
    return Layout(dialect, start, width, names, find_scalars(lines[:start], dialect))


def find_names(lines: list[str], dialect: Dialect, width: int) -> list[str]:
    """The last line that has a cell for each column, or the one before it if it holds units."""
    rows = []
    for line in (line.lstrip("#% ") for line in lines):
        cells = dialect.split(line)
        if dialect.separator == " " and '"' not in line:
            cells = re.findall(r"\S+(?: [\[(].*?[\])])?", line.strip())  # "Time (s)" is one name.
        fits = len(cells) == width or (len(cells) > width and dialect.separator != " ")
        if fits and not cells[0].endswith((":", "=")) and not stated_rate(find_scalars([line], dialect)):
            rows.append(cells)
    if not rows:
        return []
    last = rows[-1][:width]
    if len(rows) == 1 or not (all(map(UNIT_CELL.fullmatch, last)) or len(set(last)) < width):
        return rows[-1]
    names = rows[-2]
    for at, cell in enumerate(last):
        if (unit := cell.strip("[]()").casefold()) in SECONDS and not split_unit(names[at])[1]:
            names[at] += f" ({unit})"
    return names


def find_scalars(lines: list[str], dialect: Dialect) -> dict[str, float]:
    """Values from lines like 'Sample rate,48000' or '# fs = 48 kHz'."""
    scalars = {}
    for line in lines:
        found = SCALAR.fullmatch(line.replace('"', "").rstrip(",; \t\n"))
        if found and isinstance(value := dialect.number(found[2]), float):
            scalars[f"{found[1]} ({found[3]})" if found[3] else found[1]] = value
    return scalars
