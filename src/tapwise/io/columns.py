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
    is_switch: bool = False  # Its cells are words like TRUE and FALSE.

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
    found = [at for at, column in columns.items() if column.calendars or _ticks(column, at == first, len(columns))]
    # Some files repeat the times beside each channel.
    heads = [columns[at].head for at in found if not columns[at].is_index]
    found += [
        at
        for at, column in columns.items()
        if at not in found and any(np.array_equal(column.head, head) for head in heads)
    ]

    def rank(at: int) -> tuple[Any, ...]:
        column = columns[at]
        distinct = len(np.unique(column.values))
        fineness = round(distinct / len(column.values), 1)
        return distinct < 2, column.is_index, -fineness, not column.calendars, not column.is_time

    return sorted(found, key=rank)


def _ticks(column: Column, is_first: bool, width: int) -> bool:
    """The less a name says, the more the values must look like time."""
    values = column.values
    steps = np.diff(values)
    if width < 2 or np.iscomplexobj(values) or not steps.any():
        return False
    name, unit = meaning(column.name)
    rises = bool((steps >= 0).all())
    is_ordered = bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.9)
    is_regular = bool(np.mean(abs(steps - np.median(steps)) < 0.25 * abs(np.median(steps))) > 0.8)
    is_epoch = is_ordered and bool(epoch_unit(values))
    if column.is_time:
        return is_ordered or is_first
    if INDEX.fullmatch(name):
        return is_regular or (rises and not (values % 1).any())
    if column.is_named:  # A capital T that only rises is as likely to be a temperature.
        return is_regular or is_epoch or (rises and (is_first or not column.name.endswith("T")))
    if not is_first or len(values) < 8:
        return is_first and is_ordered and unit in SECONDS
    if is_epoch or (is_ordered and unit in SECONDS):
        return True
    is_unnamed = name.startswith("column ")
    if not rises:
        return is_unnamed and is_regular
    rows = np.flatnonzero(np.isfinite(column.head))
    wobble = abs(values - values[0] - np.polynomial.Polynomial.fit(rows, values - values[0], 1)(rows)).max()
    is_straight = bool(wobble < 0.02 * np.ptp(values))
    return is_straight or is_regular or (is_unnamed and width > 2 and len(values) >= 32 and bool(steps.all()))


def find_flags(columns: Mapping[int, Column]) -> list[int]:
    """Columns of a few whole numbers named as the quality of the one before, and switches beside two signals."""

    def is_quality(at: int) -> bool:
        values = columns[at].values
        is_named_so = at - 1 in columns and is_flag_of(columns[at].name, columns[at - 1].name)
        return is_named_so and not np.iscomplexobj(values) and not (values % 1).any() and len(np.unique(values)) <= 16

    qualities = list(filter(is_quality, columns))
    switches = [at for at in columns if columns[at].is_switch and at not in qualities]
    flags = sorted(qualities + switches)
    return flags if len(columns) - len(flags) >= 2 else qualities
