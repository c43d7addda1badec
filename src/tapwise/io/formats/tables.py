"""The rows of a table or a sheet: each is parsed once, and is either a sample or noted as none."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from tapwise.io.blocks import HELD, Spool
from tapwise.io.columns import Contents
from tapwise.io.formats.cells import ColumnParser, is_word
from tapwise.io.formats.layout import BESIDE, COMMENT, Layout
from tapwise.io.reading import Reading

SUMMARY = re.compile(
    r"(?i)((grand |sub)?totals?|sum(me)?|mean|average|avg|median|m(in|ax)(imum)?|std?\.? ?(dev\.?)?|count):?"
)


def read_rows(
    pieces: Iterable[pd.DataFrame],
    layout: Layout,
    marks: Sequence[str],
    line_of: Callable[[int], int],
    reading: Reading,
    separator: str = "",
) -> Contents:
    """`marks` are the columns' decimal marks, and `line_of` gives the line of a row of the pieces."""
    spool, width = Spool(HELD if reading.is_command else np.inf), len(layout.names)
    parsers = [ColumnParser(spool, mark) for mark in marks[:width]]
    remarks: list[int] = []
    ragged: list[int] = []
    last = -1  # The last row that is a sample. Any later ones are a footer.
    for piece in pieces:
        columns = [cells for _, cells in piece.items()]
        values = [parser.parse(cells) for parser, cells in zip(parsers, columns, strict=False)]
        kept: slice | np.ndarray = slice(None)
        is_full = 0 in layout.usual and all(np.isfinite(values[at]).all() for at in layout.usual)
        if is_full and all(cells.isna().all() for cells in columns[width:]):
            last = piece.index[-1]
        else:
            is_remark, is_sample = _sorted_rows(piece, values, parsers, layout)
            # Between blanks an empty cell leaves no trace, and would move the later ones to the left.
            is_short = piece.iloc[:, width - 1].isna() & (separator == " ") & (layout.usual[-1] == width - 1 > 0)
            is_long = piece.iloc[:, width:].map(lambda cell: not is_word(str(cell)), "ignore").eq(True).any(axis=1)
            ragged += piece.index[(is_short | is_long) & is_sample].tolist()
            remarks += piece.index[is_remark].tolist()
            last, kept = max(piece.index[is_sample], default=last), ~is_remark
        for parser, parsed, cells in zip(parsers, values, columns, strict=False):
            parser.keep(parsed[kept], cells[kept])
    if ragged:
        raise ValueError(f"line {line_of(ragged[0])} does not have the table's {width} cells: correct it")
    if (length := last + 1 - int(np.searchsorted(remarks, last))) < 2:
        raise ValueError("it has a single row of numbers: a table needs one sample in each row")

    def locate(sample: int) -> str:
        row = sample + int(np.searchsorted(np.subtract(remarks, range(len(remarks))), sample, "right"))
        return f"line {line_of(row)}"

    contents = Contents([], layout.settings)
    for at, parser in enumerate(parsers):
        if at in layout.beside and np.isnan(parser.column("", length).values[BESIDE:]).all():
            parser.kind = "empty"
        contents.columns.append(parser.column(layout.names[at], length, layout.units[at], locate))
        if parser.kind == "empty" and at not in layout.beside and not re.search(r"^column \d|=", layout.names[at]):
            contents.remarks.append(f"{layout.names[at]} is empty")
    if remarks:
        others = f" and {len(remarks) - 1:,} more" * (len(remarks) > 1)
        contents.notes.append(f"line {line_of(remarks[0])}{others}: left out as a remark, a total or a heading")
    if any(row >= length for parser in parsers for row in parser.unread):
        contents.notes.append(f"the lines after {line_of(last)} are left out as a footer")
    return contents


def _sorted_rows(
    piece: pd.DataFrame, values: list[np.ndarray], parsers: list[ColumnParser], layout: Layout
) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are remarks, and which are surely samples. The rest are samples unless they end the table."""
    is_read = np.array([np.isfinite(each).reshape(len(piece), -1).any(1) for each in values])
    is_filled = piece.notna().to_numpy().T
    has_value = is_read[[parser.kind != "text" for parser in parsers]].sum(0) > 0
    is_remark, is_sample, first = np.zeros(len(piece), bool), has_value.copy(), layout.usual[0]
    labels = piece.to_numpy(object)[np.arange(len(piece)), is_filled.argmax(0)]
    for row in np.flatnonzero(is_filled.any(0) & ~(is_read[first] & ~is_filled[:first].any(0))):
        if (label := str(labels[row]).strip()) in layout.tags or not is_word(label):
            continue
        is_message = not has_value[row] and not is_filled[layout.usual, row].all()
        is_comment = COMMENT.match(label) and not is_read[first, row]
        is_remark[row] = bool(is_message or is_comment or label in layout.headings or SUMMARY.fullmatch(label))
        is_sample[row] &= not is_remark[row] and (is_read[first, row] or bool(re.search(r"\d|inf", label)))
    return is_remark, is_sample
