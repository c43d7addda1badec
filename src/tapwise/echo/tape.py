"""The recent past of each channel, in time order."""

from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, aligned_rows
from tapwise.engine.compiler import part
from tapwise.engine.vectors import copy, row, span


@part
class Tape(NamedTuple):
    """Each track holds `length` samples before `end`, and the block that is being filled after it."""

    tracks: Array
    end: Array
    length: int
    block: int

    def write_in(self, samples: Array, filled: int) -> None:
        for channel in range(samples.shape[1]):
            room = span(row(self.tracks, channel), self.end[0] + filled, len(samples))
            for n in range(len(samples)):
                room[n] = samples[n, channel]

    def wind(self) -> None:
        """Take in the full block."""
        self.end[0] += self.block
        if self.end[0] + self.block > self.tracks.shape[1]:
            for channel in range(len(self.tracks)):
                kept = self.stretch(channel, 0, self.length)
                copy(span(row(self.tracks, channel), 0, self.length), kept)
            self.end[0] = self.length

    def stretch(self, channel: int, age: int, samples: int) -> Array:
        """The samples that ended `age` samples ago."""
        return span(row(self.tracks, channel), self.end[0] - age - samples, samples)

    def _stretch(self, channel: int, age: int, samples: int) -> Array:
        return self.tracks[channel, : self.end[0] - age][-samples:]

    def _state(self) -> Array:
        return self.tracks[:, self.end[0] - self.length : self.end[0] + self.block]


def tape(channels: int, length: int, block: int) -> Tape:
    return Tape(aligned_rows(channels, 2 * (length + block)), np.array([length]), length, block)
