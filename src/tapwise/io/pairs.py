"""An input and a target, from one file or two, kept in step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tapwise.io.blocks import BLOCK
from tapwise.io.choosing import Names, choose, contents, group, input_first
from tapwise.io.formats import FilePath, open_source
from tapwise.io.signals import Signal, choose_signal, together, with_losses
from tapwise.io.source import Channel, Reading, Source, rates_differ

OPTIONS = "--input", "--target"


class Pair:
    """Two signals at one rate: joined by their times if both have them, and otherwise row by row."""

    def __init__(self, input: Signal, target: Signal, pad: bool = False) -> None:
        self.input, self.target = input, target = _in_step(input, target, pad)
        self.rate = target.rate or input.rate
        self.length = target.length if pad else min(input.length, target.length)
        self.remarks: list[str] = []
        if input.length != target.length:
            outcome = f"using the overlap, the first {self.length:,}"
            if input.length < self.length:
                outcome = "the first is continued with zeros"
            lengths = f"{input} has {input.length:,} samples and {target} has {target.length:,}"
            self.remarks.append(f"lengths differ: {lengths}; {outcome}")
        self.gaps = {at: lost for at, lost in sorted((input.gaps | target.gaps).items()) if at < self.length}
        if input.gaps != target.gaps and input.sampling.clock and target.sampling.clock:
            raise ValueError(f"{input} and {target} have different gaps: give both times, by which they can be joined")
        self.starts = list(self.gaps)  # The samples of `blocks` that follow a gap.
        # This stops at the first block that differs.
        spans = ((start, start + BLOCK) for start in range(0, max(input.length, target.length), BLOCK))
        if all(np.array_equal(input.samples(*span), target.samples(*span)) for span in spans):
            raise ValueError(f"{input} and {target} are the same signal, but two different ones are needed")

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self.input.notes + self.target.notes + self.remarks))

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(x, d) blocks of equal length, in constant memory. A missing sample is refused."""
        for start in range(0, self.length, BLOCK):
            stop = min(start + BLOCK, self.length)
            x, d = self.input.complete(start, stop), self.target.complete(start, stop)
            yield np.pad(x, [(0, len(d) - len(x)), (0, 0)][: x.ndim]) if len(x) < len(d) else x, d

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """(x, d) without the rows that were lost, and with NaN where a value is missing."""
        return self.input.samples(0, self.length), self.target.samples(0, self.length)

    def records(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """(x, d) of each record, with NaN for each missing value and each lost row."""
        x, d = (np.split(*with_losses(signal, self.gaps)) for signal in self.read())
        return list(zip(x, d, strict=True))


def _in_step(input: Signal, target: Signal, pad: bool) -> Sequence[Signal]:
    x, d = input.tracks[0], target.tracks[0]
    clocks = [clock for clock in (x.clock, d.clock) if clock and (not clock.is_index or x.clock is d.clock)]
    are_logs = len(clocks) == 2 and clocks[0].is_dated == clocks[1].is_dated
    may_resample = input.source.reading.resample and all(c.timeline.is_even and not c.timeline.gaps for c in clocks)
    if d.rate and rates_differ(x.rate, d.rate) and may_resample:
        input = input.at_rate(d.rate)
    elif not are_logs and rates_differ(input.rate, target.rate):
        raise ValueError(
            f"rates differ: {input} is at {input.rate:.10g} Hz and {target} at {target.rate:.10g} Hz; "
            "--resample brings the first to the second's rate, if it has no gaps"
        )
    input = replace(input, tracks=[replace(track, is_input=True) for track in input.tracks])
    return together([input, target], "target" if pad else "all") if are_logs else (input, target)


def open_pair(
    paths: Sequence[FilePath],
    input: Names = None,
    target: Names = None,
    *,
    options: tuple[str, str] = OPTIONS,
    pad: bool = False,
    reading: Reading | None = None,
) -> Pair:
    """Choose an input and a target from two files, in that order, or from one.

    Names may be left out where one file holds just the two signals, or one besides those named.
    Unequal lengths give the overlap; with `pad`, the target's length, with zeros after a shorter input.
    Unequal rates are refused; if `reading` asks, the input is resampled to the target's.
    Messages tell the user to choose with `options`.
    """
    if len(paths) not in (1, 2):
        raise ValueError(f"give one file, or an input file and a target file, not {len(paths)} files")
    source, last = open_source(paths[0], reading), Path(paths[-1])
    if not (last.exists() and last.samefile(source.path)):
        return _across(source, open_source(last, reading), input, target, options, pad)
    if len(paths) == 2 and not (input or target):
        advice = f"give two files, or choose two signals with {' and '.join(options)}"
        raise ValueError(f"both files are the same, and {contents(source)}: {advice}")
    inputs, targets = _choose_both(source, input, target, options)
    return Pair(Signal.of(source, inputs), Signal.of(source, targets), pad)


def holds_both(source: Source, input: Names, target: Names) -> bool:
    """Whether a file is a record by itself. Unless both are named, a sound file or a matrix may be all one signal."""
    try:
        _choose_both(source, input, target, OPTIONS)
    except ValueError:
        return False
    return bool(input and target) or all(group(source, channel) is None for channel in source.channels)


def _across(first: Source, second: Source, input: Names, target: Names, options: tuple[str, str], pad: bool) -> Pair:
    """The input from one file, and the target from another."""
    if not (input or target) and holds_both(first, None, None) and holds_both(second, None, None):
        raise ValueError(
            f"{first.path} and {second.path} each hold two signals, but one record is needed: give one file, "
            f"or choose from the first with {options[0]} and from the second with {options[1]}"
        )
    x, d = choose_signal(first, input, options[0]), choose_signal(second, target, options[1])
    if not (x.is_whole or d.is_whole):
        x.remarks.append(f"the two files make one record: {x} is paired with {d}")
    return Pair(x, d, pad)


def _choose_both(
    source: Source, input: Names, target: Names, options: tuple[str, str]
) -> tuple[list[Channel], list[Channel]]:
    inputs, targets = choose(source, input, options[0]), choose(source, target, options[1])
    if both := [channel.name for channel in inputs if channel in targets]:
        raise ValueError(f"{' and '.join(options)} name the same signal, {both[0]}: {contents(source)}")
    missing = [option for option, chosen in zip(options, (inputs, targets), strict=True) if not chosen]
    rest = [channel for channel in source.channels if channel not in inputs + targets]
    if len(rest) < len(missing):
        raise ValueError(f"two signals are needed, but {contents(source)}: give a second file")
    if len(rest) > len(missing) > 0:
        raise ValueError(f"{contents(source)}: choose with {' and '.join(missing)}")
    if len(missing) == 2:
        rest = list(input_first(rest))
    return inputs or rest[:1], targets or rest[-1:]
