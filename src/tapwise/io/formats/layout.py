"""What a table's first rows show: its separator, where its samples begin, and their names, units and settings."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from tapwise.io.formats.cells import MISSING, is_value, is_word
from tapwise.io.formats.dates import is_time
from tapwise.io.formats.notation import shown_decimal, undressed
from tapwise.io.names import INDEX, MAYBE_TIME, TIME, is_setting, seconds_in, split_unit

HEAD = 2000  # Rows in which the samples must begin.
BESIDE = 64  # The most rows of settings beside the samples.
SEPARATORS = "\t;|, "  # A space stands for any run of blanks.
COMMENT = re.compile(r"[#%](?![A-Z/0]+[!?]|N/A|#+$)|\D+[:=]")  # But not a spreadsheet's #DIV/0! or #N/A.
SETTING = re.compile(r"([^\W\d][^\t:=,;]{0,60}?)[\s:=]+(\d[\d.,]*(?:[eE][-+]?\d+)?)(?![\d:])[ \t]?([^\W\d][\w/]*)?")
UNIT_CELL = re.compile(
    r"(?i)|-|[\[(].*[\])]|[pnuµμmck]?(s|v|a|w|g|m|n|l|pa|hz|nm|bar|ohm)|(sec|second|volt|amp|ampere|count|sample|unit)s?"
    r"|sequence|min|h|db[mv]?|deg ?[cf]?|rad|rpm|psi|ppm|[ck]|a\.u\.|.*[°%].*|\w{1,4}/\w{1,4}.?"
)

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """`start` rows precede the samples, which have a cell for each name and mostly a value in the `usual` ones."""

    start: int
    names: Row
    units: Row
    usual: list[int]
    beside: set[int]  # Columns that begin with settings, each named by the cell to its left.
    settings: dict[str, float]
    headings: set[str]  # The words that begin the rows above, and may come again between runs.
    tags: set[str]  # The cells that begin many rows of samples.


def split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    lines = (" ".join(line.split()) for line in lines) if separator == " " else lines
    return (list(map(str.strip, row)) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True))


def trimmed(row: list[Any]) -> list[Any]:
    """Without the empty cells at its end."""
    row = list(row)
    while row and isinstance(row[-1], str) and not row[-1].strip():
        row.pop()
    return row


def late_part(items: Sequence[Any]) -> Sequence[Any]:
    """A few dozen from the second half, which is well below any title."""
    return items[len(items) // 2 :: len(items) // 50 + 1]


def find_separator(lines: list[str]) -> str:
    """One that no cell holds by chance, if it parts values. Otherwise that which leaves least text unexplained."""
    late = [line[:1000].strip(" \n") for line in late_part(lines) if re.search(r"\d", line)] or [""]
    # One column with commas in its numbers looks like two of whole numbers, but has one name, or a -0,5 or 1,05.
    if all(re.fullmatch(r"-?\d+(,\d+([eE].\d+)?)?\s*", line) for line in late):
        has_one_name = is_word(lines[0].strip()) and "," not in lines[0] and is_value(lines[1].strip())
        if has_one_name or any(re.match(r"-0,|-?\d+,(0\d|\d+[eE])", line) for line in lines):
            return "\t" if all(re.fullmatch(r"-?\d{1,3}(,\d{3})?\s*", line) for line in late) else ";"

    def faults(separator: str) -> tuple[bool, int, bool, bool]:
        rows = [trimmed(next(split([line], separator), [])) for line in late]
        is_plain = separator in "\t;|" and median(sum(map(is_value, row)) for row in rows) > 1
        unexplained = sum(len(cell.replace(" ", "")) for row in rows for cell in row if not is_value(cell))
        return not is_plain, unexplained, all(len(row) < 2 for row in rows), separator != ","

    return min((each for each in SEPARATORS if each == "," or any(each in line for line in late)), key=faults)


def find_layout(rows: list[Row], separator: str) -> Layout:
    def valued(row: Row) -> frozenset[int]:
        return frozenset(at for at, cell in enumerate(row) if is_value(cell))

    late = late_part(list(filter(None, rows)))
    if not (shapes := Counter(filter(None, map(valued, late)))):
        raise ValueError(f"it has no rows of numbers in its first {HEAD:,} lines (bare samples need the option raw)")
    usual = max(shapes, key=lambda shape: (shapes[shape], len(shape)))
    late = [row for row in late if valued(row)]
    margin = min(next(at for at, cell in enumerate(row) if cell) for row in late)
    length = Counter(map(len, late)).most_common()[0][0]

    def is_heading(row: Row) -> bool:
        """A damaged row is none, so that it is reported and not skipped as a title."""
        if not (
            row and (valued(row) & usual or all(MISSING.fullmatch(cell) and cell != "-" for cell in row))
        ) or _numbers_columns(row, late):
            return True
        if sum(is_word(row[at]) for at in usual if at < len(row)) > len(valued(row) & usual) + (len(usual) < 3):
            return True
        label = row[min(margin, len(row) - 1)]
        if not is_word(label) or (margin not in usual and usual <= valued(row)):
            return bool(margin and COMMENT.match(row[0]) and not usual <= valued(row))
        is_name = any(pattern.fullmatch(split_unit(label)[0]) for pattern in (TIME, MAYBE_TIME, INDEX))
        return bool(COMMENT.match(label) or is_setting(label) or is_name or (separator == " " and len(row) != length))

    # Settings may stand to the left of the first samples, or above them in the samples' own columns.
    complete = (at for at, row in enumerate(rows) if usual <= valued(row) and not any(row[:margin]))
    start = next(at for at in complete if not _numbers_columns(rows[at], late) or len(rows) < 16)
    while start and not is_heading(rows[start - 1]):
        start -= 1
    above = [_heading(row, separator) for row in rows[:start] if row]
    names, units = _take_names(above, rows[start], length if separator == " " else max(usual) + 1, separator)
    width = max(len(names), len(rows[start]), length)
    names = [name or f"column {at + 1}" for at, name in enumerate(names + [""] * (width - len(names)))]
    beside = {at: found for at in range(1, width) if at not in usual and (found := _settings_at(at, rows[start:]))}
    decimal = shown_decimal([cell for row in late for cell in row[:8]]) or "."
    settings = _settings(above + [row for found in beside.values() for row in found], decimal)
    firsts = [next(filter(None, row), "") for row in rows]
    headings, tags = (
        set(firsts[:start]),
        {cell for cell, count in Counter(firsts[start:]).items() if count > len(rows) / 50 + 1},
    )
    headings = set(filter(is_word, headings - tags))
    return Layout(start, names, units + [""] * width, sorted(usual), set(beside), settings, headings, tags)


def _numbers_columns(row: Row, samples: Sequence[Row]) -> bool:
    """Whether it is like 0,1,2 or "Time",1,2 above columns that hold no whole numbers."""
    first = int(not row[0].isdecimal())
    is_counting = len(row) > 1 and row[first:] in ([str(at + one) for at in range(len(row) - first)] for one in (0, 1))
    return is_counting and not any(cell.lstrip("-").isdecimal() for each in samples for cell in each[first:])


def _heading(row: Row, separator: str) -> Row:
    """Without a comment's mark. Between blanks, which may part names whatever parts the values, "Time (s)" is one."""
    row = [row[0].lstrip("#% "), *row[1:]]
    if (separator == " " and not any(" " in cell for cell in row)) or (len(row) == 1 and "  " in row[0]):
        return re.findall(r"\S+(?: [\[(].*?[\])])?", " ".join(row)) or [""]
    return row


def _take_names(headings: list[Row], first: Row, width: int, separator: str) -> tuple[Row, Row]:
    """The last heading with a cell for each column that holds no units, and the units. Settings stay in `headings`."""
    if headings and len(last := headings[-1]) == width - 1 > 0 and all(map(is_word, last)):
        # Row numbers, or a date before its time, have no name. Otherwise it is the last column that has none.
        last.insert(0 if first[0] == "1" or (separator == " " and is_time(first[0])) else width, "")

    def fits(row: Row) -> bool:
        is_wide = len(row) == width or (len(row) > width and separator != " ")
        return is_wide and not row[0].endswith((":", "=")) and not any(map(is_setting, _settings([row[:width]])))

    if not (fitting := [at for at, row in enumerate(headings) if fits(row)]):
        return [], []
    top = fitting[-1]
    while top - 1 in fitting and _are_units(headings[top][:width]):
        top -= 1
    if headings[0][0] == "TOA5" and 1 in fitting:  # Campbell's loggers: the station, names, units and processing.
        top = 1
    names = headings.pop(top)
    below = headings[top] if top < len(headings) else []
    # A number in the units' row, beyond the samples, is a setting that the cell above it names.
    headings += [names[width:], *map(list, zip(names[width:], below[width:], strict=False))]
    return names, [cell.strip("[]()-") for cell in below if top < fitting[-1]]


def _are_units(cells: Row) -> bool:
    """Many are known units, and not just letters like v and w, or they repeat as names seldom do."""
    filled = [cell for cell in cells if cell]
    units = [cell for cell in filled if UNIT_CELL.fullmatch(cell) or seconds_in(cell)]
    repeat = len(set(filled)) < len(filled) and not TIME.fullmatch(split_unit(cells[0])[0])
    return units == filled or repeat or (3 * len(units) >= len(filled) and any(len(unit) > 1 for unit in units))


def _settings_at(at: int, rows: list[Row]) -> list[Row]:
    """The labels and values, if this column ends early and has a word to the left of each of its cells."""
    filled = [row[at - 1 : at + 2] for row in rows[:BESIDE] if any(row[at : at + 1])]
    ends_early = 2 * len(filled) < len(rows) and not any(any(row[at : at + 1]) for row in rows[BESIDE:])
    return filled if ends_early and all(is_word(row[0]) for row in filled) else []


def _settings(rows: Iterable[Row], decimal: str = ".") -> dict[str, float]:
    """Values from rows like 'Sample rate,48000' or '# fs = 48 kHz'."""
    settings = {}
    for label, text, unit in (found for row in rows for found in SETTING.findall("\t".join(row)[:1000])):
        text = text.rstrip(".,")
        if number := undressed(text, shown_decimal([text]) or decimal):
            settings[f"{label} ({unit})" if unit and not split_unit(label)[1] else label] = float(number[0])
    return settings
