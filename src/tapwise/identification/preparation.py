"""From the records as given to pieces that can be fitted, with a note for all that was done to them."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record
from tapwise.identification.outliers import note_on, without_gross_values
from tapwise.identification.signals import Samples, cut_at_gaps, in_words, rows_with, where
from tapwise.signals.carrier import without_carrier_offsets

FEWEST_SAMPLES = 24


@dataclass
class Prepared:
    """The last `tests` pieces are those of the test record."""

    pieces: list[Record]
    places: list[Samples]
    tests: int
    several: bool  # whether there was more than one record to fit
    notes: list[str] = field(default_factory=list)

    @property
    def training(self) -> list[Record]:
        return self.pieces[: len(self.pieces) - self.tests]

    @classmethod
    def of(cls, records: list[Record], test: Record | None, rate: float | None) -> Self:
        notes: list[str] = []
        pieces, places = _cleaned(records, "", notes)
        test_pieces, test_places = _cleaned([test], "test ", notes) if test else ([], [])
        prepared = cls(pieces + test_pieces, places + test_places, len(test_pieces), len(records) > 1, notes)
        if np.iscomplexobj(pieces[0].x):
            targets, offsets = without_carrier_offsets(prepared.pieces)
            prepared.pieces = [piece._replace(d=d) for piece, d in zip(prepared.pieces, targets, strict=True)]
            if offset := max(offsets, key=abs):
                amount = f"{offset * rate:.4g} Hz" if rate else f"{offset:.4g} cycles a sample"
                notes.append(
                    f"The target's carrier frequency is off by {amount}. That was taken out, and the model has none."
                )
        return prepared

    def leave_out(self, masks: list[Array]) -> None:
        """Make these targets of the training pieces missing."""
        pairs = list(zip(self.training, masks, strict=True))
        values = np.concatenate([d[mask] for (_, d), mask in pairs])
        places = where([rows_with(mask) for mask in masks], self.places[: len(masks)])
        self.notes.append(note_on(values, places, "target", self.several))
        self.pieces[: len(masks)] = [Record(x, np.where(mask, np.nan, d)) for (x, d), mask in pairs]


def _cleaned(records: list[Record], prefix: str, notes: list[str]) -> tuple[list[Record], list[Samples]]:
    clean, several = without_gross_values(records), len(records) > 1
    for side, role in enumerate((f"{prefix}input", f"{prefix}target")):
        gaps = [np.isnan(record[side]) for record in records]
        if places := where([rows_with(gap) for gap in gaps]):
            effect = "Those were left out." if side else "The record was cut there."
            notes.append(f"The {role} is missing at {in_words(places, several)}. {effect}")
        removed = [np.isnan(record[side]) & ~gap for record, gap in zip(clean, gaps, strict=True)]
        if places := where([rows_with(mask) for mask in removed]):
            values = np.concatenate([record[side][mask] for record, mask in zip(records, removed, strict=True)])
            notes.append(note_on(values, places, role, several))
    pieces, places = cut_at_gaps(clean)
    known = sum((np.count_nonzero(~np.isnan(d), axis=0) for _, d in pieces), np.zeros(records[0].d.shape[1], int))
    if known.min() < FEWEST_SAMPLES:
        raise ValueError(
            f"{prefix}x and d have {known.min()} usable samples, but identify needs at least {FEWEST_SAMPLES}"
        )
    return pieces, places
