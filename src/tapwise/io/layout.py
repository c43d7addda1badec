"""Find the samples among a table's rows: where they begin and end, and which rows among them are none."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tapwise.io.cells import FAILED, POINT
from tapwise.io.headings import find_names
from tapwise.io.names import INDEX, MAYBE_TIME, TIME, is_setting, split_unit
from tapwise.io.rows import Row, is_value, is_word, late_part

FOOTER = 40  # The most lines of totals and remarks below a table.
COMMENT = re.compile(r"[#%](?![A-Z/0]+[!?]|N/A)|\D+[:=]")  # But not a spreadsheet's #DIV/0! or #N/A.
SUMMARY = re.compile(
    r"(grand |sub)?totals?|sum(me)?|mean|average|avg|median|m(in|ax)(imum)?|std?\.? ?(dev\.?)?|count", re.IGNORECASE
)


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

    def end(self, rows: list[Row]) -> int:
        """Where the footer begins, if these rows are a file's last."""
        end = len(rows)
        while end > max(len(rows) - FOOTER, 0) and self._is_footer(rows[end - 1]):
            end -= 1
        return end

    def _is_footer(self, row: Row) -> bool:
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

    late = late_part([row for row in rows if any(re.search(r"\d", cell) for cell in row)], 50)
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
    names, above = find_names(lines[:start], lines[start], max(usual) + 1, separator)
    width = max(len(names), len(rows[start]), Counter(len(row) for row in rows[start:] if row).most_common()[0][0])
    names += [""] * (width - len(names))
    names = [name or f"column {at + 1}" for at, name in enumerate(names)]
    labels = {row[0] for row in rows[:start] if row and is_word(row[0])} - {row[0] for row in late}
    return Layout(start, names, usual, above, frozenset(labels))


def _numbers_channels(cells: Row, samples: Sequence[Row], first: int) -> bool:
    """Rising whole numbers above columns that hold none."""
    is_rising = list(map(int, cells)) == sorted(set(map(int, cells)))
    return is_rising and not any(cell.lstrip("-").isdecimal() for row in samples for cell in row[first:])


def _is_counting(row: Row, samples: list[Row]) -> bool:
    """Whether the first row is 0,1,2 or 1,2,3, and not a sample that begins at time 0 or 1."""
    if len(row) < 2 or len(samples) < 16 or row not in [[str(at + one) for at in range(len(row))] for one in (0, 1)]:
        return False
    times = [abs(POINT.number(sample[0].replace(",", ".")) or 0) for sample in samples[:16] if sample]
    rises = times == sorted(times)
    return not rises and _numbers_channels(row, samples, 0)
