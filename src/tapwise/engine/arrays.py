"""Array types and allocation."""

from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Scalar: TypeAlias = Any  # real or complex, single or double: fixed when a kernel is compiled
State: TypeAlias = dict[str, Any]  # names to live arrays, or to further states

CACHE_LINE = 64


class Repacked(np.ndarray):
    """Stands in a state for numbers that are kept in another order: what is assigned to it goes to `store`."""

    store: Callable[[Array], None]

    def __new__(cls, values: Array, store: Callable[[Array], None]) -> Self:
        repacked = values.view(cls)
        repacked.store = store
        return repacked

    def __setitem__(self, index: Any, values: Any) -> None:
        super().__setitem__(index, values)
        self.store(np.asarray(self))


def aligned_zeros(size: int, dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    length = size * np.dtype(dtype).itemsize
    memory = np.zeros(length + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + length].view(dtype)


def aligned_rows(count: int, width: int, dtype: DTypeLike = float) -> Array:
    return aligned_zeros(count * width, dtype).reshape(count, width)


def double(dtype: DTypeLike) -> np.dtype:
    """The double-precision type of the same kind, real or complex."""
    return np.result_type(dtype, np.float64)


def real_view(array: Array) -> Array:
    """The same memory with real and imaginary parts as separate entries."""
    return array.view(array.real.dtype)


def record(**fields: type) -> Array:
    """Named numbers that a kernel can change, all zero at first: `numbers[0].name`."""
    return np.zeros(1, np.dtype(list(fields.items()), align=True))


def fields_of(numbers: Array) -> State:
    """Live views of a record's numbers."""
    return {name: numbers[name].reshape(()) for name in numbers.dtype.names or ()}
