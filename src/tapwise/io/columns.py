"""A file's columns, and which of them tell the time or flag another's quality."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapwise.io.dates import Calendar
from tapwise.io.names import INDEX, MAYBE_TIME, SECONDS, TIME, is_flag_of, meaning

HEAD = 4096  # Rows that first say what each column is.
EPOCH = 6e8, 4e9  # Seconds since 1970, from 1989 to 2096.


@dataclass(frozen=True)
class Column:
    """One vector of a file. `group` names the matrix or recording that it is a channel of.

    A column of dates holds seconds, and has the `calendars` that its first rows allow.
    """

    name: str
    head: np.ndarray
    length: int | None = None
    group: str | None = None
    calendars: tuple[Calendar, ...] = ()

    @classmethod
    def of(cls, name: str, values: Iterable[float | complex | None], **others: Any) -> "Column":
        return cls(name, np.array([np.nan if value is None else value for value in values]), **others)

    @property
    def values(self) -> np.ndarray:
        return self.head[np.isfinite(self.head)]

    @property
    def is_time(self) -> bool:
        """Whether its name or its dates leave no doubt."""
        return bool(self.calendars or TIME.fullmatch(meaning(self.name)[0]))

    @property
    def is_named(self) -> bool:
        """Whether it is called something that time or an index may be called."""
        name, unit = meaning(self.name)
        may_be_time = MAYBE_TIME.fullmatch(name) and (unit in SECONDS or unit in ("", "utc"))
        return bool(self.is_time or may_be_time or INDEX.fullmatch(name))

    @property
    def is_index(self) -> bool:
        name, unit = meaning(self.name)
        if self.is_named or unit in SECONDS or epoch_unit(self.values):
            return bool(INDEX.fullmatch(name)) and not self.calendars
        return bool(np.isclose(abs(np.median(np.diff(self.values))), 1))


def epoch_unit(values: np.ndarray) -> float | None:
    """The unit in seconds, if the values count from 1970."""
    units = (unit for unit in (1, 1e-3, 1e-6, 1e-9) if EPOCH[0] < values.min() * unit <= values.max() * unit < EPOCH[1])
    return next(units, None)


def find_clocks(columns: Mapping[int, Column]) -> list[int]:
    """The columns that tell time or count rows, the most telling first."""
    first = min(columns, default=0)
    found = [
        at for at, column in columns.items() if column.calendars or (len(columns) > 1 and _ticks(column, at == first))
    ]
    # Some files repeat the times beside each channel.
    heads = [columns[at].head for at in found if not columns[at].is_index]
    found += [
        at
        for at, column in columns.items()
        if at not in found and any(np.array_equal(column.head, head) for head in heads)
    ]

    def rank(at: int) -> tuple[Any, ...]:
        column = columns[at]
        fineness = len(np.unique(column.values)) / len(column.values)
        return (
            fineness * len(column.values) < 2,
            column.is_index,
            -round(fineness, 1),
            not column.calendars,
            not column.is_time,
        )

    return sorted(found, key=rank)


def _ticks(column: Column, is_first: bool) -> bool:
    """The less a name says, the more the values must look like time."""
    values = column.values
    steps = np.diff(values)
    if np.iscomplexobj(values) or not steps.any():
        return False
    name, unit = meaning(column.name)
    onward = float(np.mean(steps >= 0))
    is_ordered, rises = max(onward, float(np.mean(steps <= 0))) > 0.9, onward == 1
    usual = np.median(steps)
    is_regular = bool(np.mean(abs(steps - usual) < 0.25 * abs(usual)) > 0.8)
    if column.is_time:
        return is_ordered or is_first
    if INDEX.fullmatch(name):
        return is_regular or (rises and not (values % 1).any())
    if column.is_named:
        return (
            is_regular
            or (rises and (is_first or not column.name.endswith("T")))
            or (is_ordered and bool(epoch_unit(values)))
        )
    if not is_first:
        return False
    if is_ordered and (unit in SECONDS or (len(values) >= 8 and epoch_unit(values))):
        return True
    if len(values) < 8:
        return False
    if name.startswith("column ") and (
        (is_regular and is_ordered) or (len(values) >= 32 and rises and np.mean(steps > 0) > 0.9)
    ):
        return True
    rows = np.flatnonzero(np.isfinite(column.head))
    line = np.polynomial.Polynomial.fit(rows, values - values[0], 1)(rows)
    return rises and (is_regular or abs(values - values[0] - line).max() < 0.02 * np.ptp(values))


def find_flags(columns: Mapping[int, Column]) -> list[int]:
    """Columns of a few whole numbers that are named as the quality of the column before them."""
    return [
        at
        for at, column in columns.items()
        if at - 1 in columns
        and is_flag_of(column.name, columns[at - 1].name)
        and not np.iscomplexobj(column.head)
        and not (column.values % 1).any()
        and len(np.unique(column.values)) <= 16
    ]
