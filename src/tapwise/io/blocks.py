"""Vectors that need not fit in memory, and streams of their blocks."""

import tempfile
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import numpy as np

BLOCK = 65536  # Samples in a block of a stream.
HELD = 1 << 25  # Bytes that a spool keeps in memory.


@dataclass(frozen=True)
class Stored:
    """A vector that stays where it is until a slice of it is asked for."""

    length: int
    read: Callable[[int, int], np.ndarray]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.length)
        return self.read(start, stop) if start < stop else np.empty(0)


Vector = np.ndarray | Stored


def blocks_of(vector: Vector, overlap: int = 0) -> Iterator[np.ndarray]:
    return (vector[start : start + BLOCK + overlap] for start in range(0, len(vector) - overlap, BLOCK))


def taken(vector: Vector, rows: range | np.ndarray) -> Vector:
    """These rows of a vector. A range, forwards or backwards, reads nothing yet."""
    if not isinstance(rows, range):
        return vector[:][rows]

    def read(start: int, stop: int) -> np.ndarray:
        low, high = sorted((rows[start], rows[stop - 1]))
        return vector[low : high + 1][:: rows.step]

    return Stored(len(rows), read)


class Spool:
    """Keeps pieces of vectors: the first in memory, and the rest in a temporary file."""

    def __init__(self, held: float = HELD, folder: Path | None = None) -> None:
        self.held, self.folder, self.size = held, folder, 0

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115  It lives as long as the vectors do.
        weakref.finalize(self, file.close)
        return file

    def keep(self, piece: np.ndarray) -> Vector:
        self.size += piece.nbytes
        if self.size <= self.held:
            return piece
        offset, row = self._file.seek(0, 2), np.dtype((piece.dtype, piece.shape[1:]))
        self._file.write(piece.tobytes())

        def read(start: int, stop: int) -> np.ndarray:
            self._file.seek(offset + start * row.itemsize)
            return np.frombuffer(self._file.read((stop - start) * row.itemsize), row)

        return Stored(len(piece), read)


def chained(pieces: Sequence[Vector]) -> Stored:
    """One vector of these pieces, end to end."""
    edges = np.cumsum([0, *map(len, pieces)]).tolist()

    def read(start: int, stop: int) -> np.ndarray:
        spanned = range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
        parts = (pieces[at][max(start - edges[at], 0) : stop - edges[at]] for at in spanned)
        return np.concatenate([part for part in parts if len(part)])

    return Stored(edges[-1], read)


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
