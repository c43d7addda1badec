"""What each column is for, whatever format it came from. Any column can still be chosen by name."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tapwise.io import names
from tapwise.io.blocks import blocks_of
from tapwise.io.clocks import Clock, find_clocks
from tapwise.io.columns import Column, Contents
from tapwise.io.reading import Reading as Reading
from tapwise.io.stacking import by_tag, by_turn
from tapwise.io.timeline import RATE_TOLERANCE

ROLES = {"number": "signal", "switch": "signal", "date": "time", "duration": "time"}


@dataclass(frozen=True)
class Channel:
    """One signal: the position of its column, or of its I and Q columns."""

    name: str
    positions: tuple[int, ...]


class Source:
    """Columns by position from 0, each with a role: signal, time, index, setting, flag, text or empty.

    `notes` say what was changed or left out. `remarks` only inform.
    """

    def __init__(self, path: Path, contents: Contents, reading: Reading) -> None:
        self.path, self.contents, self.reading = path, contents, reading
        self.notes, self.remarks = ([f"{path}: {text}" for text in each] for each in (contents.notes, contents.remarks))
        self.columns = [replace(c, origin=str(path), unit=c.unit or names.unit_in(c.name)) for c in contents.columns]
        self.roles = ["setting" if self._is_setting(c) else ROLES.get(c.kind, c.kind) for c in self.columns]
        self.clocks = [] if reading.time == "none" else self._find_clocks()
        self.tag_clocks: dict[int, Clock] = {}
        self._unstack()
        self._find_flags()
        self.channels = self._pair_up()

    def having(self, *roles: str) -> list[int]:
        return [at for at, role in enumerate(self.roles) if role in roles]

    def note(self, text: str) -> None:
        self.notes.append(f"{self.path}: {text}")

    def _is_setting(self, column: Column) -> bool:
        """One that is named as a rate or a period and has a single value throughout, or a lone cell of a table."""
        if column.kind != "number" or not names.is_setting(column.name):
            is_lone = column.locate and column.kind == "number" and np.isnan(column.values[1:3]).all()
            return bool(is_lone and np.isnan(column.values[1:]).all())
        values = {value for block in blocks_of(column.values) for value in np.unique(block[~np.isnan(block)])[:2]}
        if len(values) == 1:
            self.contents.settings[f"{names.split_unit(column.name)[0]} ({column.unit})"] = float(min(values).real)
        return len(values) == 1

    def _find_clocks(self) -> list[Clock]:
        """Give the roles of time and index, and return the clocks that are to order the rows."""
        wanted, labels = str(self.reading.time or ""), [column.name for column in self.columns]
        chosen = names.matches(wanted, labels) or [at for at in range(len(labels)) if wanted == str(at + 1)]
        if wanted and not chosen:
            raise ValueError(f"{self.path} has no column {wanted!r} for the time, but {', '.join(labels[:20])}")
        clocks = find_clocks({at: self.columns[at] for at in self.having("signal", "time")}, chosen)
        for clock in clocks:
            for at in clock.positions:
                self.roles[at] = "index" if clock.is_index else "time"
            if clock.is_guess and not (clock.is_dated or clock.column.name.startswith("column ")):
                self.note(f"{clock.column.name} rises steadily, so it is taken as a clock unless it is chosen by name")
        clocks = [clock for clock in clocks if clock.runs and (not chosen or set(chosen) & set(clock.positions))]
        for at in self.having("signal") if clocks else ():  # Some files repeat the times, unnamed, for each channel.
            if labels[at].startswith("column ") and _are_equal(self.columns[at], clocks[0].column):
                self.roles[at] = "time"
        if all(clock.is_index for clock in clocks):
            self._refuse_unread_times(chosen)
        return list(map(self._in_given_unit, clocks))

    def _refuse_unread_times(self, chosen: list[int]) -> None:
        for at in chosen or self.having("text"):
            column, cell = self.columns[at], next(iter(self.columns[at].labels), "")
            if chosen or names.TIME.fullmatch(names.meaning(column.name)[0]) or re.search(r"\d\d:\d\d", cell):
                raise ValueError(
                    f"{column.place(0)}: {repr(cell) if cell else 'it'} does not tell the time; write it like "
                    f"2024-03-01 14:30:00, or give {self.reading.option('time', 'none')} to take the rows as they come"
                )

    def _in_given_unit(self, clock: Clock) -> Clock:
        unit = self.reading.time_unit
        if not unit or clock.column.kind != "number" or clock.is_index or clock.unit == names.SECONDS[unit]:
            return clock
        if clock.unit:
            self.note(f"{clock.column.name} is taken in the unit given, {unit}, and not in its own")
        return replace(clock, unit=names.SECONDS[unit], is_dated=False)

    def _unstack(self) -> None:
        """Signals that take turns in the rows, under a tag or in columns of their own, each get their own times."""
        if not self.clocks or (clock := self.clocks[0]).is_index:
            return
        columns = [self.columns[at] for at in self.having("signal") if self.clock(at) is clock]
        if parts := by_tag(self.columns, columns, clock) or by_turn(columns):
            self.columns = [clock.column, *(replace(column.of_rows(rows), name=name) for name, column, rows in parts)]
            self.roles = [
                "time",
                *("signal" if np.isfinite(c.values[:]).sum() > 1 else "text" for c in self.columns[1:]),
            ]
            for at, (_, _, rows) in enumerate(parts, 1):
                self.tag_clocks[at] = replace(clock, column=clock.column.of_rows(rows))

    def _find_flags(self) -> None:
        """Columns of a few whole numbers named as the quality of the one before, and switches beside two signals."""

        def is_quality(at: int) -> bool:
            is_named = at - 1 in signals and names.is_flag_of(self.columns[at].name, self.columns[at - 1].name)
            values = np.unique(np.nan_to_num(self.columns[at].values[:].real)) if is_named else np.zeros(0)
            return 0 < len(values) <= 16 and not (values % 1).any()

        signals = self.having("signal")
        flags = list(filter(is_quality, signals))
        switches = [at for at in signals if self.columns[at].kind == "switch" and at not in flags]
        for at in flags + switches * (len(signals) - len(flags) - len(switches) >= 2):
            self.roles[at] = "flag"
            self.note(f"{self.columns[at].name} is passed over as a flag; the signals are used whatever it says")

    def _pair_up(self) -> list[Channel]:
        labels = {at: self.columns[at].name for at in self.having("signal")}
        pairs = names.complex_pairs(labels)
        if self.reading.iq or self.contents.is_iq:
            real = [
                at for at in labels if at not in sum(pairs, ()) and not np.iscomplexobj(self.columns[at].values[:1])
            ]
            if len(real) % 2:
                raise ValueError(f"{self.path}: I and Q need an even number of channels, and it has {len(real)}")
            for at in range(0, len(real), 2):
                pairs[real[at], real[at + 1]] = f"IQ{at // 2 + 1}" if real[2:] else "IQ"
        singles = {(at,): name for at, name in labels.items() if not any(at in pair for pair in pairs)}
        return [Channel(name, positions) for positions, name in sorted([*pairs.items(), *singles.items()])]

    def clock(self, at: int) -> Clock | None:
        """The times of a column's rows: of the clocks that are as long, the nearest and then the most telling."""
        column = self.columns[at]
        suitable = [clock for clock in self.clocks if len(clock.column.values) == len(column.values)]
        firsts = sorted(clock.positions[0] for clock in suitable if clock.unit == suitable[0].unit)
        if firsts[1:] and firsts[0] == 0 and len(set(np.diff([*firsts, len(self.columns)]))) == 1:  # Logs side by side.
            suitable = [clock for clock in suitable if clock.positions[0] == at - at % firsts[1]]
        nearest = max(suitable, key=lambda clock: names.kinship(clock.column.name, column.name), default=None)
        return self.tag_clocks.get(at, nearest)

    def rate(self, at: int) -> float | None:
        """A column's rate: the user's, or else that of its times. A setting that agrees with them is more exact."""
        given, clock = self.reading.rate, self.clock(at)
        own = stated = names.stated_rate(self.contents.settings, self.columns[at].name)
        if clock and not clock.is_index:
            own, name = clock.timeline.rate(clock.unit or 1), clock.column.name
            # A setting may explain times without a unit: they count ticks, or are in another unit than seconds.
            rates = [own / unit for unit in ([1] if clock.unit else names.SECONDS.values())]
            agrees = stated and np.isclose(rates, stated, 1e-3 + clock.timeline.doubt, 0).any()
            if stated and (agrees or (not clock.unit and own <= 1)):
                own = stated
            elif stated:
                self.note(f"a setting says {stated:.7g} Hz, but {name} gives {own:.7g} Hz, which is used")
            elif not (given or clock.unit) and own <= 0.1:
                self.note(f"{name} has no unit and is taken as seconds; {self.reading.option('time_unit')} gives one")
        if rates_differ(own, given):
            self.note(f"it is taken at the rate given, {given:.10g} Hz, and not at its own, {own:.10g} Hz")
        return given or own


def _are_equal(one: Column, other: Column) -> bool:
    return all(map(np.array_equal, blocks_of(one.values), blocks_of(other.values)))


def rates_differ(one: float | None, other: float | None) -> bool:
    """False if either is not known."""
    return bool(one and other and not math.isclose(one, other, rel_tol=RATE_TOLERANCE))
