"""A signal and its references, from one file or many."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_number
from tapwise.io.pairs import open_pair
from tapwise.io.source import rates_differ


class Inputs:
    """The last file holds the signal, and those before it the references. One file alone holds both."""

    def __init__(self, files: Sequence[Path], reference: str | None, signal: str | None, rate: float | None) -> None:
        groups = [[file, files[-1]] for file in files[:-1]] or [list(files)]
        options = ("--reference", "--signal")
        self.pairs = [open_pair(group, reference, signal, options=options, pad=True) for group in groups]
        self.signal = self.pairs[0].target
        self.references = [pair.input for pair in self.pairs]
        self.is_complex = any(each.is_complex for each in (self.signal, *self.references))
        if rate is not None:
            check_number("--rate", rate, 0, ends="()")
        rates = [stated for stated in (rate, *(pair.rate for pair in self.pairs)) if stated]
        if rates and rates_differ(min(rates), max(rates)):
            listed = f"{min(rates):.10g} Hz and {max(rates):.10g} Hz"
            raise ValueError(f"rates differ: {listed}" + ("; leave out --rate" if rate else ""))
        self.rate = rates[0] if rates else None

    @property
    def notes(self) -> list[str]:
        return [text for pair in self.pairs for text in pair.notes]

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        """All the references, as (samples, channels), and the signal. They have the signal's length."""
        for blocks in zip(*(pair.blocks() for pair in self.pairs), strict=True):
            yield np.column_stack([x for x, _ in blocks]), blocks[0][1]
