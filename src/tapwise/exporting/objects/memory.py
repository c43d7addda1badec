"""A part's arrays laid in one block, which becomes the caller's struct. Views stay views of the same bytes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tapwise.engine.arrays import CACHE_LINE, Array

WORD = 8  # bytes, to which every array is aligned
SHORTEST_GAP = 8  # words of zeros that are worth leaving out of the object
SINGLE = np.finfo(np.float32)


class Memory:
    def __init__(self, part: Any) -> None:
        self.arrays = [array for array in _arrays(part) if array.size]
        self.size = 0
        self._origins: dict[int, int] = {}  # for each allocation, what turns an address in it into an offset
        self._pieces: list[tuple[int, Array]] = []
        for array in self.arrays:
            if id(owner := _owner(array)) not in self._origins:
                self._add(owner)

    def _add(self, owner: Array) -> None:
        """All of an allocation is kept, since kernels may read whole registers beyond a view's ends."""
        piece, alignment = owner.ravel("K").view(np.uint8), WORD
        if owner.dtype == np.uint8:  # from `aligned_zeros`
            piece, alignment = piece[-owner.ctypes.data % CACHE_LINE :][: len(piece) - CACHE_LINE], CACHE_LINE
        start = self.size + -self.size % alignment
        self._origins[id(owner)] = start - piece.ctypes.data
        self._pieces.append((start, piece))
        self.size = start + len(piece) + -len(piece) % WORD

    def offset(self, array: Array) -> int:
        return array.ctypes.data + self._origins[id(_owner(array))] if array.size else 0

    def image(self, narrowed: bool) -> Array:
        """The block's bytes. If `narrowed`, each double's place holds a float and four zeros."""
        image = np.zeros(self.size, np.uint8)
        for start, piece in self._pieces:
            image[start : start + len(piece)] = piece
        for array in self.arrays if narrowed else ():
            placed = np.ndarray(array.shape, array.dtype, image, self.offset(array), array.strides)
            for values, places in zip(_doubles(array), _doubles(placed), strict=True):
                places.view(np.uint64)[...] = to_single(values).view(np.uint32)
        return image


def to_single(values: Array) -> Array:
    """Rounded, but with no finite number made infinite and no small one made zero."""
    sizes = np.where(np.isfinite(values) & (values != 0), np.clip(abs(values), SINGLE.tiny, SINGLE.max), abs(values))
    return np.copysign(sizes, values).astype(np.float32)


def stretches(image: Array) -> list[tuple[int, int]]:
    """The start and length of each stretch of bytes that is not zeros."""
    used = np.flatnonzero(image.view(np.uint64))
    runs = np.split(used, np.flatnonzero(np.diff(used) > SHORTEST_GAP) + 1) if len(used) else []
    return [(WORD * int(run[0]), WORD * int(run[-1] + 1 - run[0])) for run in runs]


def _arrays(part: Any) -> Iterator[Array]:
    if isinstance(part, np.ndarray):
        yield part
    elif isinstance(part, tuple):
        for item in part:
            yield from _arrays(item)


def _owner(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _doubles(array: Array) -> list[Array]:
    """Views of all its real numbers of double precision."""
    if array.dtype.names:
        return [view for name in array.dtype.names for view in _doubles(array[name])]
    return {"d": [array], "D": [array.real, array.imag]}.get(array.dtype.char, [])
