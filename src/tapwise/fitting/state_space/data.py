"""The records that a state-space model is fitted to, laid end to end so that one call of a kernel covers them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record, filled

SHORTEST_OPENING = 400  # samples


@dataclass(frozen=True, eq=False)
class Data:
    """Real signals of order one, (samples, channels). A target of NaN is missing, or held out."""

    x: Array
    d: Array
    edges: Array  # where each record begins, and where the last ends
    delay: int = 0  # by which the input has already been shifted

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        x, d = (np.ascontiguousarray(np.concatenate(signals), float) for signals in zip(*records, strict=True))
        return cls(x, d, np.cumsum([0, *(len(record.x) for record in records)]))

    @cached_property
    def known(self) -> Array:
        return ~np.isnan(self.d)

    @cached_property
    def counts(self) -> Array:
        """Of each target's known samples."""
        return self.known.sum(0)

    @property
    def values(self) -> int:
        return int(self.counts.sum())

    @property
    def longest(self) -> int:
        return int(np.diff(self.edges).max())

    @property
    def records(self) -> list[Record]:
        return [Record(self.x[start:stop], self.d[start:stop]) for start, stop in pairwise(self.edges)]

    def openings(self, share: float) -> Self:
        """The first part of each record, which has the record's first state and this share of its known targets."""
        if share > 2 / 3:
            return self
        records = []
        for x, d in self.records:
            seen = np.cumsum(~np.isnan(d).all(1))
            stop = np.searchsorted(seen, max(share * seen[-1], SHORTEST_OPENING)) + 1
            records.append(Record(x[:stop], d[:stop]))
        return replace(self.of(records), delay=self.delay)

    def stretches(self) -> Iterator[Record]:
        """The parts without long gaps in the target, with straight lines across the short ones."""
        for x, d in self.records:
            if len(at := np.flatnonzero(~np.isnan(d).all(1))) > 1:
                gaps = np.diff(at)
                for part in np.split(at, 1 + np.flatnonzero(gaps > 4 * np.median(gaps))):
                    yield Record(x[part[0] : part[-1] + 1], filled(d[part[0] : part[-1] + 1]))
