"""The offsets and scales that bring a model's signals to order one."""

from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, double

UNLIKE = 3.0  # a ratio of amplitudes


class Level(NamedTuple):
    """Of each channel of one signal."""

    offset: Array
    rms: Array  # about the offset
    peak: Array

    @property
    def scale(self) -> Array:
        return np.where(self.rms > 0, self.rms, self.rms.max() or 1.0)


def large_offset(signal: Array, swings: float = UNLIKE) -> Array:
    """Each channel's mean if it is beyond so many standard deviations, and else zero, so that silence stays rest."""
    mean = signal.mean(0, dtype=double(signal.dtype))
    return np.where(abs(mean) > swings * signal.std(0), mean, 0)


def measure(signal: Array, centre: bool = True, swings: float = 1.0) -> Level:
    offset = np.zeros(signal.shape[1:], signal.dtype)
    if centre:
        offset[:] = np.where((signal == signal[0]).all(0), signal[0], large_offset(signal, swings))
    size = abs(signal - offset).astype(float, copy=False)
    return Level(offset, np.sqrt(np.mean(size**2, axis=0)), size.max(0))
