"""A column of times, checked from end to end: its unit, its calendar and what must be done to the rows."""

import math
from dataclasses import dataclass

from tapwise.io.columns import Column, epoch_unit
from tapwise.io.dates import DAY, Calendar
from tapwise.io.names import SECONDS, meaning
from tapwise.io.timeline import Timeline

SPREADSHEET_DAYS = 36526, 54789  # Spreadsheets count days from 1900. These are the years 2000 and 2050.


@dataclass(frozen=True)
class Clock:
    """Time is the sum of the columns at `positions`: one, or a date and a time of day."""

    column: Column
    positions: tuple[int, ...]
    timeline: Timeline
    calendar: Calendar | None = None

    @property
    def unit(self) -> float | None:
        """In seconds, if the file shows it."""
        name, unit = meaning(self.column.name)
        if self.calendar:
            return 1.0
        return (
            SECONDS.get(unit)
            or SECONDS.get(name)
            or epoch_unit(self.column.values)
            or (DAY if self._counts_days else None)
        )

    @property
    def _counts_days(self) -> bool:
        """Dates that lost their format: a step of 0.000694 is a minute, where 0.001 is a millisecond."""
        step, name = self.timeline.step, meaning(self.column.name)[0]
        is_round = math.isclose(step, float(f"{step:.3g}"), rel_tol=1e-4)
        in_range = SPREADSHEET_DAYS[0] < self.timeline.begin < SPREADSHEET_DAYS[1]
        is_whole_seconds = math.isclose(step * DAY, round(step * DAY), rel_tol=1e-3)
        return in_range and ("date" in name or (is_whole_seconds and not is_round))

    @property
    def rate(self) -> float | None:
        return self.timeline.rate(self.unit or 1) if self.timeline.step and not self.column.is_index else None

    @property
    def begin(self) -> float | None:
        """The first time in seconds since 1970, if it is a date."""
        unit = bool(self.calendar.form) if self.calendar else epoch_unit(self.column.values)
        return self.timeline.begin * unit if unit else None

    def notes(self) -> list[str]:
        timeline, name, notes = self.timeline, self.column.name, []
        if timeline.backwards or timeline.order is not None:
            notes.append(f"the rows are put in order of {name}")
        if timeline.cuts:
            cause = "jumps and steps back" if timeline.setbacks else "gaps"
            records = f"{len(timeline.lengths):,} records, of which the first has {timeline.lengths[0]:,} samples"
            notes.append(f"{cause} in {name} cut it into {records}")
        if timeline.is_uneven:
            at = f" at {self.rate:.7g} Hz" if self.rate else ""
            notes.append(f"{name} is uneven, so the rows are resampled to {sum(timeline.lengths):,} samples{at}")
        if self.rate and not self.unit and SPREADSHEET_DAYS[0] < timeline.begin < SPREADSHEET_DAYS[1]:
            notes.append(f"{name} is taken as seconds; if it holds a spreadsheet's dates, call it 'date'")
        return notes
