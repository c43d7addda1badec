"""Which columns tell the time or count the rows, and in what unit. The less a name says, the more the values must."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tapwise.io.blocks import blocks_of
from tapwise.io.columns import ISO_DATE, Column, double
from tapwise.io.names import DAY, INDEX, MAYBE_TIME, TIME, meaning, seconds_in
from tapwise.io.timeline import FEW, Timeline, straight, survey

EPOCH = 6e8, 4e9  # Seconds since 1970, from 1989 to 2096.
SPREADSHEET_DAYS = 36526, 54789  # Spreadsheets count days from 1900. These are the years 2000 and 2050.
CLOCK_UNIT = re.compile(r"(?i)|utc|ts|rn|no\.|sequence")  # What rows of units say of stamps and counters.
COUNTER_SIZES = [2**bits for bits in range(4, 33)]
PARTS = "year|yr|yy|yyyy", "month|mon?|mm", "day|d[dy]", "hours?|h[hr]", "minutes?|min|m[mn]", "seconds?|sec|ss"


@dataclass(eq=False)
class Clock:
    """The times of some rows, from the columns at `positions`. `unit` is in seconds, if anything shows it."""

    column: Column
    positions: tuple[int, ...]
    unit: float | None = None
    is_dated: bool = False
    is_index: bool = False
    is_guess: bool = False  # Nothing but its values and its place speak for it.

    @cached_property
    def line(self) -> Timeline | None:
        return straight(self.column.values)

    @cached_property
    def timeline(self) -> Timeline:
        timeline, column = self.line or survey(self.column.checked[:]), self.column
        if timeline.restarts > max(FEW * len(timeline.rows), 1):
            raise ValueError(f"{column.origin}: the rows are out of order, and {column.name} repeats: sort them")
        return timeline

    @cached_property
    def moves(self) -> list[int]:
        """How many steps go against the usual way, and how many with it."""
        if self.line:
            return [0, len(self.column.values) - 1]
        steps = (np.diff(block[np.isfinite(block)]) for block in blocks_of(self.column.values, overlap=1))
        return sorted(np.sum([(0, 0), *((np.sum(each > 0), np.sum(each < 0)) for each in steps)], axis=0))

    @property
    def runs(self) -> bool:
        """Whether it changes often enough to give a rate, unlike the day of each test."""
        return sum(self.moves) > min(7, len(self.column.values) // 2 - 1)


def find_clocks(columns: dict[int, Column], chosen: Sequence[int]) -> list[Clock]:
    """All that tell time or count rows, the most telling first. Those at the `chosen` positions need no evidence."""
    clocks: list[Clock] = []
    for at, column in columns.items():
        is_first = all(clock.is_index for clock in clocks) and len(clocks) == list(columns).index(at)
        others = sum(len(other.values) == len(column.values) for other in columns.values()) - 1
        is_named = any(pattern.fullmatch(meaning(column.name)[0]) for pattern in (TIME, MAYBE_TIME, INDEX))
        if at in chosen or column.kind in ("date", "duration"):
            clocks.append(replace(_as_clock(column, at), is_guess=False, is_index=False))
        elif (
            others and (is_named or (is_first and not clocks and not chosen)) and not np.iscomplexobj(column.values[:1])
        ):
            clock = _as_clock(column, at)
            clocks += [clock] if _is_borne_out(clock, is_first, others) else []
    if whole := _from_parts(columns, clocks):
        clocks = [whole, *(clock for clock in clocks if clock.positions[0] not in whole.positions)]

    def rank(clock: Clock) -> tuple[float, ...]:
        fineness = round(clock.moves[1] / len(clock.column.values), 1)
        return clock.is_index, clock.is_guess, clock.moves[0] > 0, -fineness, not clock.is_dated, not clock.unit

    return sorted(clocks, key=rank)


def _is_borne_out(clock: Clock, is_first: bool, others: int) -> bool:
    column, name = clock.column, meaning(clock.column.name)[0]
    if TIME.fullmatch(name) and is_first:
        return True
    opening = np.diff(np.nan_to_num(column.values[:1024]))
    is_signal = min(np.sum(opening > 0), np.sum(opening < 0)) > 120  # Most are, and need be read no further.
    may_have_unit = clock.unit or TIME.fullmatch(name) or CLOCK_UNIT.fullmatch(column.unit)
    if is_signal or not may_have_unit or not clock.runs or clock.moves[0] > clock.moves[1] / 9:
        return False
    if clock.unit or TIME.fullmatch(name) or (MAYBE_TIME.fullmatch(name) and not column.name.endswith("T")):
        is_sure = is_first or clock.is_dated or TIME.fullmatch(name)
        return bool(is_sure or clock.moves[1] > 0.9 * len(column.values))  # A pump's running time stands still.
    if INDEX.fullmatch(name):
        return clock.is_index
    # What is left must never stand still. T is as often a temperature, and another name may be a swept input's.
    is_unnamed, steps = name.startswith("column "), len(column.values) - 1
    if steps < 7 or clock.moves != [0, steps] or not (is_unnamed or others > 1 or name == "t"):
        return False
    is_steady = clock.timeline.is_even and len(clock.timeline.gaps) <= FEW * steps
    return is_steady or (is_unnamed and others > 1 and steps >= 32 and opening[0] > 0)  # A simulator's steps vary.


def _as_clock(column: Column, at: int) -> Clock:
    """How a column reads if it is one."""
    if column.kind != "number":
        return Clock(_unwrapped(column, DAY) if column.kind == "duration" else column, (at,), 1, column.kind == "date")
    name, opening = meaning(column.name)[0], column.values[:1024]
    opening = opening[np.isfinite(opening)] if np.isfinite(opening).sum() > 1 else np.zeros(2)
    first, step = opening[0], abs(float(np.median(np.diff(opening))))
    unit = seconds_in(column.unit) or (seconds_in(name) if len(name) > 1 else None)
    is_named = bool(unit or TIME.fullmatch(name) or MAYBE_TIME.fullmatch(name))
    # Stamps like 2024030112 for noon on 1 March. A day alone needs the name "date".
    digits = f"{first:.0f}"
    is_stamp = not unit and re.fullmatch(r"(19|20)\d{6}(\d\d){0,3}", digits) and (digits[8:] or "date" in name)
    if is_stamp and (dates := _from_digits(column.values[:] * 10 ** (14 - len(digits)))) is not None:
        return Clock(replace(column, values=dates, kind="date", form=ISO_DATE), (at,), 1, is_dated=True)
    for each in [unit] if unit else [1, 1e-3, 1e-6, 1e-9]:
        # Microseconds since a start can be as large as seconds since 1970, but slow logs step by whole minutes.
        is_likely = unit or step * each < 1000 or abs(math.remainder(step * each, 60)) < 3
        if EPOCH[0] < first * each < EPOCH[1] and is_likely:
            return Clock(column, (at,), each, is_dated=True, is_guess=not is_named)
    # Dates that lost their format: a step of 0.000694 is a minute, where 0.001 is a millisecond.
    is_whole_seconds = math.isclose(step * DAY, round(step * DAY), rel_tol=1e-3)
    is_round = math.isclose(step, float(f"{step:.3g}"), rel_tol=1e-4)
    if SPREADSHEET_DAYS[0] < first < SPREADSHEET_DAYS[1] and ("date" in name or (is_whole_seconds and not is_round)):
        unit = unit or DAY
    if is_named or step != 1:
        return Clock(column, (at,), unit, is_guess=not is_named)
    if not straight(column.values) and (period := np.ptp(column.values[:]) + 1) in COUNTER_SIZES:
        column = _unwrapped(column, period)
    return Clock(column, (at,), is_index=True, is_guess=not INDEX.fullmatch(name))


def _unwrapped(column: Column, period: float) -> Column:
    """Running on past midnight, or past a counter's largest value. Longer durations are no times of day."""
    values = column.values[:].copy()
    is_known = np.isfinite(values)
    if column.kind == "duration" and not (column.form and values[is_known].max(initial=0) < DAY):
        return replace(column, form="")
    values[is_known] = np.unwrap(values[is_known], period=period)
    return replace(column, values=values)


def _from_digits(stamps: np.ndarray) -> np.ndarray | None:
    """Seconds since 1970, if every number is a date like 20240301123000."""
    import pandas as pd

    dates = pd.to_datetime(np.char.mod("%.0f", stamps), format="%Y%m%d%H%M%S", errors="coerce")
    return double(dates.to_numpy()) if (dates.notna() | np.isnan(stamps)).all() else None


def _from_parts(columns: dict[int, Column], clocks: Sequence[Clock]) -> Clock | None:
    """A date and its time of day in several columns: a date and a time, or year, month, day, hour and so on."""
    names = {at: meaning(column.name)[0] for at, column in columns.items() if column.kind == "number"}
    parts: list[Any] = []
    for part in PARTS:
        parts.append(next((at for at in names if re.fullmatch(part, names[at]) and at not in parts), None))
    days = {c.positions: c.column for c in clocks if c.column.kind == "date" and not any(c.column.checked[:] % DAY > 0)}
    if None not in parts[:3]:
        stamps = np.dot([1e10, 1e8, 1e6], [columns[at].checked[:] for at in parts[:3]])
        if (dates := _from_digits(stamps)) is not None:
            days = {tuple(parts[:3]): replace(columns[parts[0]], name="date", values=dates, kind="date", form=ISO_DATE)}
    # Without an hour, a column of seconds is a clock of its own.
    units = {at: unit for at, unit in zip(parts[3:], (3600, 60, 1), strict=True) if None not in (at, parts[3])}
    if not days and units.keys() >= set(parts[3:5]):
        days = {(): replace(columns[parts[3]], name="time (s)", values=0 * columns[parts[3]].values[:])}
    if not days:
        return None
    positions, date = next(iter(days.items()))
    if of_day := [c.positions[0] for c in clocks if c.column.kind == "duration" and c.column.form]:
        units = {next((at for at in of_day if (at,) > positions), of_day[0]): 1}
    times = date.values[:]
    for at, unit in units.items():
        if len(columns[at].values) == len(times) > len(np.unique(times)):  # A part is needed while rows share a time.
            times, positions = times + unit * columns[at].checked[:], (*positions, at)
    return Clock(replace(date, values=times), positions, 1, is_dated=date.kind == "date")
