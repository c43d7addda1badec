"""The search for the bulk delay: cross-correlation of phases alone (GCC-PHAT), for each block of lag.

A diffuse room has no clear peak at any one sample, so lags are judged by the energy of their block. That is
taken relative to what chance would give, which is less at lags where the reference was silent.
"""

from typing import NamedTuple

import numpy as np

from tapwise.echo import TINY
from tapwise.engine.arrays import Array, State, aligned_rows
from tapwise.engine.compiler import part
from tapwise.engine.fourier import FEWEST_BINS, Bins, Fourier, binwise, fourier
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import energy, fill, row, span
from tapwise.structures.frequency.partitioned import Partitions, partitions

MEMORY = 0.98
CLEAR = 2.0  # the best block's energy over the mean; with no echo it stays near 1.3
ONSET = 0.6  # share of the correlation's peak at which the echo is taken to start
NOWHERE = -(1 << 40)


@lanewise()
def _taper(frame: Stretch, window: Stretch, samples: Stretch, before: Stretch, emphasis: Vector) -> None:
    frame.store(window * (samples - emphasis * before))


@binwise()
def _keep_phase(spectrum: Bins, one: Vector, tiny: Vector) -> None:
    spectrum.store(spectrum * (one / (spectrum.power() + tiny).root()))


@binwise()
def _accumulate(cross: Bins, heard: Bins, played: Bins, memory: Vector, tiny: Vector) -> None:
    cross.store(cross * memory + heard.against(played) + Bins(tiny, tiny))


@part
class Search(NamedTuple):
    phases: Partitions  # of the references
    cross: Array  # in the same rows
    chance: Array  # the energy of each row if the signals were unrelated, per bin
    last_lags: Array  # each reference's lag when it was last sought
    band: Array  # the bins in use
    window: Array
    scratch: Array
    transform: Fourier
    emphasis: float

    def phases_of(self, target: Array, samples: Array) -> None:
        """`samples` is a frame and the one sample before it."""
        frame, bins = row(self.scratch, 0), self.band.size
        _taper(frame, self.window, span(samples, 1, frame.size), samples, self.emphasis)
        self.transform.analyse(frame, frame)
        for k in range(bins):
            target[k], target[bins + k] = frame[self.band[k]], frame[frame.size // 2 + self.band[k]]
        _keep_phase(target, 1.0, TINY)

    def correlate_with(self, samples: Array) -> None:
        heard = span(row(self.scratch, 1), 0, self.cross.shape[1])
        self.phases_of(heard, samples)
        for index in range(len(self.cross)):
            played = self.phases.facing(index)
            _accumulate(row(self.cross, index), heard, played, MEMORY, TINY)
            self.chance[index] = MEMORY**2 * self.chance[index] + played[0] ** 2 + played[self.band.size] ** 2 + TINY

    def find_onset(self, channel: int) -> int:
        """A reference's lag if it is clear and the last one agrees, and otherwise NOWHERE."""
        channels, block = self.phases.channels, self.window.size // 2
        lags = len(self.cross) // channels
        best, strongest, total, chance = 0, 0.0, 0.0, TINY
        for lag in range(lags):
            index = lag * channels + channel
            strength = energy(row(self.cross, index))
            total, chance = total + strength, chance + self.chance[index]
            if strength > strongest * (self.chance[index] + TINY):
                best, strongest = lag, strength / (self.chance[index] + TINY)
        found = NOWHERE
        if strongest > CLEAR * total / chance + TINY**0.5:
            first = max(best - 1, 0)
            correlation = span(self.scratch, 2 * block, (min(best + 2, lags) - first) * block)
            peak = 0.0
            for lag in range(correlation.size // block):
                around = span(correlation, lag * block, block)
                peak = max(peak, self.correlation_around(around, (first + lag) * channels + channel))
            start = 0
            while correlation[start] < ONSET * peak:
                start += 1
            found = first * block - block // 2 + start
        last, self.last_lags[channel] = self.last_lags[channel], found
        return found if abs(found - last) < block // 2 else NOWHERE

    def correlation_around(self, around: Array, index: int) -> float:
        """The size of the correlation for half a block each side of a row's lag. Returns the greatest."""
        frame, cross, bins = row(self.scratch, 0), row(self.cross, index), self.band.size
        fill(frame, 0)
        for k in range(bins):
            frame[self.band[k]], frame[frame.size // 2 + self.band[k]] = cross[k], cross[bins + k]
        self.transform.synthesise(frame, frame)
        peak = 0.0
        for n in range(around.size):
            around[n] = abs(frame[n - around.size // 2])
            peak = max(peak, around[n])
        return peak

    def forget_lags(self) -> None:
        fill(self.cross, 0)
        fill(self.chance, 0)
        for channel in range(self.last_lags.size):
            self.last_lags[channel] = NOWHERE

    def _state(self) -> State:
        own = {"cross": self.cross, "last_lags": self.last_lags, "chance": self.chance}
        return {"phases": self.phases._state(), **own}


def search(channels: int, longest: int, block: int, highest: float, emphasis: float) -> Search:
    """For lags up to `longest` samples, on the bins up to about the frequency `highest`."""
    transform = fourier(block, float)
    bins = min(FEWEST_BINS * max(round(block * highest / np.pi / FEWEST_BINS), 1), block)
    phases = partitions(longest // block + 2, channels, bins)
    return Search(
        phases=phases,
        cross=aligned_rows(*phases.ring.shape),
        last_lags=np.full(channels, NOWHERE),
        chance=np.zeros(len(phases.ring)),
        band=np.sort(np.argsort(abs(transform._frequencies()))[:bins]),
        window=np.hanning(2 * block + 1)[:-1],
        scratch=aligned_rows(3, 2 * block),
        transform=transform,
        emphasis=emphasis,
    )
