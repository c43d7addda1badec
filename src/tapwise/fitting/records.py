"""Recordings to fit to, and the segments of them whose errors count."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from tapwise.engine.arrays import Array, double
from tapwise.structures.levels import Level, measure


class Record(NamedTuple):
    """One experiment. Both signals are (samples, channels). A target of NaN is missing."""

    x: Array
    d: Array

    def aligned(self, delay: int) -> "Record":
        """The part in which x[n] stands beside d[n + delay]."""
        length = max(len(self.x) - abs(delay), 0)
        return Record(self.x[max(-delay, 0) :][:length], self.d[max(delay, 0) :][:length])


def joined(records: Sequence[Record]) -> Record:
    """End to end, for statistics in which time plays no part."""
    return records[0] if len(records) == 1 else Record(*map(np.concatenate, zip(*records, strict=True)))


def filled(d: Array) -> Array:
    """With straight lines across what is missing."""
    if not np.isnan(d).any():
        return d
    known = [np.flatnonzero(~np.isnan(channel)) for channel in d.T]
    lines = [
        np.interp(np.arange(len(d)), at, c[at]) if len(at) else 0 * d[:, 0] for at, c in zip(known, d.T, strict=True)
    ]
    return np.nan_to_num(np.array(lines).T)


def levels_of(records: Sequence[Record], centre: bool = True) -> tuple[Level, Level]:
    x, d = joined(records)
    return measure(x, centre), measure(filled(d), centre)


def require_samples(records: Sequence[Record], memory: int, equations: int, model: str, remedy: str) -> None:
    """Refuse records that leave fewer than so many samples once each has given `memory` to set the state."""
    if sum(max(len(x) - memory, 0) for x, _ in records) < max(equations, 1):
        samples = sum(len(x) for x, _ in records)
        needed = max(equations, 1) + memory * len(records)
        raise ValueError(f"x has {samples} usable samples, but {model} needs {needed}: {remedy}")


class Segment(NamedTuple):
    record: Record
    start: int
    stop: int

    def signals(self, lead: int = 0) -> Record:
        """Its own samples, after so many of those before it."""
        return Record(*(signal[self.start - lead : self.stop] for signal in self.record))


@dataclass(frozen=True)
class Records:
    """Segments of aligned records. Each has `memory` samples before it, which set a model's state."""

    segments: tuple[Segment, ...]
    memory: int

    @classmethod
    def whole(cls, records: Sequence[Record], memory: int) -> Self:
        return cls(tuple(Segment(each, memory, len(each.x)) for each in records if len(each.x) > memory), memory)

    @property
    def samples(self) -> int:
        return sum(stop - start for _, start, stop in self.segments)

    @property
    def outputs(self) -> int:
        return self.segments[0].record.d.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return double(self.segments[0].record.x.dtype)

    def signals(self) -> Iterator[Record]:
        """Each segment with the samples before it."""
        return (segment.signals(self.memory) for segment in self.segments)

    def excerpt(self, samples: int, count: int = 8) -> Self:
        """About so many samples, in `count` pieces unless the memory needs longer ones."""
        if self.samples <= 1.5 * samples:
            return self
        count = max(min(count, samples // max(8 * self.memory, 1)), 1)
        pieces = []
        for number, start, stop in excerpt_of([segment.signals() for segment in self.segments], samples, count):
            record, first, _ = self.segments[number]
            pieces.append(Segment(record, first + start, first + stop))
        return replace(self, segments=tuple(pieces))


def excerpt_of(records: Sequence[Record], samples: int, count: int) -> list[tuple[int, int, int]]:
    """(record, start, stop) of about so many samples: the loudest piece, and others spread over what is not silent."""
    length = max(samples // count, 1)
    pieces = []
    for number, (x, _) in enumerate(records):
        edges = np.linspace(0, len(x), max(round(len(x) / length), 1) + 1).astype(int).tolist()
        pieces += [(number, start, stop) for start, stop in pairwise(edges)]
    swings = np.zeros((len(pieces), 2))
    for swing, (number, start, stop) in zip(swings, pieces, strict=True):
        swing[:] = [filled(signal[start:stop]).var(0).sum() * (stop - start) for signal in records[number]]
    # A limiter lifts a quiet input, so a loud target is enough, but a missing one is of no use.
    alive = (swings >= 0.01 * np.quantile(swings, 0.95, axis=0)).any(1) & (swings[:, 1] >= 1e-12 * swings[:, 1].max())
    usual = min(length, max(stop - start for _, start, stop in pieces))  # records may be shorter than a piece
    spread = np.flatnonzero(alive)[np.linspace(0, alive.sum() - 1, max(samples // usual - 1, 1)).astype(int)]
    return [pieces[k] for k in sorted({*spread, (alive * swings[:, 0]).argmax()})]
