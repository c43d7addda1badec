"""The recent past of a signal, newest first and contiguous, so that a filter is one dot product."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array
from tapwise.engine.compiler import part
from tapwise.engine.vectors import copy, span

ROOM = 256  # the most samples that can be added at once
MARGIN = 32  # samples kept spare at each end, which whole-register loads may touch


@part
class DelayLine(NamedTuple):
    """Channels are interleaved. The line grows towards the buffer's start, then jumps back to its end."""

    buffer: Array
    head: Array
    length: int
    channels: int

    def advance(self, samples: int) -> Array:
        """Make room for new samples and return it, for the caller to fill."""
        added = samples * self.channels
        head = self.head[0]
        if head - added < MARGIN * self.channels:
            kept = self.length * self.channels
            end = self.buffer.size - MARGIN * self.channels - kept
            copy(span(self.buffer, end, kept), span(self.buffer, head, kept))
            head = end
        self.head[0] = head - added
        return span(self.buffer, head - added, added)

    def retreat(self, samples: int) -> None:
        """Take back the newest samples."""
        self.head[0] += samples * self.channels

    def past(self, age: int, samples: int) -> Array:
        """A stretch that starts `age` samples ago and runs back in time."""
        return span(self.buffer, self.head[0] + age * self.channels, samples * self.channels)

    def _state(self) -> Array:
        """A live view in time order, (length, channels)."""
        recent = self.buffer[self.head[0] :][: self.length * self.channels]
        return recent.reshape(self.length, self.channels)[::-1]


def delay_line(length: int, channels: int, dtype: DTypeLike) -> DelayLine:
    """A line of zeros that remembers `length` samples."""
    head = (MARGIN + length + ROOM) * channels
    buffer = np.zeros(head + (length + MARGIN) * channels, dtype)
    return DelayLine(buffer, np.array([head]), length, channels)
