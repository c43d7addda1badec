"""The partitioned frequency-domain structure: a long filter as short ones, each a block later than the last.

Each block of input is transformed once, with the samples before it, and then serves every partition in
turn. The end of the inverse transform of the summed products is the output (overlap-save).

Soo and Pang, "Multidelay block frequency domain adaptive filter", IEEE Trans. ASSP 38(2), 1990.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, aligned_rows
from tapwise.engine.compiler import part
from tapwise.engine.fourier import add_product
from tapwise.engine.vectors import row


@part
class Partitions(NamedTuple):
    """The spectra of recent frames. Weights that go with them have row `partition * channels + channel`."""

    ring: Array
    newest: Array
    channels: int

    def rotate(self) -> None:
        """Age every frame by a block. The caller then fills the first `channels` rows."""
        self.newest[0] = (self.newest[0] or len(self.ring)) - self.channels

    def facing(self, index: int) -> Array:
        """The spectrum that this row of weights multiplies."""
        place = self.newest[0] + index
        return row(self.ring, place if place < len(self.ring) else place - len(self.ring))

    def accumulate(self, total: Array, weights: Array, first: int) -> None:
        """Add the response of rows of weights, the first of which faces row `first`."""
        for index in range(len(weights)):
            add_product(total, row(weights, index), self.facing(first + index))

    def _state(self) -> Array:
        """A live view, newest first."""
        self.ring[:], self.newest[0] = np.roll(self.ring, -self.newest[0], axis=0), 0
        return self.ring


def partitions(count: int, channels: int, bins: int, dtype: DTypeLike = float) -> Partitions:
    return Partitions(aligned_rows(count * channels, 2 * bins, dtype), np.zeros(1, int), channels)
