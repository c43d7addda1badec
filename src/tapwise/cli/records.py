"""From the files that a command names to its records."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tapwise.cli.models import if_held
from tapwise.filters.base import Filter
from tapwise.io.choosing import Names
from tapwise.io.formats import open_source
from tapwise.io.pairs import Pair, holds_both, open_pair
from tapwise.io.source import Reading, rates_differ

STEREO = "the first file is taken as two inputs; if each file holds an input and its target, give --input and --target"


def open_records(files: Sequence[Path], input: Names, target: Names, reading: Reading) -> list[Pair]:
    """A pair for each file that holds both signals. Two files that do not are an input and its target."""
    if len(files) == 2 and not _each_holds_both(files, input, target, reading):
        pair = open_pair(files, input, target, reading=reading)
        if not (input or target) and len(pair.input.names) == len(pair.target.names) == 2:
            pair.remarks.append(STEREO)
        return [pair]
    first = open_pair(files[:1], input, target, reading=reading)
    return [first, *(open_like(first, [file], input, target, str(file)) for file in files[1:])]


def _each_holds_both(files: Sequence[Path], input: Names, target: Names, reading: Reading) -> bool:
    sources = [open_source(file, reading) for file in files]
    return all(holds_both(source, input, target) for source in sources) and not files[0].samefile(files[1])


def names_for(
    model: Filter, files: Sequence[Path], input: Names, target: Names, reading: Reading
) -> tuple[Names, Names]:
    """The names given, or without any, those that the model learned from if every file has them."""
    frozen = model.freeze()
    inputs, targets = frozen.inputs, frozen.targets
    are_alike = len(files) == 1 and set(inputs) & set(targets)  # as after learning from two mono files
    if input or target or are_alike or not all(if_held(open_source(file, reading), inputs + targets) for file in files):
        return input, target
    return inputs, targets


def open_like(like: Pair, files: Sequence[Path], input: Names, target: Names, name: str, renamed: bool = False) -> Pair:
    """At the rate of another record. Signals named as in that one keep their roles, in whatever order they come."""
    reading, names = like.input.source.reading, (like.input.names, like.target.names)
    is_one_file = len(files) == 1 and like.input.source is like.target.source
    same = is_one_file and not renamed and if_held(open_source(files[0], reading), names[0] + names[1])
    pair = resampled(open_pair(files, *(names if same else (input, target)), reading=reading), like.rate)
    if rates_differ(pair.rate, like.rate):
        raise ValueError(
            f"rates differ: the record is at {like.rate:.10g} Hz, {name} at {pair.rate:.10g} Hz; "
            f"--resample brings {name} to the record's rate"
        )
    return pair


def resampled(pair: Pair, rate: float | None) -> Pair:
    """At this rate, if --resample asks for that and both signals' own are known."""
    may_convert = pair.input.source.reading.resample and pair.input.rate and pair.target.rate
    if rate and may_convert and rates_differ(pair.rate, rate):
        return Pair(pair.input.at_rate(rate), pair.target.at_rate(rate))
    return pair


def with_gaps_marked(pair: Pair) -> tuple[np.ndarray, np.ndarray]:
    """One record, with NaN at each gap in time, which is where `identify` cuts it."""
    x, d = (np.insert(signal, pair.starts, np.nan, axis=0) for signal in pair.read())
    return x, d
