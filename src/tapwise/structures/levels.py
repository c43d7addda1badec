"""The offsets and scales that bring a nonlinear model's signals to order one."""

from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, double


class Level(NamedTuple):
    """Of each channel of one signal."""

    offset: Array
    rms: Array  # about the offset
    peak: Array

    @property
    def scale(self) -> Array:
        return np.where(self.rms > 0, self.rms, self.rms.max() or 1.0)


def measure(signal: Array, centre: bool = True) -> Level:
    """A mean counts as an offset only if it outweighs the swing, so that silence usually stays rest."""
    mean = signal.mean(0, dtype=double(signal.dtype))
    offset = np.where(centre & (abs(mean) > signal.std(0)), mean, 0).astype(signal.dtype)
    offset = np.where(centre & (signal == signal[0]).all(0), signal[0], offset)
    size = abs(signal - offset).astype(float, copy=False)
    return Level(offset, np.sqrt(np.mean(size**2, axis=0)), size.max(0))
