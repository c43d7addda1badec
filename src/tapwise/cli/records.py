"""From the files that a command names to its records."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tapwise.cli.models import if_held
from tapwise.io.choosing import Names, group
from tapwise.io.formats import open_source
from tapwise.io.pairs import Pair, open_pair
from tapwise.io.source import Reading, rates_differ


def open_records(files: Sequence[Path], input: Names, target: Names, reading: Reading) -> list[Pair]:
    """A pair for each file that holds both signals. Two files that do not are an input and its target."""
    if len(files) == 2 and not _each_holds_both(files, input, target, reading):
        return [open_pair(files, input, target, reading=reading)]
    first = open_pair(files[:1], input, target, reading=reading)
    return [first, *(open_like(first, [file], input, target, str(file)) for file in files[1:])]


def _each_holds_both(files: Sequence[Path], input: Names, target: Names, reading: Reading) -> bool:
    """The channels of sound files and matrices are one signal's, unless there are more files."""
    try:
        pairs = [open_pair([file], input, target, reading=reading) for file in files]
    except ValueError:
        return False
    sources = [pair.input.source for pair in pairs]
    apart = all(group(source, channel) is None for source in sources for channel in source.channels)
    return apart and not files[0].samefile(files[1])


def open_like(like: Pair, files: Sequence[Path], input: Names, target: Names, name: str, renamed: bool = False) -> Pair:
    """At the rate of another record. Signals named as in that one keep their roles, in whatever order they come."""
    reading, names = like.input.source.reading, (like.input.names, like.target.names)
    is_one_file = len(files) == 1 and like.input.source is like.target.source
    same = is_one_file and not renamed and if_held(open_source(files[0], reading), names[0] + names[1])
    pair = open_pair(files, *(names if same else (input, target)), reading=reading)
    if not (like.rate and rates_differ(pair.rate, like.rate)):
        return pair
    if not (reading.resample and pair.input.rate and pair.target.rate):
        raise ValueError(
            f"rates differ: the record is at {like.rate:.10g} Hz, {name} at {pair.rate:.10g} Hz; "
            f"--resample brings {name} to the record's rate"
        )
    return Pair(pair.input.at_rate(like.rate), pair.target.at_rate(like.rate))


def with_gaps_marked(pair: Pair) -> tuple[np.ndarray, np.ndarray]:
    """One record, with NaN at each gap in time, which is where `identify` cuts it."""
    x, d = (np.insert(signal, pair.starts, np.nan, axis=0) for signal in pair.read())
    return x, d
