"""The carrier offset between two complex captures, (samples, channels): the target turns steadily against the input."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from tapwise.engine.arrays import Array
from tapwise.signals.lags import likely_lags

TAPS, BLOCKS, STANDARD_ERRORS = 17, 16, 8.0
FITTED_SAMPLES = 1 << 14


def without_carrier_offsets(records: Sequence[tuple[Array, Array]]) -> tuple[list[Array], list[float]]:
    """The target of each record (x, d), and its offset in cycles a sample. A target may hold NaN.

    Where there is an offset, the phase at the middle of the first record is kept, and the others agree with it.
    """
    offsets = [carrier_offset(x, d) for x, d in records]
    if not any(offsets):
        return [d for _, d in records], offsets
    first, *later = (turned_back(d, offset) for (_, d), offset in zip(records, offsets, strict=True))
    linear = _LinearModel(records[0][0], np.nan_to_num(first))
    phases = [np.angle(np.nansum(linear.response(x).conj() * d)) for (x, _), d in zip(records[1:], later, strict=True)]
    return [first, *(d * np.exp(-1j * phase) for d, phase in zip(later, phases, strict=True))], offsets


def carrier_offset(x: Array, d: Array) -> float:
    """In cycles a sample, and 0 unless it is clear. The target may hold NaN."""
    if len(x) < 8 * TAPS * x.shape[1]:
        return 0.0
    x, d, size = x - x.mean(0), np.nan_to_num(d), fft.next_fast_len(4 * len(x))
    lag = next(iter(likely_lags(abs(x), abs(d))), 0)  # magnitudes do not turn
    beats = abs(fft.fft((d[:, 0] - d[:, 0].mean()) * np.roll(x[:, 0], lag).conj(), size)) ** 2
    offset = float(fft.fftfreq(size)[beats.argmax()]) if beats.max() > 100 * np.median(beats) else 0.0
    times = np.array([block.mean() for block in np.array_split(np.arange(len(x)) - len(x) / 2, BLOCKS)])
    for _ in range(3):  # the slope of the phase against a linear model
        target = turned_back(d, offset)
        products = np.sum(target * _LinearModel(x, target).response(x).conj(), axis=1)
        sums = np.array([block.sum() for block in np.array_split(products, BLOCKS)])
        weights = np.sqrt(abs(sums) / (abs(sums).mean() + 1e-300)) + 1e-6
        (slope, _), covariance = np.polyfit(times, np.angle(sums), 1, w=weights, cov=True)
        offset += slope / (2 * np.pi)
    turn = 2 * np.pi * abs(offset)
    return float(offset) if turn > STANDARD_ERRORS * covariance[0, 0] ** 0.5 and turn * len(x) > 1e-4 else 0.0


def turned_back(d: Array, offset: float) -> Array:
    """Without this offset, and with the phase kept at its middle. Time is along the first axis."""
    return (d.T * np.exp(-2j * np.pi * offset * (np.arange(len(d)) - len(d) / 2))).T


class _LinearModel:
    """A short FIR filter and a constant, fitted to samples from all over a record."""

    def __init__(self, x: Array, d: Array) -> None:
        self.lag = next(iter(likely_lags(x, d)), 0)
        windows, stride = self._windows(x), len(x) // FITTED_SAMPLES + 1
        rows = windows[::stride].reshape(-1, x.shape[1] * TAPS)
        rows, targets = rows - (centre := rows.mean(0)), d[::stride]
        gram = rows.conj().T @ rows
        gram += (1e-6 * gram.diagonal().real.mean() + 1e-300) * np.eye(len(gram))
        taps = np.linalg.solve(gram, rows.conj().T @ targets)
        self.taps, self.biases = taps.reshape(x.shape[1], TAPS, -1), targets.mean(0) - centre @ taps

    def response(self, x: Array) -> Array:
        return self.biases + np.einsum("nik,ikj->nj", self._windows(x), self.taps)

    def _windows(self, x: Array) -> Array:
        """(samples, inputs, taps): the input on both sides of each sample's lag."""
        return sliding_window_view(np.pad(np.roll(x, self.lag, axis=0), ((TAPS // 2,), (0,))), TAPS, axis=0)
