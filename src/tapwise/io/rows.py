"""Lines of text as rows of cells, and the separator that makes them so."""

import csv
import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import TypeVar

from tapwise.io.cells import FAILED, is_number
from tapwise.io.dates import is_time

SEPARATORS = ",;\t| "  # A space stands for any run of blanks. Where several read a file alike, the first is taken.
ONE_NUMBER = re.compile(r"-?\d+(,\d+([eE].\d+)?)?")
THOUSANDS = re.compile(r"-?\d{1,3}(,\d{3})?")
TENTHS = re.compile(r"-?\d+(,\d)?")

Row = list[str]
Item = TypeVar("Item")


def split(line: str, separator: str) -> Row:
    """A line's cells, without the empty ones at its end."""
    if separator == " ":
        line = " ".join(line.split())
    quoted = csv.reader([line], delimiter=separator, skipinitialspace=True) if '"' in line else None
    cells = list(map(str.strip, next(quoted) if quoted else line.split(separator)))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_value(cell: str) -> bool:
    return is_number(cell) or is_time(cell)


def is_word(cell: str) -> bool:
    """Text, as opposed to a value, a blank or the mark of a value that failed."""
    return bool(cell) and not (is_value(cell) or FAILED.fullmatch(cell))


def late_part(items: Sequence[Item], count: int) -> Sequence[Item]:
    """About so many from the second half, which is well below any title."""
    return items[len(items) // 2 :: len(items) // (2 * count) + 1]


def find_separator(lines: list[str]) -> str:
    """The separator that leaves the least text unexplained in the later lines, and then one that parts them."""
    late = [line[:1000].strip(" ") for line in late_part([line for line in lines if re.search(r"\d", line)], 40)]

    def faults(separator: str) -> tuple[int, bool]:
        rows = [split(line, separator) for line in late]
        unexplained = sum(len(cell.replace(" ", "")) for row in rows for cell in row if not is_value(cell))
        return unexplained, all(len(row) < 2 for row in rows)

    if late and all(ONE_NUMBER.fullmatch(line.rstrip()) for line in late):
        # One column with commas in its numbers looks like two of whole numbers, but those have no -0,5 or 1,05.
        numbers = list(filter(ONE_NUMBER.fullmatch, map(str.strip, lines)))
        has_one_name = is_word(lines[0].strip()) and "," not in lines[0] and lines[1].strip() == numbers[0]
        groups, has_tenths = (all(map(pattern.fullmatch, numbers)) for pattern in (THOUSANDS, TENTHS))
        is_odd = any(re.search(r"-0,|,0\d|,\d{3,}[eE]", number) for number in numbers)
        if late[0].endswith("\t"):
            return "\t"
        if is_odd or (has_one_name and (groups or has_tenths)):
            return "\t" if groups else ";"
    return min(SEPARATORS, key=faults)


def turned(rows: list[Row]) -> str | None:
    """If these are all of a table with a signal in each row, its text with one in each column, between semicolons."""
    signals = [row for row in rows if len(row) > max(4 * len(rows), 32)]
    samples = zip_longest(*signals, fillvalue="")
    return "".join(";".join(cell.replace(";", " ") for cell in cells) + "\n" for cells in samples) or None
