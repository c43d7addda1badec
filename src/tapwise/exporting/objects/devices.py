"""What all devices share. A device is the part that C calls: it checks and converts the caller's samples, and passes
them on a few frames at a time.

The caller's arrays are flat and real, with channels interleaved and I before Q. An empty one is NULL.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, aligned_rows, real_view
from tapwise.engine.compiler import part
from tapwise.engine.scalars import like
from tapwise.engine.vectors import fill, rows, span
from tapwise.exporting.objects.emitting import Function

OK, DIVERGED, BAD_INPUT = 0, -1, -2  # what a function returns


@dataclass
class Plan:
    """What is exported of a filter, and what the header says of it."""

    device: Any
    functions: list[Function]  # beside those that every object has
    constants: dict[str, tuple[float, str]]  # the header's macros, each with its value and meaning
    weights: str  # what they are
    weight_count: int
    weight_reader: Any  # the kernel that copies them out
    omissions: list[str] = field(default_factory=list)  # what Python does and the object does not


@part
class Buffer(NamedTuple):
    """Some frames of one signal, in the filter's precision."""

    frames: Array
    numbers: Array  # the same memory as real numbers
    width: int  # of the caller's numbers in a frame
    stride: int  # 2 if the caller's numbers are real and the frames complex, and otherwise 1
    largest: float  # that the filter can square

    def accepts(self, given: Array, count: int) -> bool:
        values, sound, largest = span(given, 0, count * self.width if given.size else 0), 0, like(given, self.largest)
        for k in range(values.size):  # counting vectorises
            sound += abs(values[k]) <= largest
        return sound == values.size

    def read_in(self, given: Array, start: int, count: int) -> Array:
        """NULL reads as zeros."""
        values = span(given, start * self.width, count * self.width if given.size else 0)
        if self.stride > 1 or not given.size:
            fill(rows(self.frames, 0, count), 0)
        for k in range(values.size):
            self.numbers[np.uintp(k * self.stride)] = values[k]
        return rows(self.frames, 0, count)

    def write_out(self, given: Array, start: int, count: int) -> None:
        values = span(given, start * self.width, count * self.width if given.size else 0)
        for k in range(values.size):
            values[k] = self.numbers[np.uintp(k * self.stride)]

    def failure(self, given: Array, count: int) -> None:
        """A call that fails gives silence."""
        fill(span(given, 0, count * self.width if given.size else 0), 0)


def buffer(frames: int, channels: int, dtype: np.dtype, sample: np.dtype, real: bool = False) -> Buffer:
    values, parts = aligned_rows(frames, channels, dtype), 2 if dtype.kind == "c" else 1
    largest = min(float(np.finfo(dtype).max) ** 0.5 / 1e4, float(np.finfo(sample).max))
    stride = parts if real else 1
    return Buffer(values, real_view(values).ravel(), channels * parts // stride, stride, largest)


@part
class Ring(NamedTuple):
    """A bulk delay."""

    waiting: Array  # flat, and empty for none
    oldest: Array

    def delay_in_place(self, signal: Array) -> None:
        values, at = span(signal, 0, signal.size if self.waiting.size else 0), self.oldest[0]
        for k in range(values.size):
            values[k], self.waiting[at] = self.waiting[at], values[k]
            at = at + 1 if at + 1 < self.waiting.size else 0
        self.oldest[0] = at


def ring(waiting: Array) -> Ring:
    return Ring(waiting.flatten(), np.zeros(1, int))


def set_learning(device: Any, learning: int) -> int:
    device.learning[0] = learning != 0
    return OK
