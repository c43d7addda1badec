"""An input and a target, from one file or two, kept in step."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np

from tapwise.io.signals import (
    FilePath,
    Names,
    Signal,
    choose,
    choose_signal,
    contents,
    input_first,
    open_signal,
    open_source,
    stream,
)
from tapwise.io.source import rates_differ


class Pair:
    """Two signals at one rate. Print `notes` after reading, when the lengths are known for sure."""

    def __init__(self, input: Signal, target: Signal, pad: bool = False) -> None:
        if rates_differ(input.rate, target.rate):
            raise ValueError(
                f"rates differ: {input} is at {input.rate:.10g} Hz and {target} at {target.rate:.10g} Hz; "
                "resample one of them"
            )
        self.input, self.target, self.pad = input, target, pad
        self.rate = target.rate or input.rate
        self.notes = list(dict.fromkeys(input.notes + target.notes))
        self.length = target.length
        if not pad:
            self.length = min(input.length, target.length) if input.length and target.length else None
        # This stops at the first block that differs.
        if all(np.array_equal(x, d) for x, d in self._side_by_side()):
            raise ValueError(f"{input} and {target} are the same signal, but two different ones are needed")

    def _side_by_side(self) -> Iterator[Sequence[np.ndarray]]:
        """Blocks of both signals until the longer one ends; the shorter one's become empty."""
        if self.input.source is self.target.source and self.input.length == self.target.length:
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
        note = f"lengths differ: {lengths}; {outcome}"
        if inputs != targets and note not in self.notes:
            self.notes.append(note)

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        x, d = zip(*self.blocks(), strict=True)
        return np.concatenate(x), np.concatenate(d)


def open_pair(
    paths: Sequence[FilePath],
    input: Names = None,
    target: Names = None,
    *,
    options: tuple[str, str] = ("--input", "--target"),
    pad: bool = False,
) -> Pair:
    """Choose an input and a target from two files, in that order, or from one.

    Names may be left out where one file holds just the two signals, or one besides those named.
    Unequal lengths give the overlap; with `pad`, the target's length, with zeros after a shorter input.
    Messages tell the user to choose with `options`.
    """
    if len(paths) not in (1, 2):
        raise ValueError(f"give one file, or an input file and a target file, not {len(paths)} files")
    source, last = open_source(paths[0]), Path(paths[-1])
    if not (last.exists() and last.samefile(source.path)):
        x = choose_signal(source, input, options[0])
        return Pair(x, open_signal(last, target, option=options[1]), pad)
    if len(paths) == 2 and not (input or target):
        advice = f"give two files, or choose two signals with {' and '.join(options)}"
        raise ValueError(f"both files are the same, and {contents(source)}: {advice}")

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
    return Pair(Signal(source, inputs or rest[:1]), Signal(source, targets or rest[-1:]), pad)
