"""The suppressor's view of a frame: its power in bands spaced as hearing spaces them, and its harmonics."""

import math
from typing import NamedTuple

import numpy as np

from tapwise.echo import TINY
from tapwise.engine.arrays import Array, aligned_zeros
from tapwise.engine.compiler import part
from tapwise.engine.fourier import Fourier
from tapwise.engine.vectors import energy, set_scaled

BANDS = 32  # 24 of them lie below 8 kHz; at low rates the last ones are empty
SPEECH_BANDS = (2, 19)  # about 130 to 4,200 Hz
HARMONIC_BINS, SIDE = 64, 4  # each of these low bins is compared with so many on either side


@part
class Bands(NamedTuple):
    rising: Array  # the bins in order of frequency
    sizes: Array  # bins in each band
    magnitudes: Array

    def sum_bands(self, target: Array, power: Array) -> None:
        first = 0
        for band in range(BANDS):
            total = 0.0
            for place in range(first, first + self.sizes[band]):
                total += power[self.rising[place]]
            target[band], first = total, first + self.sizes[band]

    def find_harmonics(self, target: Array, power: Array) -> None:
        """Each low bin's magnitude over the mean around it, less 1; scaled to unit length."""
        for k in range(self.magnitudes.size):
            self.magnitudes[k] = math.sqrt(power[self.rising[k]] + TINY)
        for k in range(HARMONIC_BINS):
            around = 0.0
            for j in range(2 * SIDE + 1):
                around += self.magnitudes[k + j]
            target[k] = (2 * SIDE + 1) * self.magnitudes[k + SIDE] / around - 1
        set_scaled(target, 1 / math.sqrt(energy(target) + 1e-6), target)  # a flat spectrum has none


def bands(transform: Fourier, rate: float) -> Bands:
    hertz = abs(transform._frequencies()) * rate / (2 * np.pi)
    of_bin = np.minimum(24 * np.log1p(hertz / 500) / np.log1p(8000 / 500), BANDS - 1).astype(int)
    magnitudes = aligned_zeros(HARMONIC_BINS + 2 * SIDE, float)
    return Bands(np.argsort(hertz).astype(np.uint32), np.bincount(of_bin, minlength=BANDS), magnitudes)
