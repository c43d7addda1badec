"""Find the table among lines of text: its separator, first and last rows, names and settings."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tapwise.io.cells import FAILED, Notation, is_number, shown_decimal
from tapwise.io.dates import is_time
from tapwise.io.names import INDEX, MAYBE_TIME, SECONDS, TIME, is_setting, split_unit

SEPARATORS = ",;\t| "  # A space stands for any run of blanks. Where several read a file alike, the first is taken.
COMMENT = re.compile(r"[#%](?![A-Z/0]+[!?]|N/A)|\D+[:=]")  # But not a spreadsheet's #DIV/0! or #N/A.
SETTING = re.compile(r"([^\W\d][^\t:=,;]{0,60}?)[\s:=]+(\d[\d.,]*(?:[eE][-+]?\d+)?)(?![\d:])[ \t]?([^\W\d][\w/]*)?")
SUMMARY = re.compile(
    r"(grand |sub)?totals?|sum(me)?|mean|average|avg|median|m(in|ax)(imum)?|std?\.? ?(dev\.?)?|count", re.IGNORECASE
)
UNIT_CELL = re.compile(
    r"|-|[\[(].*[\])]|[pnuµμmck]?(s|v|a|w|g|m|n|l|pa|hz|nm|bar|ohm)|(sec|second|volt|amp|ampere|count|sample|unit)s?"
    r"|sequence|min|h|db[mv]?|deg ?[cf]?|rad|rpm|psi|ppm|[ck]|a\.u\.|.*[°%].*|\w{1,4}/\w{1,4}.?",
    re.IGNORECASE,
)

Row = list[str]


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


def find_separator(lines: list[str]) -> str:
    """The separator that leaves the least text unexplained in the later lines, and then the one that parts them."""
    late = [line[:1000] for line in _late([line for line in lines if re.search(r"\d", line)], 40)]

    def faults(separator: str) -> tuple[int, bool]:
        rows = [split(line, separator) for line in late]
        unexplained = sum(len(cell.replace(" ", "")) for row in rows for cell in row if not is_value(cell))
        return unexplained, all(len(row) < 2 for row in rows)

    # One column with commas in its numbers looks like two of whole numbers. But those have no "-0,5" or "1,05",
    # no row of one cell, and under a single name not always one digit in the second.
    numbers = [line.strip() for line in lines if re.fullmatch(r"\s*-?\d+(,\d+([eE].\d+)?)?\s*", line)]
    if numbers and all(line.strip() in numbers for line in late):
        has_one_name = is_word(lines[0].strip()) and "," not in lines[0] and lines[1].strip() == numbers[0]
        if any(re.search(r"-0,|,0\d", line) for line in numbers) or (
            has_one_name and all(re.fullmatch(r"-?\d+(,\d)?|-?\d{1,3}(,\d{3})?", line) for line in numbers)
        ):
            return "\t" if all(re.fullmatch(r"-?\d{1,3}(,\d{3})?", line) for line in numbers) else ";"
    return min(SEPARATORS, key=faults)


def _late(items: list, count: int) -> list:
    """About so many from the second half, which is well below any title."""
    return items[len(items) // 2 :: len(items) // (2 * count) + 1]


@dataclass(frozen=True)
class Layout:
    """`start` lines precede the rows, which have a cell for each name and a value in the `usual` ones."""

    start: int
    names: list[str]
    usual: frozenset[int]
    headings: list[Row]  # What may state settings.
    labels: frozenset[str]  # The words that begin the lines above.

    def is_remark(self, row: Row) -> bool:
        """Whether a row among the samples is a blank, a comment or a heading again."""
        return not any(is_value(row[at]) for at in self.usual if at < len(row)) or row[0] in self.labels

    def is_footer(self, row: Row) -> bool:
        """Whether this row, if no sample follows it, is a total, a remark or a blank."""
        label = next((cell for cell in row if cell), "")
        if not row or SUMMARY.fullmatch(label.rstrip(":")) or COMMENT.match(label):
            return True
        cells = [row[at] for at in self.usual if at < len(row)]
        return is_word(label) and (not any(map(is_value, cells)) or (label == cells[0] and label.isalpha()))


def find_layout(lines: list[str], rows: list[Row], separator: str) -> Layout | None:
    """The layout of a table that begins with these lines, or None if they hold no rows of numbers."""

    def valued(row: Row) -> frozenset[int]:
        return frozenset(at for at, cell in enumerate(row) if is_value(cell))

    late = _late([row for row in rows if any(re.search(r"\d", cell) for cell in row)], 50)
    shapes = Counter(shape for row in late if (shape := valued(row)))
    if not shapes:
        return None
    usual = max(shapes, key=lambda shape: (shapes[shape], len(shape)))
    margin = min(next(at for at, cell in enumerate(row) if cell) for row in late if usual <= valued(row))

    def is_heading(row: Row) -> bool:
        """A damaged row is none, so that it is reported and not skipped as a title."""
        values = valued(row)
        if not row or not (values & usual or all(map(FAILED.fullmatch, row))):
            return True
        if not usual <= values and row == ["", *map(str, range(max(2, len(row) - 1)))]:  # Columns without names.
            return True
        label = row[min(margin, len(row) - 1)]
        if not is_word(label) or (margin not in usual and usual <= values):
            return bool(margin and COMMENT.match(row[0]) and not usual <= values)
        name = split_unit(label)[0]
        return bool(
            COMMENT.match(label)
            or is_setting(label)
            or any(pattern.fullmatch(name) for pattern in (TIME, MAYBE_TIME, INDEX))
            or (all(map(str.isdecimal, row[margin + 1 :])) and _numbers_channels(row[margin + 1 :], late, margin + 1))
            or (separator == " " and len(row) != len(rows[start]))
        )

    # Settings may stand to the left of the first samples, or above them in the samples' own columns.
    start = next(at for at, row in enumerate(rows) if usual <= valued(row) and not any(row[:margin]))
    while start and not is_heading(rows[start - 1]):
        start -= 1
    if start == 0 and _is_counting(rows[0], rows[1:]):
        start = 1
    headings = [_heading(line, separator) for line in lines[:start]]
    if start and len(last := headings[-1]) == max(usual) > 1 and not last[0].endswith((":", "=")):
        # One column has no name: the last if a separator ends the line, or else row numbers or a date before its time.
        if lines[start - 1].rstrip(" ").endswith(separator):
            last += [""] * all(map(is_word, last))
        elif is_time(rows[start][0]) or lines[start].startswith('"1"'):
            last.insert(0, "")
    names, above = find_names(headings, max(usual) + 1, separator)
    width = max(len(names), len(rows[start]), Counter(len(row) for row in rows[start:] if row).most_common()[0][0])
    names += [""] * (width - len(names))
    names = [name or f"column {at + 1}" for at, name in enumerate(names)]
    labels = {row[0] for row in rows[:start] if row and is_word(row[0])} - {row[0] for row in late}
    return Layout(start, names, usual, above, frozenset(labels))


def _numbers_channels(cells: Row, samples: list[Row], first: int) -> bool:
    """Rising whole numbers above columns that hold none."""
    is_rising = list(map(int, cells)) == sorted(set(map(int, cells)))
    return is_rising and not any(cell.lstrip("-").isdecimal() for row in samples for cell in row[first:])


def _is_counting(row: Row, samples: list[Row]) -> bool:
    """Whether the first row is 0,1,2 or 1,2,3, and not a sample that begins at time 0 or 1."""
    if len(row) < 2 or len(samples) < 16 or row not in [[str(at + one) for at in range(len(row))] for one in (0, 1)]:
        return False
    times = [Notation().number(sample[0].replace(",", ".")) for sample in samples[:16] if sample]
    rises = all(isinstance(time, float) for time in times) and times == sorted(times)  # type: ignore[type-var]
    return not rises and _numbers_channels(row, samples, 0)


def _heading(line: str, separator: str) -> Row:
    line = line.lstrip("#% ")
    if separator == " " and '"' not in line:
        return re.findall(r"\S+(?: [\[(].*?[\])])?", line.strip())  # "Time (s)" is one name.
    return split(line, separator)


def find_names(headings: list[Row], width: int, separator: str) -> tuple[Row, list[Row]]:
    """The names, from the last heading with a cell for each column that holds no units, and the other headings.

    A number in the units' row, beyond the samples, is a setting that the cell above it names.
    """
    headings = [row for row in headings if row]

    def fits(row: Row) -> bool:
        is_wide = len(row) == width or (len(row) > width and separator != " ")
        return (
            is_wide and not row[0].endswith((":", "=")) and not any(map(is_setting, find_settings([row[:width]], ".")))
        )

    def holds_units(row: Row) -> bool:
        cells = row[:width]
        named = [cell for cell in cells if cell]
        is_timed = cells[0].strip("[]()").casefold() in SECONDS and len(cells[0]) > 1
        return (
            all(map(UNIT_CELL.fullmatch, cells))
            or is_timed
            or (len(set(named)) < len(named) and not TIME.fullmatch(split_unit(cells[0])[0]))
        )

    fitting = [at for at, row in enumerate(headings) if fits(row)]
    if not fitting:
        return [], headings
    top = fitting[-1]
    while top - 1 in fitting and holds_units(headings[top]):
        top -= 1
    names, others = headings[top], headings[:top] + headings[top + 1 :]
    others.append(names[width:])
    for units in headings[top + 1 : top + 2]:
        others += [[name, cell] for name, cell in zip(names[width:], units[width:], strict=False)]
        for at, cell in enumerate(units[:width]):
            unit = cell.strip("[]()").casefold()
            if unit in SECONDS and (at == 0 or SECONDS[unit] != 1) and not split_unit(names[at])[1]:
                names[at] += f" ({unit})"
    return names, others


def find_settings(rows: Sequence[Sequence[str]], decimal: str) -> dict[str, float]:
    """Values from rows like 'Sample rate,48000' or '# fs = 48 kHz'."""

    def found() -> Iterator[tuple[str, float]]:
        for row in rows:
            for label, text, unit in SETTING.findall("\t".join(row)[:1000]):
                text = text.rstrip(".,")
                if isinstance(value := Notation(shown_decimal([text]) or decimal).number(text), float):
                    yield f"{label} ({unit})" if unit and not split_unit(label)[1] else label, value

    return dict(found())
