"""One whole run on clean records: the folds, the search, and the decision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tapwise.engine.arrays import Array, real_view
from tapwise.filters.base import Filter
from tapwise.filters.committee import Committee
from tapwise.fitting.records import Record
from tapwise.identification.committee import Finalists, Verdict, best_linear, decide, on_whole_records
from tapwise.identification.folds import FOLDS, Folds
from tapwise.identification.lag import strongest_response
from tapwise.identification.members.base import complete_records, is_linear
from tapwise.identification.members.linear import LinearMember, Window
from tapwise.identification.options import Options
from tapwise.identification.preparation import Pieces
from tapwise.identification.repeats import Repeats, find_repeats
from tapwise.identification.search import Pool, Search, search

MOST_FITTED = 120_000  # targets, at effort 1


@dataclass(frozen=True)
class Outcome:
    folds: Folds  # what was fitted
    repeats: Repeats
    search: Search
    finalists: Finalists
    model: Verdict

    @classmethod
    def of(cls, pieces: Pieces, options: Options, report: Callable[[float], None]) -> Self:
        repeats = find_repeats(pieces.records)
        folds = Folds.of(pieces.records, pieces.places, repeats)
        peak, options = strongest_response(folds, options)
        folds = folds.excerpt(int(MOST_FITTED * max(options.effort, 0.25) / folds.d.shape[1]), 12, peak)
        if constant_signal(folds.records):
            offset = LinearMember(Window(0, 1, 1.0, 1.0), folds, None)
            found = Search([Pool(folds, FOLDS - 1, False, [offset])], options, 0, False)
            pools = found.pools
        else:
            pools = on_whole_records(found := search(folds, peak, options, report), folds)
        if not pools:
            raise ValueError("the record is too short, or the model too large, for the delay and sizes that were given")
        finalists = Finalists.of(pools)
        return cls(folds, repeats, found, finalists, decide(finalists, options.average and not options.fixes_size))

    @property
    def response(self) -> Array:
        return np.tensordot(self.model.shares, [member.response for member in self.model.members], 1)

    def linear(self) -> Verdict:
        if len(self.model.members) == 1 and is_linear(self.model.members[0]):
            return self.model
        return best_linear(self.search, self.folds)


def constant_signal(records: Sequence[Record]) -> str:
    """The role of a signal in which no channel ever changes, if there is one."""
    for role, signals in zip(("input", "target"), zip(*records, strict=True), strict=True):
        values = real_view(np.concatenate(signals))
        if not (np.fmax.reduce(values) > np.fmin.reduce(values)).any():
            return role
    return ""


def as_filter(verdict: Verdict, records: Sequence[Record], flat: bool) -> Filter:
    if len(verdict.members) == 1:
        return verdict.members[0].as_filter(records, flat)
    lookahead = max(0, *(-member.first_lag for member in verdict.members))
    early = [record.aligned(-lookahead) for record in records if len(record.x) > lookahead]
    members = [member.as_filter(early, flat, lookahead) for member in verdict.members]
    return Committee(members, verdict.shares, delay=-lookahead).adopt(members, complete_records(records, flat))
