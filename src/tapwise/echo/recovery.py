"""After a jump in delay: the search for the delay at which the backup room explains the microphone again.

The references are played through the backup once, for a whole range of delays. What each delay would leave
of the newest block is then

    |heard - echo|^2 = |heard|^2 + |echo|^2 - 2 heard . echo,

a running sum and a cross-correlation. One look covers only part of the possible delays, so that no block takes long.
"""

import math
from typing import NamedTuple

from tapwise.echo import TINY
from tapwise.echo.emphasis import emphasise
from tapwise.echo.playback import Playback
from tapwise.echo.room import FRAME, PARTITION
from tapwise.echo.timing import SINC
from tapwise.engine.arrays import Array, aligned_rows, aligned_zeros
from tapwise.engine.compiler import part
from tapwise.engine.fourier import Bins, Fourier, binwise
from tapwise.engine.vectors import copy, energy, fill, row, span
from tapwise.structures.frequency.partitioned import Partitions, partitions

LOOK_SECONDS = 0.5  # the range of delays in one look
# The share of a block's energy that a match leaves. A fair one is taken only if the next look finds the same delay.
FAIR, SURE = 0.25, 0.03


@binwise()
def _correlate(spectrum: Bins, other: Bins) -> None:
    spectrum.store(spectrum.against(other))


@part
class Recovery(NamedTuple):
    """All but `candidate` is scratch."""

    candidate: Array  # the delay that fitted fairly at the last look, or -1
    frames: Partitions  # of the references, a partition apart
    echo: Array  # the backup's, whose last block is what the shortest delay of the look would give
    left: Array  # the energy that each delay leaves, the longest first
    distorted: Array
    spectra: Array

    def range_to_search(self, delay: float, attempt: int, longest: int) -> int:
        """The shortest delay of the next look.

        Most jumps are small, so the first two looks are around `delay`. Then all ranges take turns.
        """
        width = self.left.size
        if self.candidate[0] >= 0:
            shortest = int(self.candidate[0]) - width // 2
        elif attempt < 2:
            shortest = int(delay) - width // 2
        else:
            shortest = (int(delay) // width + attempt - 2) % (longest // width + 1) * width
        return min(max(shortest, 0), longest - width)

    def echo_at(
        self, echo: Array, playback: Playback, weights: Array, offsets: Array, delay: int, transform: Fourier
    ) -> None:
        """The newest samples of a room's echo at any whole delay, by overlap-save from the references' history."""
        frame = row(self.spectra, 0)
        hop = frame.size // 2
        for start in range(hop - hop * len(weights) // offsets.size, echo.size, hop):
            self.frames.rotate()
            for channel in range(offsets.size):
                age = SINC + delay + offsets[channel] + echo.size - hop - start
                samples = playback.history.segment(channel, age, self.distorted.size)
                playback.speakers.distort(channel, self.distorted, samples)
                emphasise(frame, self.distorted, playback.emphasis)
                transform.analyse(self.frames.facing(channel), frame)
            if start >= 0:  # the frames before only fill the partitions
                fill(frame, 0)
                self.frames.accumulate(frame, weights, 0)
                transform.synthesise(frame, frame)
                copy(span(echo, start, hop), span(frame, hop, hop))

    def score_delays(self, heard: Array, transform: Fourier) -> None:
        """Fill `left`, for the block that was `heard`."""
        frame, target, block = row(self.spectra, 0), row(self.spectra, 1), heard.size
        fill(target, 0)
        copy(span(target, 0, block), heard)
        transform.analyse(target, target)
        echo, hop = span(self.echo, block, self.echo.size - block), frame.size - block
        energies = energy(heard) + energy(span(echo, 0, block))
        for start in range(0, self.left.size - 1, hop):
            transform.analyse(frame, span(echo, start, frame.size))
            _correlate(frame, target)
            transform.synthesise(frame, frame)
            left, leaving, entering = (
                span(self.left, start, hop),
                span(echo, start, hop),
                span(echo, start + block, hop),
            )
            for n in range(hop):
                left[n] = energies - 2 * frame[n]
                energies += entering[n] ** 2 - leaving[n] ** 2
            self.left[start + hop] = energies - 2 * frame[hop]

    def matching_delay(self, heard: Array, shortest: int) -> float:
        """The best of the delays that were scored, or -1 unless it is sure or the last look agrees."""
        left, best, least = self.left, 0, math.inf
        for n in range(left.size):
            if left[n] < least:
                best, least = n, left[n]
        shift = 0.0
        if 0 < best < left.size - 1:  # the lowest point of a parabola
            before, after = left[best - 1], left[best + 1]
            shift = 0.5 * (before - after) / (before - 2 * least + after + TINY)
            least -= 0.25 * (before - after) * shift
        delay, share = shortest + left.size - 1 - best - shift, least / (energy(heard) + TINY)
        agreed = self.candidate[0] >= 0 and abs(delay - self.candidate[0]) < heard.size / 256
        found = share < (FAIR if agreed else SURE)
        self.candidate[0] = delay if share < FAIR and not found else -1
        return delay if found else -1.0


def recovery(count: int, channels: int, block: int, rate: float) -> Recovery:
    """For a backup of `count` partitions."""
    unit = PARTITION * (FRAME - 1) * block  # a whole number of hops, both in playing and in scoring
    width = unit * math.ceil(LOOK_SECONDS * rate / unit)
    return Recovery(
        candidate=aligned_zeros(1, float) - 1,
        frames=partitions(count, channels, FRAME * block // 2),
        echo=aligned_zeros(width + 2 * block, float),
        left=aligned_zeros(width + 1, float),
        distorted=aligned_zeros(FRAME * block + 1, float),
        spectra=aligned_rows(2, FRAME * block),
    )
