"""The recent past of each channel, in time order."""

from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, aligned_rows
from tapwise.engine.compiler import part
from tapwise.engine.vectors import copy, row, span


@part
class History(NamedTuple):
    """Each row holds `length` samples before `end`, and the block that is being filled after it."""

    samples: Array
    end: Array
    length: int
    block: int

    def write_in(self, samples: Array, filled: int) -> None:
        for channel in range(samples.shape[1]):
            target = span(row(self.samples, channel), self.end[0] + filled, len(samples))
            for n in range(len(samples)):
                target[n] = samples[n, channel]

    def close_block(self) -> None:
        """Make the full block part of the past."""
        self.end[0] += self.block
        if self.end[0] + self.block > self.samples.shape[1]:
            for channel in range(len(self.samples)):
                copy(span(row(self.samples, channel), 0, self.length), self.segment(channel, 0, self.length))
            self.end[0] = self.length

    def segment(self, channel: int, age: int, count: int) -> Array:
        """The `count` samples that ended `age` samples ago."""
        return span(row(self.samples, channel), self.end[0] - age - count, count)

    def _state(self) -> Array:
        return self.samples[:, self.end[0] - self.length : self.end[0] + self.block]


def history(channels: int, length: int, block: int) -> History:
    return History(aligned_rows(channels, 2 * (length + block)), np.array([length]), length, block)
