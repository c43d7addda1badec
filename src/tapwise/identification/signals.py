"""Checking the records that `identify` and `compare` are given, and cutting them where the input has gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record
from tapwise.signals.checks import block, channels, check_finite, each_record, precision
from tapwise.signals.outliers import runs

MOST_CHANNELS, SHORTEST_PIECE, LONGEST_OPENING = 16, 8, 50


class Samples(NamedTuple):
    """A stretch of one of the records, as the user numbers them."""

    record: int
    start: int
    stop: int


def checked(given: Sequence[tuple[Array, Array]], like: Record | None = None, prefix: str = "") -> list[Record]:
    """In double precision, with the channels of the first record or of `like`. NaN is allowed."""
    x, d = like or given[0]
    dtype = like.x.dtype if like else np.result_type(precision(*(s for pair in given for s in pair)), np.float64)
    inputs, outputs = channels(x), channels(d)
    if max(inputs, outputs) > MOST_CHANNELS:
        raise ValueError(f"identify takes at most {MOST_CHANNELS} inputs and {MOST_CHANNELS} targets")

    def check(x: Array, d: Array) -> Record:
        record = Record(block(prefix + "x", x, dtype, inputs), block(prefix + "d", d, dtype, outputs))
        if len(record.x) != len(record.d):
            raise ValueError(f"{prefix}x has {len(record.x)} samples but {prefix}d has {len(record.d)}")
        x, d = (np.where(gaps, 0, s) if (gaps := np.isnan(s)).any() else s for s in record)
        check_finite(x, d)
        return record

    return each_record(check, given)


def rows_with(mask: Array) -> Array:
    """The samples at which a mask holds for any channel."""
    return np.logical_or.reduce(mask, axis=1)


def opening(length: int) -> int:
    """How many samples at the start of a record set a model's state, and are not scored."""
    return min(length // 8, LONGEST_OPENING)


def cut_at_gaps(records: Sequence[Record]) -> tuple[list[Record], list[Samples]]:
    """The pieces that have an input throughout and some target, and where each lies."""
    places = [
        Samples(index, start, stop)
        for index, (x, d) in enumerate(records)
        for start, stop in runs(~rows_with(np.isnan(x)))
        if stop - start >= SHORTEST_PIECE and not np.isnan(d[start:stop]).all()
    ]
    return [Record(*(signal[start:stop] for signal in records[index])) for index, start, stop in places], places


def in_words(places: Sequence[Samples], several: bool, most: int = 4) -> str:
    """Such as 'samples 3,000 and 3,100 to 3,125', where the last number is one past the end."""
    named = [
        (f"{start:,}" if stop == start + 1 else f"{start:,} to {stop:,}") + f" of record {record + 1}" * several
        for record, start, stop in places[:most]
    ]
    named += [f"{len(places) - most:,} more places"] * (len(places) > most)
    one = len(places) == 1 and places[0].stop == places[0].start + 1
    return f"sample{'s' * (not one)} " + " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))


def where(masks: Sequence[Array], places: Sequence[Samples] | None = None) -> list[Samples]:
    """The stretches in which masks hold: one mask for each record, or for each of the pieces at these places."""
    origins = places or [Samples(index, 0, len(mask)) for index, mask in enumerate(masks)]
    pairs = zip(masks, origins, strict=True)
    return [
        Samples(record, first + start, first + stop) for mask, (record, first, _) in pairs for start, stop in runs(mask)
    ]
