"""From the records as given to pieces that can be fitted, with a note for all that was done to them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record, excerpt_of
from tapwise.identification.signals import Samples, cut_at_gaps, in_words, rows_with, where
from tapwise.signals.carrier import without_carrier_offsets
from tapwise.signals.clock import clock_offset, on_input_clock

FEWEST_SAMPLES, MOST_SAMPLES = 24, 1 << 20
ROLES = ("input", "target")


@dataclass
class Pieces:
    """The stretches of some records that have an input throughout, and where each came from."""

    records: list[Record]
    places: list[Samples]
    several: bool  # whether they are from more than one record
    prefix: str  # of the signals' names

    @classmethod
    def of(cls, records: list[Record], prefix: str, notes: list[str]) -> Self:
        several = len(records) > 1
        for side, effect in enumerate(("The record was cut there.", "Those were left out.")):
            if gaps := where([rows_with(np.isnan(record[side])) for record in records]):
                notes.append(f"The {prefix}{ROLES[side]} is missing at {in_words(gaps, several)}. {effect}")
        return cls(records, [Samples(k, 0, len(x)) for k, (x, _) in enumerate(records)], several, prefix).cut()

    def cut(self) -> Self:
        """At the gaps in the input."""
        cut = self._taken(cut_at_gaps(self.records)[1])
        known = np.sum([np.count_nonzero(~np.isnan(d), axis=0) for _, d in cut.records], axis=0)
        if (fewest := int(np.min(known))) < FEWEST_SAMPLES:
            raise ValueError(
                f"{self.prefix}x and d have {fewest} usable samples, but identify needs at least {FEWEST_SAMPLES}"
            )
        return cut

    def shortened(self) -> Self:
        if sum(len(x) for x, _ in self.records) <= 1.5 * MOST_SAMPLES:
            return self
        return self._taken([Samples(*place) for place in excerpt_of(self.records, MOST_SAMPLES, 6)])

    def without(self, side: int, masks: list[Array]) -> tuple[Self, str]:
        """With these inputs (side 0) or targets (side 1) missing, and a note that says so."""
        values = np.concatenate([record[side][mask] for record, mask in zip(self.records, masks, strict=True)])
        at = in_words(where([rows_with(mask) for mask in masks], self.places), self.several)
        signal = f"The {self.prefix}{ROLES[side]}"
        if len(values) == 1:
            note = f"{signal} has an outlier at {at}, which was left out."
        elif (values == values[0]).all():
            note = f"{signal} is {values[0]:g} at {at}. That was taken for a marker of bad values, and left out."
        else:
            note = f"{signal} has {len(values):,} outliers at {at}, which were left out."
        records = [
            record._replace(**{Record._fields[side]: np.where(mask, np.nan, record[side])})
            for record, mask in zip(self.records, masks, strict=True)
        ]
        return type(self)(records, self.places, self.several, self.prefix).cut(), note

    def _taken(self, stretches: list[Samples]) -> Self:
        records = [Record(*(signal[start:stop] for signal in self.records[k])) for k, start, stop in stretches]
        places = [
            Samples(self.places[k].record, self.places[k].start + start, self.places[k].start + stop)
            for k, start, stop in stretches
        ]
        return type(self)(records, places, self.several, self.prefix)


@dataclass
class Prepared:
    training: Pieces
    test: Pieces | None
    notes: list[str]

    @classmethod
    def of(cls, records: list[Record], tests: list[Record], rate: float | None) -> Self:
        notes: list[str] = []
        training = Pieces.of(records, "", notes).shortened()
        test = Pieces.of(tests, "test ", notes) if tests else None
        pieces = training.records + (test.records if test else [])
        if np.iscomplexobj(pieces[0].x):
            targets, offsets = without_carrier_offsets(pieces)
            pieces = [piece._replace(d=d) for piece, d in zip(pieces, targets, strict=True)]
            if offset := max(offsets, key=abs):
                amount = f"{offset * rate:.4g} Hz" if rate else f"{offset:.4g} cycles a sample"
                notes.append(
                    f"The target's carrier frequency is off by {amount}. That was taken out, and the model has none."
                )
        offsets = [clock_offset(x, d) for x, d in pieces]
        if offset := max(offsets, key=abs):
            pieces = [Record(x, on_input_clock(d, k) if k else d) for (x, d), k in zip(pieces, offsets, strict=True)]
            notes.append(
                f"The target's sample clock is off by {1e6 * offset:.3g} ppm. It was resampled to the input's clock."
            )
        training.records = pieces[: len(training.records)]
        if test:
            test.records = pieces[len(training.records) :]
        return cls(training, test, notes)
