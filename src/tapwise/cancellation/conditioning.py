"""What would mislead a fit: offsets, glitches and a wandering baseline. Signals are (samples, channels)."""

import numpy as np
from scipy.ndimage import median_filter

from tapwise.engine.arrays import Array

BASELINE = 129  # samples in the running median


def own_offset(x: Array) -> Array:
    """Each channel's mean, or zero if the swings of the means of its parts could explain it."""
    means = np.array([part.mean(0) for part in np.array_split(x, min(len(x), 16))])
    return np.where(abs(x.mean(0)) > 4 * means.std(0) / len(means) ** 0.5, x.mean(0), 0)


def without_outliers(x: Array) -> Array:
    """Clipped to three times the range that holds 99% of the samples."""
    if np.iscomplexobj(x):
        return without_outliers(x.real) + 1j * without_outliers(x.imag)
    low, high = np.quantile(x, (0.005, 0.995), axis=0)
    return np.clip(x, 2 * low - high, 2 * high - low)


def without_baseline(x: Array) -> Array:
    if np.iscomplexobj(x):
        return without_baseline(x.real) + 1j * without_baseline(x.imag)
    return x - np.column_stack([median_filter(channel, BASELINE, mode="reflect") for channel in x.T])
