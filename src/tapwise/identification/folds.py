"""The records, cut into the blocks that cross-validation holds out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record, Records, Segment, excerpt_of, filled, joined
from tapwise.identification.excitation import changes
from tapwise.identification.repeats import Repeats
from tapwise.identification.signals import Samples, opening
from tapwise.signals.outliers import runs

FOLDS = 5
BLOCKS, MOST_BLOCKS = 10, 120
LONGEST_BLOCK = 400  # samples. Longer blocks are divided, so that an excerpt has a part of each fold.
LONGEST_STEADY_BLOCK = 100  # likewise for a step test, lest one block hold all of a transient
FEWEST_SAMPLES, FEWEST_CHANGES = 100, 12  # of new input, for a block to hold input that the others do not
PIECES = 400  # in which the signals' activity is measured


@dataclass(frozen=True, eq=False)
class Folds:
    """Arrays and masks run over the samples of all the records, end to end. Block k lies in fold k % FOLDS."""

    records: Sequence[Record]
    places: Sequence[Samples]  # where each record came from
    blocks: Array  # for each sample. The opening of a record sets a model's state, is never held out, and has -1.
    values: int  # how many targets are known, if copies of a repeated input count once
    in_sample: bool  # whether the input changes so seldom that a held-out block has no input of its own
    period: int  # of an input that repeats, or 0

    @classmethod
    def of(cls, records: Sequence[Record], places: Sequence[Samples], repeats: Repeats) -> Self:
        """All copies of a repeated input lie in one block."""
        (x, d), novel = joined(records), repeats.novel
        in_sample = bool(novel.sum() < FEWEST_SAMPLES or min(changes(x), changes(x[novel])) < FEWEST_CHANGES)
        longest = LONGEST_STEADY_BLOCK if in_sample else LONGEST_BLOCK
        count = BLOCKS * int(np.clip(novel.sum() // (BLOCKS * longest), 1, MOST_BLOCKS // BLOCKS))
        weights = novel * (1 if in_sample else _activity(x) * _activity(filled(d)))
        blocks = np.where(_openings(records), -1, _blocks(records, weights, count)[repeats.origins])
        return cls(records, places, blocks, int(np.count_nonzero(~np.isnan(d[novel]))), in_sample, repeats.period)

    @cached_property
    def d(self) -> Array:
        return joined(self.records).d

    @cached_property
    def edges(self) -> Array:
        """Where each record begins, and where the last ends."""
        return np.cumsum([0, *(len(x) for x, _ in self.records)])

    @cached_property
    def changes(self) -> float:
        return sum(changes(x) for x, _ in self.records[:PIECES])

    def held_out(self, fold: int | None) -> Array:
        """None holds nothing out."""
        return (self.blocks >= 0) & (self.blocks % FOLDS == fold)

    def by_record(self, values: Array) -> list[Array]:
        return np.split(values, self.edges[1:-1])

    def segments(self, part: Array, delay: int = 0, memory: int = 0) -> Records:
        """As much of a part as an FIR model with this delay and memory has the inputs for."""
        segments = []
        for record, mask in zip(self.records, self.by_record(part), strict=True):
            aligned, shift = record.aligned(delay), max(delay, 0)
            edges = ((max(start - shift, memory), min(stop - shift, len(aligned.x))) for start, stop in runs(mask))
            segments += [Segment(aligned, start, stop) for start, stop in edges if start < stop]
        return Records(tuple(segments), memory)

    def excerpt(self, samples: int, pieces: int, delay: int = 0) -> Self:
        """About so many samples. Each piece is a record of its own, and is longer by the delay that it must allow."""
        if len(self.d) <= 1.5 * samples + abs(delay) * pieces:
            return self
        records, places, taken = [], [], []
        for number, start, stop in excerpt_of(self.records, samples, pieces):
            record, start = self.records[number], max(start - abs(delay), 0)
            origin, first, _ = self.places[number]
            records.append(Record(record.x[start:stop], record.d[start:stop]))
            places.append(Samples(origin, first + start, first + stop))
            taken.append(self.edges[number] + np.arange(start, stop))
        chosen = np.concatenate(taken)
        blocks = self.blocks[chosen]
        if np.bincount(blocks[blocks >= 0] % FOLDS, minlength=FOLDS).min() < len(blocks) / FOLDS / 2:
            blocks = _blocks(records, np.ones(len(blocks)), BLOCKS)  # the pieces have missed a fold
        blocks = np.where(_openings(records), -1, blocks)
        values = min(self.values, int(np.count_nonzero(~np.isnan(self.d[chosen]))))
        return replace(self, records=records, places=places, blocks=blocks, values=values)


def _openings(records: Sequence[Record]) -> Array:
    """A mask of the samples up to each record's first few known targets."""
    counts = (np.cumsum(~np.isnan(d).all(1)) for _, d in records)
    return np.concatenate([seen <= opening(seen[-1]) for seen in counts])


def _blocks(records: Sequence[Record], weights: Array, count: int) -> Array:
    """So many blocks, with equal shares of the weight of the samples that can be held out."""
    weights = weights * ~_openings(records) * ~np.isnan(joined(records).d).all(1)
    before = (np.cumsum(weights) - weights) / (weights.sum() or 1)
    return np.minimum(before * count, count - 1).astype(np.int8)


def _activity(signal: Array) -> Array:
    """1 where a signal moves, and nearly 0 in silence, so that no fold is all silence."""
    edges = np.unique(np.linspace(0, len(signal), min(PIECES, len(signal) // 16) + 1).astype(int))
    variances = signal.var(0) + 1e-300
    swings = np.array([np.sum(signal[start:stop].var(0) / variances) for start, stop in pairwise(edges)])
    return np.repeat(np.where(swings > 1e-4 * np.quantile(swings, 0.98), 1.0, 0.05), np.diff(edges))
