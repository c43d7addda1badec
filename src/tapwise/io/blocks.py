"""Streams of rows: cut anew, cut into records, and kept on disk to be read again in any order."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import IO, Any

import numpy as np

BLOCK = 65536  # Samples in a block of a stream.


def in_blocks(chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Cut a stream anew, so that every block but the last has BLOCK samples."""
    rest = np.empty(0)
    for chunk in chunks:
        if len(rest):
            missing = BLOCK - len(rest)
            rest, chunk = np.concatenate([rest, chunk[:missing]]), chunk[missing:]
            if len(rest) < BLOCK:
                continue
            yield rest
        *full, rest = np.split(chunk, range(BLOCK, len(chunk) + 1, BLOCK))
        yield from full
    if len(rest):
        yield rest


def in_records(blocks: Iterable[Sequence[np.ndarray]], starts: Sequence[int]) -> Iterator[Iterator[Any]]:
    """A stream for each record, from blocks of signals side by side. `starts` begin all records but the first."""

    def numbered() -> Iterator[tuple[int, Any]]:
        row, cuts = 0, np.array(starts, int)
        for signals in blocks:
            if rows := len(signals[0]):
                first, last = np.searchsorted(cuts, [row, row + rows - 1], "right")
                parts = (np.split(signal, cuts[first:last] - row) for signal in signals)
                yield from enumerate(zip(*parts, strict=True), first)
                row += rows

    return ((part for _, part in parts) for _, parts in groupby(numbered(), key=lambda item: item[0]))


def shifted(chunks: Iterable[np.ndarray], rows: int) -> Iterator[np.ndarray]:
    """The stream without its first `rows`, or after as many zeros if that is negative."""
    for chunk in chunks:
        for start in range(rows, 0, BLOCK):
            yield np.zeros((min(-start, BLOCK), *chunk.shape[1:]))
        yield chunk[max(rows, 0) :]
        rows = max(rows - len(chunk), 0)


class Spool:
    """Rows in a file, which slices read."""

    def __init__(self, file: IO[bytes], chunks: Iterable[np.ndarray], row: np.dtype) -> None:
        self.file, self.row = file, row
        for chunk in chunks:
            file.write(chunk.astype(row.base, casting="safe").tobytes())
        self.length = file.tell() // row.itemsize

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.length)
        self.file.seek(start * self.row.itemsize)
        return np.frombuffer(self.file.read((stop - start) * self.row.itemsize), self.row)

    def blocks(self, backwards: bool = False) -> Iterator[np.ndarray]:
        way = -1 if backwards else 1
        return (self[start : start + BLOCK][::way] for start in range(0, self.length, BLOCK)[::way])


@contextmanager
def spooled(chunks: Iterable[np.ndarray], row: np.dtype) -> Iterator[Spool]:
    with tempfile.SpooledTemporaryFile(1 << 22) as file:
        yield Spool(file, chunks, row)
