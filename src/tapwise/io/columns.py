"""What every format yields: named columns with their units, and nothing of what they are for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from tapwise.io.blocks import Stored, Vector

Kind = Literal["number", "date", "duration", "switch", "text", "empty"]
MOST_LABELS = 1000  # Text of more kinds is prose, and no list of tags.
ISO_DATE = "%Y-%m-%d %H:%M:%S"


@dataclass(frozen=True, eq=False)
class Column:
    """Values are float64 or complex128. NaN is a missing value, and infinity a cell that could not be read.

    Dates are seconds since 1970, durations and times of day are seconds, and text is an index into `labels`.
    """

    name: str
    values: Vector
    kind: Kind = "number"
    unit: str = ""
    group: str | None = None  # The matrix or recording that it is a channel of.
    form: str = ""  # How its dates or times of day are written.
    labels: Sequence[str] = ()
    locate: Callable[[int], str] | None = None  # From a row to its line in the file.
    unread: Callable[[int], str | None] = lambda row: None  # The text of a cell that could not be read.
    origin: str = ""

    def place(self, row: int) -> str:
        return f"{self.origin}, {self.locate(row) if self.locate else f'sample {row + 1}'}, {self.name}"

    def of_rows(self, rows: np.ndarray) -> "Column":
        locate, unread = self.locate, self.unread
        own = replace(self, values=self.values[:][rows], unread=lambda row: unread(rows[row]))
        return replace(own, locate=lambda row: locate(rows[row])) if locate else own

    @property
    def checked(self) -> Stored:
        """The values, which raise ValueError on reaching a cell that could not be read."""

        def read(start: int, stop: int) -> np.ndarray:
            values = self.values[start:stop]
            if (is_unread := np.isinf(values)).any():
                row = start + int(is_unread.argmax())
                wanted = "a time like the others" if self.form else "a finite number"
                raise ValueError(f"{self.place(row)}: {(self.unread(row) or 'inf')[:40]!r} is not {wanted}; correct it")
            return values

        return Stored(len(self.values), read)


@dataclass
class Contents:
    """All that a file holds. `notes` say what was left out, and `remarks` only inform."""

    columns: list[Column]
    settings: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    cuts: Sequence[int] = ()  # The samples that begin a later record, where a format says so without times.
    is_iq: bool = False  # Each two columns are I and Q.
    marks: tuple[str, str] | None = None  # A table's separator and decimal mark, which a result keeps.
    subtype: str = ""  # So is the format of the samples, as libsndfile names it.


def double(values: np.ndarray) -> np.ndarray:
    """In double precision. Dates and durations become seconds."""
    if values.dtype.kind in "mM":
        return (values - values.dtype.type(0, "s")) / np.timedelta64(1, "s")
    return np.array(values, dtype=complex if np.iscomplexobj(values) else float, order="C")
