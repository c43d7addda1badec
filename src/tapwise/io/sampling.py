"""From columns and their times to samples on one even grid. What was not measured stays NaN."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from tapwise.io.blocks import Vector, taken
from tapwise.io.clocks import Clock
from tapwise.io.columns import Column
from tapwise.io.shapes import held, interpolated, is_logged_on_change, is_smooth, is_stepped
from tapwise.io.timeline import WINDOW

Span = Literal["any", "all", "target"]  # The times at which any of the logs runs, all of them, or the target's.


@dataclass(frozen=True)
class Track:
    """A chosen column, with the times and the rate of its rows."""

    column: Column
    clock: Clock | None
    rate: float | None
    is_input: bool = False

    def values(self) -> Vector:
        """In order of time."""
        values = self.column.checked
        rows = self.clock.timeline.rows if self.clock else range(len(values))
        if self.clock and len(rows) < len(values) and len(lone := np.setdiff1d(np.where(~np.isnan(values[:])), rows)):
            raise ValueError(f"{self.column.place(lone[0])}: this row has no {self.clock.column.name}; give it one")
        return taken(values, rows)


@dataclass(frozen=True)
class Sampling:
    """A vector for each track. Lost samples take no place in the vectors: `gaps` says where they were."""

    vectors: list[Vector]
    rate: float | None
    gaps: dict[int, int]  # As a Timeline has them.
    rows: range | np.ndarray | None  # The row of each sample, where the two correspond.
    clock: Clock | None = None
    times: Vector | None = None  # In the clock's unit.
    notes: Sequence[str] = ()


def sample(tracks: Sequence[Track], span: Span = "any") -> Sampling:
    """Rows at even steps are samples as they are. Others, and those of several logs, are placed by their times."""
    clock, rate = tracks[0].clock, tracks[0].rate
    if not clock:
        return Sampling([track.values() for track in tracks], rate, {}, range(len(tracks[0].column.values)))
    timeline, times = clock.timeline, clock.column.values
    clocks = dict.fromkeys(track.clock for track in tracks if track.clock)
    notes = [
        f"{c.column.origin}: the rows are put in order of {c.column.name}" for c in clocks if c.timeline.is_reordered
    ]
    is_one_log = all(other is clock or np.array_equal(other.column.values[:], times[:]) for other in clocks)
    if not (is_one_log and timeline.is_even):
        logs = [Log(track, is_one_log) for track in tracks]
        if not (is_one_log and timeline.wandering) or all(log.is_stepped or log.is_smooth for log in logs):
            return _placed(logs, span, notes)
        timeline = timeline.wandering
        rate = timeline.rate(clock.unit or 1) if rate == clock.timeline.rate(clock.unit or 1) else rate
        notes.append(f"{clock.column.origin}: the steps are uneven and the signals not smooth, so each row is a sample")
    rows, gaps = clock.timeline.rows, timeline.gaps
    if gaps:
        counts = (
            f"gaps: {len(gaps):,}, lost rows: {sum(gaps.values()):,}, records: {list(gaps.values()).count(0) + 1:,}"
        )
        notes.append(f"{clock.column.place(rows[min(gaps)])}: the first gap ends here ({counts})")
    return Sampling([track.values() for track in tracks], rate, gaps, rows, clock, taken(times, rows), notes)


class Log:
    """A track in memory, with times in seconds that never step back."""

    def __init__(self, track: Track, may_restart: bool) -> None:
        assert track.clock
        self.track, self.clock, self.values = track, track.clock, track.values()[:]
        timeline, unit = self.clock.timeline, self.clock.unit or 1
        if timeline.restarts and not may_restart:
            raise ValueError(f"{track.column.origin}: its time steps back, so it cannot be joined to other times")
        self.step = 1 / track.rate if track.rate and self.clock.unit and not timeline.is_even else timeline.step * unit
        self.times = taken(self.clock.column.values, timeline.rows)[:] * unit
        steps = np.diff(self.times, prepend=self.times[0])
        self.times += np.cumsum(np.where(steps < 0, self.step - steps, 0))
        self.is_on_change = not timeline.restarts and is_logged_on_change(self.times, self.values)
        self.is_even, self.gaps = (False, {}) if self.is_on_change else (timeline.is_even, timeline.gaps)
        self.rate = track.rate
        if self.is_on_change:  # Its usual step says how often the value moves, and not how often it was looked at.
            self.step = max(steps[steps > 0].min(), np.median(steps) / 60)
            self.rate = float(f"{1 / self.step:.7g}")
        self.is_stepped, self.is_smooth = is_stepped(self.values), is_smooth(self.times, self.values)
        edges = [0, *(row for row, lost in self.gaps.items() if not lost), len(self.times)]
        self.records = [self._grid(start, stop) for start, stop in pairwise(edges)]

    def _grid(self, start: int, stop: int) -> np.ndarray:
        """The times of a record's samples, lost ones included. Even rows shed their jitter, but keep their drift."""
        times = self.times[start:stop]
        if not self.is_even:
            return times[0] + self.step * np.arange(int((times[-1] - times[0]) / self.step + 0.1) + 1)
        ticks = np.cumsum([1 + self.gaps.get(row, 0) for row in range(start, stop)]) - 1
        knots = np.r_[0 : len(times) - 1 : WINDOW, len(times) - 1]
        grid = np.interp(np.arange(ticks[-1] + 1), ticks[knots], times[knots])
        times[:] = grid[ticks]
        return grid

    def on(self, grid: np.ndarray, step: float) -> tuple[np.ndarray, str]:
        """The values at these times, and what was done to get them."""
        times, values, is_known = self.times, self.values, ~np.isnan(self.values)
        middles = (grid[1:] + grid[:-1]) / 2
        # Even rows keep their usual offset from the grid, or those midway between samples would go either way.
        turns = np.exp(2j * np.pi * (times - grid[np.searchsorted(middles, times)]) / step)
        offset = step * np.angle(turns.sum()) / (2 * np.pi) if self.is_even else 0
        nearest = np.searchsorted(middles, times - offset)
        distances = abs(times - offset - grid[nearest]) / step
        rows = np.flatnonzero((distances < 0.6) & is_known)
        rows = rows[np.argsort(-distances[rows], kind="stable")]  # Of several, the closest is written last.
        result = np.full(len(grid), np.nan, values.dtype)
        result[nearest[rows]] = values[rows]

        # Nothing is carried across a gap or an empty cell, or beyond the ends.
        is_bridged = is_known & np.r_[is_known[1:], self.is_on_change]
        is_bridged[[row - 1 for row in self.gaps]] = False
        before = np.searchsorted(times, grid + 0.1 * step, "right") - 1
        is_covered = (before >= 0) & is_bridged[before]
        is_slower = self.step > 1.5 * step
        is_needed = is_slower and self.track.is_input  # A target can do without the samples between its readings.
        is_off_grid = not (self.is_even or is_slower) and np.mean(distances[rows] < 0.1) < 0.9
        is_held = self.is_on_change or (self.is_stepped and (is_slower or not self.is_even))
        if self.is_smooth and (is_needed or is_off_grid) and not is_held:
            return np.where(is_covered, interpolated(times, values, grid), result), "interpolated"
        if is_held or is_needed:
            return np.where(is_covered, held(times, values, grid, before), result), "held between its rows"
        dropped = np.sum(is_known & (times >= grid[0]) & (times <= grid[-1])) - np.sum(~np.isnan(result))
        return result, "put at the nearest times" + f", which leaves out {dropped:,} rows" * bool(dropped > 0)


def _placed(logs: Sequence[Log], span: Span, notes: list[str]) -> Sampling:
    """On the grid of the log with the shortest step."""
    lead = [log for log in logs if log.step < 1.01 * min(each.step for each in logs)][-1]
    origins = " and ".join(dict.fromkeys(log.track.column.origin for log in logs))
    begins, ends = np.transpose([(log.times[0], log.times[-1]) for log in logs])
    shared = max(begins), min(np.where([log.is_on_change for log in logs], max(ends), ends))
    if shared[0] > shared[1]:
        raise ValueError(f"{origins}: the signals share no times, as one begins {shared[0] - shared[1]:.6g} s too late")
    begin, end = {"any": (min(begins), max(ends)), "all": shared, "target": (begins[-1], ends[-1])}[span]
    step, records = lead.step, list(lead.records)
    early, late = (min(int(time / step + 0.1), 1 << 24) for time in (records[0][0] - begin, end - records[-1][-1]))
    records[0] = np.r_[records[0][0] + step * np.arange(-early, 0), records[0]]
    records[-1] = np.r_[records[-1], records[-1][-1] + step * np.arange(1, late + 1)]
    records = [each[abs(each - each.clip(begin, end)) < 0.4 * step] for each in records]
    grid = np.concatenate(records)

    vectors, treatments = zip(*(log.on(grid, step) for log in logs), strict=True)
    for vector, log in zip(vectors, logs, strict=True):
        if span == "target" and log.track.is_input:  # It is silent where its log does not run.
            vector[np.isnan(vector) & ((grid < log.times[0]) | (grid > log.times[-1]))] = 0
    gaps = {int(at): 0 for at in np.cumsum(list(map(len, records))) if 0 < at < len(grid)}
    said = "; ".join(f"{log.track.column.name} is {text}" for log, text in zip(logs, treatments, strict=True))
    note = f"{origins}: resampled by the times to {len(grid):,} samples in {len(gaps) + 1:,} record(s); {said}"
    times = grid / (lead.clock.unit or 1)
    return Sampling(list(vectors), lead.rate, gaps, None, lead.clock, times, [*notes, note])
