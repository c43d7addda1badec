"""An input and a target, from one file or two, kept in step."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from tapwise.io.choosing import Names, choose, contents, group, input_first
from tapwise.io.formats import FilePath, open_source
from tapwise.io.signals import Signal, choose_signal, stream
from tapwise.io.source import Channel, Reading, Source, rates_differ

OPTIONS = "--input", "--target"


class Pair:
    """Two signals at one rate. Print `notes` after reading, when the lengths are known for sure."""

    def __init__(self, input: Signal, target: Signal, pad: bool = False) -> None:
        if target.rate and rates_differ(input.rate, target.rate):
            if not input.source.reading.resample:
                raise ValueError(
                    f"rates differ: {input} is at {input.rate:.10g} Hz and {target} at {target.rate:.10g} Hz; "
                    "--resample brings the first to the second's rate"
                )
            input = input.at_rate(target.rate)
        self.input, self.target, self.pad = input, target, pad
        self.rate = target.rate or input.rate
        self.remarks: list[str] = []
        self._match_beginnings()
        self.starts = self._shared_starts()
        input, target = self.input, self.target
        self.length = target.length
        if not pad:
            self.length = min(input.length, target.length) if input.length and target.length else None
        # This stops at the first block that differs.
        if all(np.array_equal(x, d) for x, d in self._side_by_side()):
            raise ValueError(f"{input} and {target} are the same signal, but two different ones are needed")

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self.input.notes + self.target.notes + self.remarks))

    def _match_beginnings(self) -> None:
        """Two dated logs are paired by their dates."""
        input, target = self.input, self.target
        begins = [signal.clock and signal.clock.begin for signal in (input, target)]
        if not (begins[0] and begins[1] and self.rate and (lead := round((begins[1] - begins[0]) * self.rate))):
            return
        earlier = input if lead > 0 else target
        if abs(lead) >= [*earlier.starts, earlier.length or 0][0]:
            raise ValueError(f"{input} and {target} share no times: one begins {abs(lead) / self.rate:.6g} s later")
        if lead > 0 or self.pad:
            self.input = replace(input, skip=lead)
        else:
            self.target = replace(target, skip=-lead)
        self.remarks.append(f"{earlier} begins {abs(lead):,} samples earlier, so the two are paired by their dates")

    def _shared_starts(self) -> list[int]:
        """The samples that begin a later record. Rows after a gap that only one signal has would be out of step."""
        input, target = self.input, self.target
        overlap = min(input.length or math.inf, target.length or math.inf)
        starts = [[start for start in signal.starts if start < overlap] for signal in (input, target)]
        if starts[0] != starts[1] and input.clock and target.clock:
            first = min(set(starts[0]) ^ set(starts[1]))
            raise ValueError(
                f"{input} and {target} have different gaps in time, the first after sample {first:,}: "
                "join them on their times in one file"
            )
        return sorted({*starts[0], *starts[1]})

    def _side_by_side(self) -> Iterator[Sequence[np.ndarray]]:
        """Blocks of both signals until the longer one ends; the shorter one's become empty."""
        if self.input.in_step_with(self.target):
            yield from stream([self.input, self.target])
            return
        x = d = np.empty(0)
        for next_x, next_d in zip_longest(self.input.blocks(), self.target.blocks()):
            x = x[:0] if next_x is None else next_x
            d = d[:0] if next_d is None else next_d
            yield x, d

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(x, d) blocks of equal length, in constant memory."""
        inputs = targets = 0
        for x, d in self._side_by_side():
            inputs, targets = inputs + len(x), targets + len(d)
            if self.pad and len(x) < len(d):
                x = np.concatenate([x, np.zeros((len(d) - len(x), *x.shape[1:]))])
            if shared := min(len(x), len(d)):
                yield x[:shared], d[:shared]
        outcome = f"using the overlap, the first {min(inputs, targets):,}"
        if self.pad and inputs < targets:
            outcome = "the first is continued with zeros"
        lengths = f"{self.input} has {inputs:,} samples and {self.target} has {targets:,}"
        if inputs != targets:
            self.remarks.append(f"lengths differ: {lengths}; {outcome}")

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        x, d = zip(*self.blocks(), strict=True)
        return np.concatenate(x), np.concatenate(d)

    def records(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """(x, d) of each stretch between gaps in time."""
        x, d = (np.split(signal, self.starts) for signal in self.read())
        return list(zip(x, d, strict=True))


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
    return Pair(Signal(source, inputs), Signal(source, targets), pad)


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
