"""Where a reference shows in a signal, by cross-correlation of their phases (GCC-PHAT)."""

import numpy as np
from scipy import fft
from scipy.signal.windows import tukey

from tapwise.engine.arrays import Array

CLEAR = 8.0  # a peak of so many standard deviations is no chance
EDGE = 0.02  # the share of a record that is tapered, so that its two ends do not correlate


def find_lags(x: Array, d: Array, farthest: int) -> Array:
    """Samples from each reference to its strongest trace in any channel of d, or NaN. Negative if it comes late."""
    farthest = min(farthest, len(x) // 2)
    size, lags = fft.next_fast_len(len(x) + farthest, real=True), np.arange(-farthest, farthest + 1)
    forward, inverse = (fft.fft, fft.ifft) if np.iscomplexobj(x) or np.iscomplexobj(d) else (fft.rfft, fft.irfft)

    def phases(channels: Array) -> Array:
        spectra = forward((channels - channels.mean(0)).T * tukey(len(channels), EDGE), size)
        return spectra / (abs(spectra) + 1e-6 * abs(spectra).mean(1, keepdims=True) + 1e-300)

    heard, found = phases(d), np.full(x.shape[1], np.nan)
    for index, reference in enumerate(phases(x)):
        correlation = abs(inverse(heard * reference.conj(), size))
        strengths = correlation[:, lags].max(0)
        if strengths.max() > CLEAR * np.sqrt(np.mean(correlation**2)):
            found[index] = lags[strengths.argmax()]
    return found
