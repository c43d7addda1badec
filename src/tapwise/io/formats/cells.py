"""From cells to a column of values, for every format. Numbers in text are parsed by pandas alone."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from tapwise.io.blocks import Spool, Vector, chained
from tapwise.io.columns import MOST_LABELS, Column, Kind, double
from tapwise.io.formats.dates import CLOCK, ORDERS, is_time, readings, settle_order
from tapwise.io.formats.notation import EITHER, OTHER, is_number, undressed

MISSING = re.compile(r"(?i)-*|\?|[-+]?nan|<?n/?a>?|nat|null|none|unknown|unavailable|#[a-z/0]+[!?]|#n/a|#+")
SWALLOWED_ROW = re.compile(r"\n[-+.\d][-+.:/\w]*( [\d:.]+)?[,;\t|]")
SWITCH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}


def is_value(cell: str) -> bool:
    return is_number(cell) or is_time(cell)


def is_word(cell: str) -> bool:
    """Text, as opposed to a value, a blank or the mark of a value that is missing."""
    return not (MISSING.fullmatch(cell) or is_value(cell))


class ColumnParser:
    """Gathers one column, piece by piece. The first piece that holds anything shows how it is written."""

    def __init__(self, spool: Spool, decimal: str = ".") -> None:
        self.spool, self.decimal = spool, decimal
        self.kind: Kind = "empty"
        self.unit = self.zone = ""
        self.has_thousands = True
        self.pieces: list[Vector] = []
        self.labels: dict[str, int] = {}
        self.unread: dict[int, str] = {}

    def parse(self, cells: pd.Series) -> np.ndarray:
        """NaN where a cell is missing, and infinity where it cannot be read. Times have a value for each order."""
        if cells.dtype.kind in "iuf" and (self.kind == "number" or (self.kind == "empty" and cells.notna().any())):
            self.kind = "number"
            return cells.to_numpy(float)
        codes, distinct = pd.factorize(cells.astype(object))
        texts = [self._text(cell) for cell in distinct.tolist()]
        if self.kind == "empty":
            filled = codes[np.isin(codes, np.flatnonzero(list(map(bool, texts))))]
            self._recognise([texts[code] for code in filled[:: len(filled) // 256 + 1]])
        values = self._values(texts)
        values[np.isnan(values).all(1) & np.array(list(map(bool, texts)), bool)] = np.inf
        values = np.vstack([values, np.full(values.shape[1], np.nan)])[codes]  # The code of an empty cell is -1.
        return values if values.shape[1] > 1 else values[:, 0]

    def _text(self, cell: Any) -> str:
        """Empty if the cell is missing. A number that is one already takes this column's mark, and loses no digit."""
        if isinstance(cell, Number | Decimal) and not isinstance(cell, bool):
            return f"{cell:.17e}".replace(".", self.decimal)
        if "\n" in (text := str(cell)) and SWALLOWED_ROW.search(text):
            raise ValueError(f"a quote is not closed, so that the cell {text[:40]!r} takes in the rows after it")
        return "" if MISSING.fullmatch(text.strip()) else text.strip()

    def _recognise(self, texts: list[str]) -> None:
        numbers = [found for text in texts if (found := undressed(text, self.decimal))]
        times = [text for text in texts if not is_number(text) and is_time(text)]
        if 2 * len(times) > len(texts):
            self.kind = "duration" if CLOCK.fullmatch(times[len(times) // 2].strip("[]'")) else "date"
            self.zone = "Z" * bool(re.search(r":\d.*(Z|[-+]\d\d:?\d\d)$", times[0]))
        elif 5 * len(numbers) > len(texts):  # Even so few make the rest faults, which are reported.
            self.kind, self.unit = "number", Counter(unit for _, unit in numbers).most_common()[0][0]
            fractions = [text for text in texts if self.decimal in text]
            self.has_thousands = not fractions or any(OTHER[self.decimal] in text for text in fractions)
        elif texts:
            self.kind = "switch" if np.mean([text.casefold() in SWITCH for text in texts]) > 0.9 else "text"

    def _values(self, texts: list[str]) -> np.ndarray:
        """A row for each text, with NaN if it is not of the column's kind."""
        if self.kind in ("date", "duration"):
            with suppress(ValueError):  # Most logs follow ISO 8601, which pandas reads many times as fast.
                if all(text[4:5] == "-" or not text for text in texts):
                    moments = pd.to_datetime(texts, format="ISO8601", utc=True).tz_convert(None)
                    return double(moments.to_numpy())[:, None].repeat(len(ORDERS), 1)
            return np.reshape(list(map(readings, texts)), (-1, len(ORDERS)))
        if self.kind == "number":
            plain = list(map(self._plain, texts))
            values = np.array(plain, complex) if "j" in "".join(plain) else pd.to_numeric(plain, "coerce") * 1.0
        elif self.kind == "switch":
            values = np.array([SWITCH.get(text.casefold(), np.nan) for text in texts])
        else:
            for text in filter(None, texts if len(self.labels) <= MOST_LABELS else ()):
                self.labels.setdefault(text, len(self.labels))
            values = np.array([self.labels.get(text, np.nan) for text in texts], float)
        return values[:, None]

    def _plain(self, text: str) -> str:
        """A stray 1.095 among 2,5 is no number, and neither is 3 mV among volts."""
        found = undressed(text, self.decimal)
        is_stray = not self.has_thousands and OTHER[self.decimal] in text and EITHER.fullmatch(text)
        return found[0] if found and found[1] in ("", self.unit) and not is_stray else "nan"

    def keep(self, values: np.ndarray, cells: pd.Series) -> None:
        """Append values that `parse` gave for these cells."""
        if cells.dtype.kind == "O" and len(self.unread) < MOST_LABELS:
            length, unread = sum(map(len, self.pieces)), np.nonzero(np.isinf(values))[0][:MOST_LABELS]
            self.unread |= {length + row: str(cells.iloc[row]) for row in unread.tolist()}
        self.pieces.append(self.spool.keep(values))

    def column(self, name: str, length: int, unit: str = "", locate: Callable[[int], str] | None = None) -> Column:
        """The first so many rows."""
        values, unit = replace(chained(self.pieces), length=length), self.unit.strip("%") or unit
        column = Column(name, values, self.kind, unit, labels=list(self.labels), locate=locate, unread=self.unread.get)
        if self.kind not in ("date", "duration"):
            return column
        # Pieces from before the column began have one value in each row.
        times = np.vstack([each[:].reshape(len(each), -1) * np.ones(len(ORDERS)) for each in self.pieces if len(each)])
        if (order := settle_order(times := times[:length])) is None:
            raise ValueError(
                f"the dates in {name} may be day-first or month-first, and the rows do not settle it: "
                "save them year first, like 2024-03-01"
            )
        seconds = np.where(np.isnan(times[:, order]) & ~np.isnan(times).all(1), np.inf, times[:, order])
        date = f"{list(ORDERS.values())[order]} " * (self.kind == "date")
        return replace(column, values=seconds, form=f"{date}%H:%M:%S{self.zone}")


def parsed(name: str, objects: np.ndarray, unit: str = "") -> Column:
    """A whole column of Python's objects."""
    cells = pd.Series([cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in objects])
    parser = ColumnParser(Spool(np.inf))
    parser.keep(parser.parse(cells), cells)
    return parser.column(name, len(cells), unit)
