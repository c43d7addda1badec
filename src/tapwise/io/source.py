"""What every format has in common: columns, of which some are signals and some tell the time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tapwise.io.clocks import Clock
from tapwise.io.columns import Column, find_clocks, find_flags
from tapwise.io.dates import DAY
from tapwise.io.names import complex_pairs, kinship, stated_rate
from tapwise.io.timeline import FEW, RATE_TOLERANCE, Timeline, survey


@dataclass(frozen=True)
class Reading:
    """What a file may not say of itself, as `tw.read` describes it, and whether unlike rates are resampled."""

    rate: float | None = None
    raw: str | None = None
    channels: int = 1
    iq: bool = False
    sheet: str | int | None = None
    decimal: str | None = None
    encoding: str | None = None
    resample: bool = False

    def __post_init__(self) -> None:
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise ValueError(f"--rate must be a positive number of hertz, not {self.rate}")
        if not 1 <= self.channels <= 512:
            raise ValueError(f"--channels must be from 1 to 512, not {self.channels}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be a point or a comma, not {self.decimal!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise ValueError(f"--encoding: {error}") from error


@dataclass(frozen=True)
class Channel:
    """One signal: the position of its column, or of its I and Q columns."""

    name: str
    positions: tuple[int, ...]


class Source(ABC):
    """A file's columns, by position from 0, sorted into signals, time and flags.

    `notes` say what was changed or left out, and may grow as the file is read. `remarks` only inform.
    """

    cuts: tuple[int, ...] = ()  # The samples that begin a later record, where a format says so without times.

    def __init__(
        self,
        path: Path,
        columns: Mapping[int, Column],
        scalars: Mapping[str, float],
        reading: Reading,
        notes: Sequence[str] = (),
    ) -> None:
        self.path, self.columns, self.scalars, self.reading = path, columns, scalars, reading
        self.notes = list(notes)
        self.remarks: list[str] = []
        self.calendars = {at: column.calendars[0] for at, column in columns.items() if column.calendars}
        self.timed = find_clocks(columns)
        self.clocks: dict[int, Clock] = {}
        while unread := {self._clock_position(at) for at in columns if at not in self.timed} - {None, *self.clocks}:
            self._read_clock(min(at for at in unread if at is not None))
        signals = {at: column for at, column in columns.items() if at not in self.timed}
        self.flags = find_flags(signals)
        if self.flags:
            listed = ", ".join(columns[at].name for at in self.flags)
            self.note(f"{listed}: passed over as flags; the signals are used whatever the flags say")
        self.channels = self._pair_up({at: column.name for at, column in signals.items() if at not in self.flags})
        if not self.channels:
            raise ValueError("; ".join([f"{path} holds no signal", *self.notes]))

    @abstractmethod
    def chunks(self, positions: Sequence[int]) -> Iterator[np.ndarray]:
        """These columns as saved, from start to end, as (rows, columns) arrays of any length."""

    def note(self, text: str) -> None:
        if (note := f"{self.path}: {text}") not in self.notes:
            self.notes.append(note)

    def clock(self, at: int) -> Clock | None:
        """The times of this column's rows."""
        position = self._clock_position(at)
        return None if position is None else self.clocks.get(position)

    def rate(self, at: int) -> float | None:
        """A column's rate. Where a setting and the times agree, the setting is the more exact."""
        clock, stated = self.clock(at), stated_rate(self.scalars, self.columns[at].name)
        measured = clock and clock.rate
        if not (clock and measured and stated):
            return stated or measured or self.reading.rate
        apart = abs(measured / stated - 1)
        unit_is_other = not clock.unit and apart > 0.1 and not clock.timeline.is_uneven
        return stated if apart < 1e-3 or unit_is_other else measured

    def lengths(self, at: int) -> tuple[int, ...]:
        """The samples in each of a column's records, or nothing if that is known only by reading it."""
        clock, length = self.clock(at), self.columns[at].length
        if clock:
            return clock.timeline.lengths
        return tuple(np.diff([0, *self.cuts, length]).tolist()) if length else ()

    def take_as_signal(self, at: int) -> None:
        """A ramp that was only guessed to be time orders and cuts nothing, once it is asked for."""
        if not self.columns[at].is_named:
            self.clocks.pop(at, None)

    def samples(self, positions: Sequence[int], with_time: bool = False) -> Iterator[np.ndarray]:
        """Columns of one clock, in order and evenly spaced, and if asked then the time."""
        clock = self.clock(positions[0])
        if not clock:
            return self._rows(positions)
        timed = with_time or clock.timeline.is_uneven
        dtype = complex if any(np.iscomplexobj(self.columns[at].head) for at in positions) else float
        chunks = clock.timeline.samples(self._rows(positions, clock.positions if timed else ()), dtype)
        return (chunk[:, : len(positions) + with_time] for chunk in chunks)

    def _rows(self, positions: Sequence[int], times: Sequence[int] = ()) -> Iterator[np.ndarray]:
        """Finite values as saved, and then the sum of the columns at `times`."""
        wanted, row, last = [*positions, *times], 0, np.empty(0)
        wraps = len(times) == 1 and times[0] in self.calendars and not self.calendars[times[0]].form
        for chunk in filter(len, self.chunks(wanted)):
            if not np.isfinite(chunk).all():
                down, across = np.argwhere(~np.isfinite(chunk))[0]
                place = f"{self.columns[wanted[across]].name}, sample {row + down + 1}"
                raise ValueError(f"{self.path}, {place}: {chunk[down, across]} is not a finite number")
            row += len(chunk)
            if times:
                time = chunk[:, len(positions) :].real.sum(1)
                if wraps:  # At midnight.
                    time = np.unwrap(np.r_[last, time], period=DAY)[len(last) :]
                    last = time[-1:]
                chunk = np.column_stack([chunk[:, : len(positions)], time])
            yield chunk

    def _clock_position(self, at: int) -> int | None:
        """Of the time columns that are as long as this one, the nearest and then the most telling."""
        column = self.columns[at]
        suitable = [other for other in self.timed if self.columns[other].length == column.length]
        return max(suitable, key=lambda other: kinship(self.columns[other].name, column.name), default=None)

    def _read_clock(self, found: int) -> None:
        """Survey a time column in each calendar that it may have, and keep the one that makes most sense."""
        positions = self._with_date(found)
        at, column = positions[0], self.columns[found]
        clocks, faults = [], []
        for calendar in self.columns[at].calendars or [None]:
            self.calendars |= {at: calendar} if calendar else {}
            try:
                timeline = survey(chunk[:, 0] for chunk in self._rows([], positions))
                clocks.append(Clock(column, positions, timeline, calendar))
            except ValueError as fault:
                faults.append(fault)
        if not clocks:
            raise faults[0]

        def oddness(clock: Clock) -> tuple[int, int]:
            return clock.timeline.is_uneven + len(clock.timeline.cuts), clock.timeline.order is not None

        clock = min(clocks, key=oddness)
        timeline = clock.timeline
        if any(oddness(other) == oddness(clock) and _differ(other, clock) for other in clocks):
            raise ValueError(
                f"{self.path}: the dates in {self.columns[at].name} may be day-first or month-first, and the rows "
                "do not settle it: save them year first, like 2024-03-01"
            )
        if not column.is_named and (timeline.setbacks or timeline.order is not None):
            self.timed.remove(found)  # It only began like time, as a sweep up and down does.
            return
        if timeline.setbacks and column.is_index:  # A counter that wraps.
            timeline = Timeline(lengths=(sum(len(chunk) for chunk in self.chunks([at])),))
            clock = replace(clock, timeline=timeline)
        if timeline.setbacks > max(FEW * sum(timeline.lengths), 1):
            raise ValueError(f"{self.path}: the rows are out of order, and {column.name} repeats: sort them into runs")
        self.calendars |= {at: clock.calendar} if clock.calendar else {}
        self.clocks[found] = clock

    def _with_date(self, at: int) -> tuple[int, ...]:
        """A column of dates and one of times of day are read together."""
        times = [other for other, calendar in self.calendars.items() if not calendar.form]
        days = [
            other for other in self.calendars if other not in times and not (self.columns[other].values % DAY).any()
        ]
        return (days[0], at) if days and at in times else (at,)

    def _pair_up(self, names: Mapping[int, str]) -> list[Channel]:
        pairs = complex_pairs(names)
        single = [at for at in names if not any(at in pair for pair in pairs)]
        if self.reading.iq:
            real = [at for at in single if not np.iscomplexobj(self.columns[at].head)]
            if len(real) % 2:
                raise ValueError(f"{self.path}: I and Q need an even number of channels, and it has {len(real)}")
            for at in range(0, len(real), 2):
                pairs[real[at], real[at + 1]] = f"IQ{at // 2 + 1}" if real[2:] else "IQ"
            single = [at for at in single if at not in real]
        channels = [Channel(name, pair) for pair, name in pairs.items()] + [Channel(names[at], (at,)) for at in single]
        return sorted(channels, key=lambda channel: channel.positions)


def _differ(one: Clock, other: Clock) -> bool:
    """Whether two readings of the dates would give different samples or rates."""
    a, b = one.timeline, other.timeline
    same_order = a.backwards == b.backwards and np.array_equal(np.asarray(a.order), np.asarray(b.order))
    return rates_differ(one.rate, other.rate) or a.lengths != b.lengths or not same_order


def rates_differ(one: float | None, other: float | None) -> bool:
    """False if either is not known."""
    return bool(one and other and not math.isclose(one, other, rel_tol=RATE_TOLERANCE))
