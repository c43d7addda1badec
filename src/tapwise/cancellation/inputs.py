"""A signal and its references, from one file or many."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.io.formats import open_source
from tapwise.io.pairs import Pair, open_pair
from tapwise.io.signals import choose_signal
from tapwise.io.source import Reading, rates_differ

PIECE = 1 << 20  # samples that are studied at once


class Inputs:
    """The last file holds the signal, and those before it the references. One file alone holds both.

    There is no reference if the user says so, or if that file holds only one signal.
    """

    def __init__(
        self, files: Sequence[Path], reference: str | None, signal: str | None, reading: Reading, alone: bool = False
    ) -> None:
        self.pairs: list[Pair] = []
        may_be_alone = len(files) == 1 and not reference
        if alone and not may_be_alone:
            raise ValueError("--hum takes one file, and no --reference")
        if may_be_alone and (source := open_source(files[0], reading)) and (alone or len(source.channels) == 1):
            self.signal = choose_signal(source, signal, "--signal")
        else:
            groups = [[file, files[-1]] for file in files[:-1]] or [list(files)]
            opened = partial(open_pair, options=("--reference", "--signal"), pad=True, reading=reading)
            self.pairs = [opened(each, reference, signal) for each in groups]
            self.signal = self.pairs[0].target
        self.is_complex = self.signal.is_complex or any(pair.input.is_complex for pair in self.pairs)
        rates = [rate for rate in (self.signal.rate, *(pair.rate for pair in self.pairs)) if rate]
        if rates and rates_differ(min(rates), max(rates)):
            raise ValueError(f"rates differ: {min(rates):.10g} Hz and {max(rates):.10g} Hz")
        self.rate = rates[0] if rates else None
        self.opening = next(self.pieces())

    @property
    def notes(self) -> list[str]:
        return [text for pair in self.pairs for text in pair.notes] or self.signal.notes

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        """All the references and the signal, as (samples, channels) of one type. They have the signal's length."""
        kind = complex if self.is_complex else float
        alone = ((np.zeros((len(d), 0)), d) for d in self.signal.blocks())
        for blocks in zip(*([pair.blocks() for pair in self.pairs] or [alone]), strict=True):
            x, d = np.column_stack([x for x, _ in blocks]), blocks[0][1]
            yield x.astype(kind, copy=False), d.reshape(len(d), -1).astype(kind, copy=False)

    def pieces(self) -> Iterator[tuple[Array, Array]]:
        """The same in pieces of about PIECE samples. None is short unless the whole is."""
        waiting: list[tuple[Array, Array]] = []
        for block in self.blocks():
            waiting.append(block)
            if sum(len(x) for x, _ in waiting) >= 1.5 * PIECE:
                cut = 2 * len(waiting) // 3
                yield _joined(waiting[:cut])
                del waiting[:cut]
        yield _joined(waiting)


def _joined(blocks: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    x, d = zip(*blocks, strict=True)
    return np.concatenate(x), np.concatenate(d)
