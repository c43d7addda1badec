"""Dividing records into what is fitted, what chooses among fits, and what scores the choice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record, Records, Segment, filled, joined
from tapwise.identification.excitation import changes
from tapwise.identification.repeats import Repeats
from tapwise.identification.signals import runs
from tapwise.structures.levels import Level, measure

CHOOSING_SHARE, SCORING_SHARE = 0.2, 0.15
PIECES, SHORTEST_PART = 400, 8
FEWEST_SAMPLES, FEWEST_CHANGES = 100, 12  # of novel input, for a split
FEW_RECORDS, SHORTEST_CYCLE, MOST_CYCLES = 4, 10_000, 8
MOST_COPIES = 32  # of a repeated input that the search uses
LONGEST_OPENING, FOLDS = 50, 4


def opening(length: int) -> int:
    """The first samples of a record, which set a model's state and are not scored."""
    return min(length // 8, LONGEST_OPENING)


@dataclass(frozen=True, eq=False)
class Split:
    """Parts are masks over the targets of all the records, end to end. All copies of an input lie in one part."""

    records: Sequence[Record]
    repeats: Repeats
    usable: Array  # the targets that have an input at the lags that matter
    fitting: Array
    choosing: Array
    scoring: Array
    in_sample: bool  # there is too little to split, and all parts are the whole

    @classmethod
    def of(cls, records: Sequence[Record], repeats: Repeats, hold_out: bool, lags: tuple[int, int] = (0, 0)) -> Self:
        whole, d = joined(records)
        usable = np.concatenate([_within(len(x), max(lags[1], 0), len(x) + min(lags[0], 0)) for x, _ in records])
        novel = np.flatnonzero(repeats.novel & usable)
        if not len(novel):
            usable[:], novel = True, np.flatnonzero(repeats.novel)
        x, d = (signal[novel] if len(novel) < len(signal) else signal for signal in (whole, filled(d)))
        if len(novel) < FEWEST_SAMPLES or min(changes(x), changes(whole)) < FEWEST_CHANGES:
            every = np.ones(len(usable), bool)
            return cls(records, repeats, usable, every, every, every, True)
        near = max(map(abs, lags)) < len(novel) / PIECES + 16
        # A few records may each be of another kind, so each is split. Of many, whole ones are held back.
        starts = np.cumsum([0, *(len(x) for x, _ in records[:-1])])
        groups = np.split(np.arange(len(novel)), np.searchsorted(novel, starts[1:]))
        if len(records) > FEW_RECORDS or min(map(len, groups)) < FEWEST_SAMPLES:
            groups = [np.arange(len(novel))]
        groups = [cycle for group in groups for cycle in np.array_split(group, _cycles(x[group[0] : group[-1] + 1]))]
        labels = np.zeros(len(usable), np.int8)
        for group in groups:
            own, signals = novel[group[0] : group[-1] + 1], ((x, d) if near else (d,))
            borders = _borders([signal[group[0] : group[-1] + 1] for signal in signals], SCORING_SHARE * hold_out)
            first = starts[np.searchsorted(starts, own[0], "right") - 1]
            labels[max(first, novel[group[0] - 1] + 1 if group[0] else 0) :], labels[own[borders[0]] :] = 0, 1
            labels[own[borders[1]] :] = 1 + hold_out
        labels = labels[repeats.origins]
        searched = np.arange(len(labels)) - repeats.origins < MOST_COPIES * (repeats.period or 1)
        return cls(records, repeats, usable, searched & (labels == 0), searched & (labels == 1), labels == 2, False)

    @cached_property
    def levels(self) -> tuple[Level, Level]:
        x, d = joined(list(self.segments(self.known).signals()))
        return measure(x), measure(filled(d))

    @cached_property
    def constant_error(self) -> float:
        """That of the mean on the choosing part, relative to the target's level."""
        return float(
            np.exp(np.log(filled(self.targets(self.choosing)).var(0) / self.levels[1].scale ** 2 + 1e-12).mean())
        )

    @property
    def alive(self) -> bool:
        return all(level.rms.any() for level in self.levels)

    @property
    def known(self) -> Array:
        """All that may be seen before the score is taken."""
        return self.fitting if self.in_sample else ~self.scoring

    @property
    def searched(self) -> Array:
        return self.fitting | self.choosing

    @property
    def everything(self) -> Array:
        return np.ones(len(self.usable), bool)

    def by_record(self, values: Array) -> list[Array]:
        return np.split(values, np.cumsum([len(x) for x, _ in self.records])[:-1])

    def novel(self, part: Array) -> int:
        """How many samples a part has, if repeats count once."""
        return int(np.count_nonzero(part & self._novel))

    @cached_property
    def _novel(self) -> Array:
        return self.repeats.novel & ~np.isnan(joined(self.records).d).all(1)

    @cached_property
    def novel_share(self) -> float:
        """Of the samples that are searched."""
        return self.novel(self.searched) / int(np.count_nonzero(self.searched))

    @cached_property
    def information(self) -> float:
        """About how many numbers can be learned from what is fitted. A step holds few, however long it lasts."""
        x, d = joined(self.records)
        samples = self.novel(self.fitting)
        return (
            min(samples, 20 + 10 * min(changes(x), changes(x[self.repeats.novel])) if self.in_sample else samples)
            * d.shape[1]
        )

    def penalty(self, size: int | Array) -> Array:
        """What multiplies the error of a model with so many parameters. In sample it is Schwarz's criterion."""
        values = self.information + 1
        return np.exp(np.minimum(self.in_sample * np.log(values) * np.asarray(size) / values, 100))

    def segments(self, part: Array, delay: int = 0, memory: int = 0) -> Records:
        """As much of a part as a model with this delay and memory has the inputs for."""
        segments = []
        for record, mask in zip(self.records, self.by_record(part), strict=True):
            aligned, shift = record.aligned(delay), max(delay, 0)
            edges = ((max(start - shift, memory), min(stop - shift, len(aligned.x))) for start, stop in runs(mask))
            segments += [Segment(aligned, start, stop) for start, stop in edges if start < stop]
        return Records(tuple(segments), memory)

    def leading(self) -> list[Record]:
        """Each record up to the end of what is fitted in it."""
        ends = {index: stop for index, _, stop in self.stretches(self.fitting)}
        return [Record(*(signal[:stop] for signal in self.records[index])) for index, stop in ends.items()]

    def judged(self, part: Array, lookahead: int = 0) -> Array:
        """The samples of a part on which every model is compared."""
        settled = np.concatenate(
            [_within(len(x), opening(len(x)), len(x) - max(lookahead, 0)) for x, _ in self.records]
        )
        return judged if (judged := part & self.usable & settled).any() else part

    def stretches(self, part: Array) -> Iterator[tuple[int, int, int]]:
        """(record, start, stop)."""
        return ((index, *run) for index, mask in enumerate(self.by_record(part)) for run in runs(mask))

    def targets(self, part: Array) -> Array:
        return np.concatenate([self.records[index].d[start:stop] for index, start, stop in self.stretches(part)])

    def folds(self, part: Array) -> list[Array]:
        """Equal shares of a part, for cross-validation."""
        novel, count = np.flatnonzero(self.repeats.novel & part), FOLDS
        labels = np.searchsorted(novel[len(novel) * np.arange(1, count) // count], self.repeats.origins, "right")
        return [part & (labels == fold) for fold in range(count)]

    def backwards(self) -> Self:
        return replace(self, records=[Record(filled(d), x) for x, d in self.records])


def _within(length: int, start: int, stop: int) -> Array:
    mask = np.zeros(length, bool)
    mask[start : max(stop, 0)] = True
    return mask


def _cycles(x: Array) -> int:
    """How often the three parts take turns. Where the level wanders, as in speech or a note, each needs every level."""
    swings = np.array([piece.var(0).sum() for piece in np.array_split(x, 16)])
    loud = np.quantile(swings, 0.9)
    wanders = np.count_nonzero((swings > 1e-6 * loud) & (swings < 0.1 * loud)) >= 4
    return int(np.clip(len(x) // SHORTEST_CYCLE, 1, MOST_CYCLES)) if wanders else 1


def _borders(signals: Sequence[Array], scored: float) -> Array:
    """Where choosing and scoring begin. Shares count only the pieces that are alive, so that no part is all silence."""
    length = len(signals[0])
    edges = np.unique(np.linspace(0, length, min(PIECES, length // 16) + 1).astype(int))
    alive = np.ones(len(edges) - 1)
    for signal in signals:
        swings = np.array([piece.var(0).sum() for piece in np.split(signal / (signal.std(0) + 1e-300), edges)[1:-1]])
        alive *= np.where(swings > 1e-4 * np.quantile(swings, 0.98), 1.0, 1e-3)
    shares = [(1 - scored) * (1 - CHOOSING_SHARE), 1 - scored]
    first, second = np.interp(shares, np.r_[0, np.cumsum(alive)] / alive.sum(), edges).round()
    second = np.clip(second, 3 * SHORTEST_PART, length - SHORTEST_PART)
    return np.array([np.clip(first, 2 * SHORTEST_PART, second - SHORTEST_PART), second], int)
