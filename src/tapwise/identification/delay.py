"""Where in time the target answers the input."""

from collections.abc import Iterator

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from tapwise.engine.arrays import Array

FARTHEST = 1 << 15  # samples, either way
CLEAR = 60  # times the median squared correlation: 5.2 standard deviations of chance
MOST_SAMPLES = 1 << 19


def likely_lags(x: Array, d: Array) -> list[int]:
    """The clear peaks of several cross-correlations, as lags by which d follows x.

    Whitening sharpens the peak under a coloured input. Magnitudes find it behind an even curve, such as
    a rectifier, which leaves the signals themselves uncorrelated.
    """
    farthest = min(len(x) // 4, FARTHEST)
    if len(x) > MOST_SAMPLES:
        start = max(range(0, len(x) - MOST_SAMPLES + 1, MOST_SAMPLES // 2), key=lambda at: x[at:][:MOST_SAMPLES].var())
        x, d = x[start:][:MOST_SAMPLES], d[start:][:MOST_SAMPLES]
    lags = np.arange(-farthest, farthest + 1)
    swing_x, swing_d = x - x.mean(0), d - d.mean(0)
    pairs = ((swing_x, swing_d), (abs(swing_x), swing_d), (abs(swing_x), abs(swing_d)))
    strengths = (strength for pair in pairs for strength in _correlations(*pair, lags))
    return list(dict.fromkeys(int(lags[each.argmax()]) for each in strengths if each.max() > CLEAR * np.median(each)))


def whitened(spectra: Array) -> Array:
    """Divided by their smoothed size, down to 30 dB below its mean."""
    power = uniform_filter1d(abs(spectra) ** 2, max(spectra.shape[-1] // 2048, 16), axis=-1, mode="wrap")
    return spectra / np.sqrt(abs(power) + 1e-3 * power.mean() + 1e-30)


def _correlations(x: Array, d: Array, lags: Array) -> Iterator[Array]:
    """The squared correlation, summed over pairs of channels: whitened, then plain."""
    size = fft.next_fast_len(len(x) + len(lags) // 2)
    spectra = [fft.fft((signal - signal.mean(0)) / (signal.std(0) + 1e-300), size, axis=0).T for signal in (x, d)]
    for whiten in (True, False):
        inputs, targets = spectra
        if whiten:
            inputs, targets = map(whitened, spectra)
        yield sum(abs(fft.ifft(target * source.conj())[lags]) ** 2 for source in inputs for target in targets)  # type: ignore[misc]
