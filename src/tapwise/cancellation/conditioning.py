"""What would mislead a fit: offsets, glitches and a wandering baseline. Signals are (samples, channels)."""

import numpy as np
from scipy.ndimage import median_filter

from tapwise.engine.arrays import Array
from tapwise.signals.outliers import gross

BASELINE = 129  # samples in the running median


def own_offset(x: Array) -> Array:
    """Each channel's mean, or zero if the swings of the means of its parts could explain it."""
    means = np.array([part.mean(0) for part in np.array_split(x, min(len(x), 16))])
    return np.where(abs(x.mean(0)) > 4 * means.std(0) / len(means) ** 0.5, x.mean(0), 0)


def bridged(x: Array) -> Array:
    """With the mean of the other values in place of gross ones."""
    is_gross = gross(x)
    return np.where(is_gross, x.mean(0, where=~is_gross), x)


def limited(x: Array) -> Array:
    """With gross values brought in to the range of the others. True pulses keep their times."""
    result = x.copy()
    for values, is_gross in zip(result.T, gross(x).T, strict=True):
        if is_gross.any():
            centre = values[~is_gross].mean()
            swings = values[is_gross] - centre
            values[is_gross] = centre + swings / abs(swings) * abs(values[~is_gross] - centre).max()
    return result


def without_baseline(x: Array) -> Array:
    if np.iscomplexobj(x):
        return without_baseline(x.real) + 1j * without_baseline(x.imag)
    return x - np.column_stack([median_filter(channel, BASELINE, mode="reflect") for channel in x.T])
