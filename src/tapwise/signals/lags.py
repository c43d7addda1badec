"""Where in time one signal answers another, by generalised cross-correlation (Knapp and Carter, 1976).

Signals are (samples,) or (samples, channels), real or complex, and hold no NaN. A lag is the number of samples by
which d follows x.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from tapwise.engine.arrays import Array
from tapwise.signals.spectra import inverse, transform, whitened

CLEAR = 5.2  # standard deviations of chance
MEDIAN_SQUARE = 0.455  # of a unit normal
TAPERED = 0.01  # of a signal at each end. Otherwise whitening sharpens the ends into clicks, which correlate.
FARTHEST, MOST_SAMPLES = 1 << 15, 1 << 19


class Peak(NamedTuple):
    lag: int
    # Its height in standard deviations of the correlation's background. Chance gives up to `CLEAR`, and the leakage
    # of a strong tone that both signals have gives up to 8.
    clarity: float


def strongest_lag(x: Array, d: Array, lags: range, depth_db: float | None = 30) -> Peak:
    """The one among `lags` at which the squared correlation, summed over all pairs of channels, is greatest.

    Whitening sharpens the peak under a coloured input. It lifts what lies up to `depth_db` below a signal's mean
    density, and None leaves the spectra as they are. The signals may differ in length.
    """
    reach = min(len(x), len(d)) // 4
    size = fft.next_fast_len(max(len(x) + max(lags[-1], reach), len(d) + max(-lags[0], reach)), real=True)
    dtype = np.result_type(x, d, float)
    sources, targets = (_spectra(signal, size, dtype, depth_db) for signal in (x, d))
    like = np.empty(size, dtype)
    squares: Any = sum(abs(inverse(target * source.conj(), like)) ** 2 for source in sources for target in targets)
    searched = squares.take(np.arange(lags.start, lags.stop, lags.step), mode="wrap")
    background = np.median(squares.take(np.arange(-reach, reach + 1), mode="wrap")) / MEDIAN_SQUARE
    return Peak(lags[searched.argmax()], float(np.sqrt(searched.max() / (background + 1e-200))))


def _spectra(signal: Array, size: int, dtype: np.dtype, depth_db: float | None) -> Array:
    """A row for each channel, without its mean and at unit power."""
    signal = signal.reshape(len(signal), -1)
    padded = np.zeros((signal.shape[1], size), dtype)
    padded[:, : len(signal)] = ((signal - signal.mean(0)) / (signal.std(0) + 1e-300)).T
    if depth_db is None:
        return transform(padded)
    edge = int(TAPERED * len(signal))
    rise = np.sin(np.linspace(0, np.pi / 2, edge + 2)[1:-1]) ** 2
    padded[:, :edge] *= rise
    padded[:, len(signal) - edge : len(signal)] *= rise[::-1]
    return whitened(transform(padded), depth_db)


def likely_lags(x: Array, d: Array) -> list[int]:
    """The clear peaks of several correlations of equally long signals, the most trusted first.

    Magnitudes find the lag behind an even curve, such as a rectifier, which leaves the signals themselves uncorrelated.
    """
    farthest = min(len(x) // 4, FARTHEST)
    if len(x) > MOST_SAMPLES:
        start = max(range(0, len(x) - MOST_SAMPLES + 1, MOST_SAMPLES // 2), key=lambda at: x[at:][:MOST_SAMPLES].var())
        x, d = x[start:][:MOST_SAMPLES], d[start:][:MOST_SAMPLES]
    x, d = x - x.mean(0), d - d.mean(0)
    peaks = (
        strongest_lag(*pair, range(-farthest, farthest + 1), depth_db)
        for pair in ((x, d), (abs(x), d), (abs(x), abs(d)))
        for depth_db in (30, None)
    )
    return list(dict.fromkeys(peak.lag for peak in peaks if peak.clarity > CLEAR))


def fractional_lag(x: Array, d: Array) -> float:
    """The lag of up to a sample either way at which two equally long signals, (samples,), agree best."""
    from scipy.optimize import minimize_scalar

    cross, turns = fft.fft(d) * fft.fft(x - x.mean()).conj(), 2j * np.pi * fft.fftfreq(len(x))
    return float(minimize_scalar(lambda lag: -abs(cross @ np.exp(turns * lag)), bounds=(-1, 1)).x)
