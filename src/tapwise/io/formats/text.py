"""Tables in text, which pandas parses piece by piece, and serial monitors' logs, which become such tables."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import TextIO

import chardet
import pandas as pd

from tapwise.io.columns import Contents
from tapwise.io.formats.cells import is_word
from tapwise.io.formats.layout import HEAD, find_layout, find_separator, late_part, split, trimmed
from tapwise.io.formats.notation import decimal_marks
from tapwise.io.formats.packing import check_stream, open_unpacked
from tapwise.io.formats.tables import read_rows
from tapwise.io.reading import Reading

CELLS = 1 << 18  # Parsed at a time.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
MONITOR_CLOCK = re.compile(r"\W*((?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(?:[.:]\d+)?)(?:\]| ?->| >) ?")
LABELLED = re.compile(
    r'([^\W\d][\w./ -]{0,40}?(?: ?[\[(][^\])]*[\])])?)"? ?[:=]\s*'
    r"((?:[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?(?![\d:./-])|nan\b)(?: ?(?:%|°?[a-zA-Z/]{1,4}\b)(?!\s?[:=(]))?)"
)


def read_text(path: Path, reading: Reading) -> Contents:
    check_stream(path)
    with open_unpacked(path) as file:  # A few names cannot tell one code page from another.
        opening = file.read(1 << 16).partition(bytes(64))[0]  # A logger that lost power leaves zeros at the end.
        encoding = reading.encoding or chardet.detect(opening, include_encodings=ENCODINGS)["encoding"]
    if not encoding:
        raise ValueError(
            f"it is a binary file of a kind that its name does not tell: for bare samples give their type, such as "
            f"{reading.option('raw', 's16')}; otherwise export it as CSV, WAV, MAT, HDF5 or Parquet"
        )
    return read_lines(lambda: io.TextIOWrapper(open_unpacked(path), encoding, "replace"), reading)


def read_lines(opener: Callable[[], TextIO], reading: Reading) -> Contents:
    with opener() as file:
        lines = list(islice(file, HEAD))
    if lines[1:] and lines[0].startswith("# Created by Octave"):
        raise ValueError("it is in Octave's text format: save it with -v7")
    if _mostly(MONITOR_CLOCK.match, lines) or _mostly(_is_labelled, lines):
        with opener() as file:
            return _read_monitor_log(list(file), reading)
    separator = find_separator(lines)
    if len(lines) < HEAD and max(map(len, lines), default=0) > 8 * len(lines):
        signals = [row for row in split(lines, separator) if len(row) > max(4 * len(lines), 32)]
        if text := "".join(";".join(cells) + "\n" for cells in zip_longest(*signals, fillvalue="")):
            contents = _read_table(partial(io.StringIO, text), ";", reading)
            contents.notes.append("each row is taken as a signal")
            return contents
    return _read_table(opener, separator, reading)


def _read_table(opener: Callable[[], TextIO], separator: str, reading: Reading, first_line: int = 1) -> Contents:
    with opener() as file:
        rows = list(islice(split(file, separator), HEAD))
        has_blanks = f"{separator} " in (file.read(1 << 16) or f"{separator} ")
    layout = find_layout(list(map(trimmed, rows)), separator)
    samples = rows[layout.start :]
    width = max(len(layout.names), *map(len, samples))
    marks = decimal_marks(list(zip_longest(*samples, [""] * width, fillvalue="")), separator, reading)
    decimal = "." if separator == "," else max(marks, key=marks.count)
    skips_blanks = len(layout.names) > 1  # In a single column, a blank line is an empty cell.

    def line_of(row: int) -> int:
        with opener() as file:
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
            body = islice(reader, layout.start, None)
            is_row = ((cells[1:] and separator != " ") or "".join(cells).strip() or not skips_blanks for cells in body)
            next(islice(filter(None, is_row), row, None), None)
            return reader.line_num + first_line - 1

    with opener() as file:
        next(islice(split(file, separator), layout.start, layout.start), None)
        pieces = pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            index_col=False,
            dtype={at: object for at in range(width) if marks[at] != decimal},
            decimal=decimal,
            skipinitialspace=has_blanks,  # It costs time.
            skip_blank_lines=skips_blanks,
            chunksize=CELLS // width + 1,
            low_memory=False,
        )
        try:
            contents = read_rows(pieces, layout, marks, line_of, reading, separator)
        except pd.errors.ParserError as error:  # It counts from the first sample.
            fault = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + layout.start), str(error).strip())
            raise ValueError(fault.rpartition("error: ")[2]) from error
    contents.marks = separator, decimal
    return contents


def _mostly(test: Callable[[str], object], lines: Iterable[str]) -> bool:
    late = late_part(list(filter(str.strip, lines)))
    return 2 * sum(bool(test(line[:1000])) for line in late) > len(late)


def _is_labelled(line: str) -> bool:
    """Whether it holds values like temp:21.5, and no others."""
    rest, count = LABELLED.subn("", line) if ":" in line or "=" in line else ("", 0)
    return count > 0 and not re.search(r"(^|[\s,;])[-+]?\d", rest)


def _read_monitor_log(lines: list[str], reading: Reading) -> Contents:
    """Lines may begin with the monitor's clock, and may label each value."""
    found = [MONITOR_CLOCK.match(line) for line in lines]
    clocks = [clock[1].replace(" ", "T") if clock else "" for clock in found]
    lines = [line[clock.end() if clock else 0 :].strip() for line, clock in zip(lines, found, strict=True)]
    if not _mostly(_is_labelled, lines):
        separator = find_separator(lines[:HEAD])
        # The clock of a line of words, such as the names or a greeting, is no sample's.
        are_words = (is_word(line.split(separator)[0].strip()) for line in lines)
        rows = zip(clocks, are_words, lines, strict=True)
        text = "".join(
            f"{'time' if words else clock}{separator}{line}" * bool(line) + "\n" for clock, words, line in rows
        )
        return _read_table(partial(io.StringIO, text), separator, reading)

    # A sample may take several lines, and ends when a label comes again.
    labelled = [dict(LABELLED.findall(line[:10000])) for line in lines]
    counts = Counter(label for values in labelled for label in values)
    names = ["time"] * any(clocks) + [label for label, count in counts.items() if count > 1]
    sample: dict[str, str] = {}
    for values, clock in zip(labelled, clocks, strict=True):
        if values.keys() & names and (not sample or values.keys() & sample.keys()):
            sample = values
            sample |= {"time": clock} if clock else {}
        else:
            sample |= values if sample else {}
            values.clear()
    cells = [names, *([values.get(name, "") for name in names if values] for values in labelled)]
    contents = _read_table(partial(io.StringIO, "".join("\t".join(row) + "\n" for row in cells)), "\t", reading, 0)
    contents.notes += [f"{label} comes only once, and is left out" for label in counts if label not in names][:3]
    return contents
