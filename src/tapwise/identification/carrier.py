"""The carrier offset between two complex captures: the target turns steadily against the input."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from tapwise.engine.arrays import Array
from tapwise.fitting.linear import pooled_equations
from tapwise.fitting.records import Record, filled
from tapwise.identification.delay import likely_lags
from tapwise.runtime.convolver import Convolver

TAPS, BLOCKS, STANDARD_ERRORS = 17, 16, 8.0


def without_carrier_offset(records: Sequence[Record]) -> tuple[list[Record], list[float]]:
    """The records, and each one's offset in cycles a sample. Where there is one, the phase at the middle of the
    first record is kept, and the others are turned to agree with it."""
    offsets = [carrier_offset(x, filled(d)) for x, d in records]
    if not any(offsets):
        return list(records), offsets
    turned = [Record(x, _turned(d, offset)) for (x, d), offset in zip(records, offsets, strict=True)]
    linear = _LinearModel(turned[0].x, filled(turned[0].d))
    phases = (np.angle(np.vdot(linear.response(x), filled(d))) for x, d in turned[1:])
    return [
        turned[0],
        *(Record(x, d * np.exp(-1j * phase)) for (x, d), phase in zip(turned[1:], phases, strict=True)),
    ], offsets


def carrier_offset(x: Array, d: Array) -> float:
    """0 unless it is clear."""
    if len(x) < 8 * TAPS * x.shape[1]:
        return 0.0
    x, size = x - x.mean(0), fft.next_fast_len(4 * len(x))
    lag = next(iter(likely_lags(abs(x), abs(d))), 0)  # magnitudes do not turn
    beats = abs(fft.fft((d[:, 0] - d[:, 0].mean()) * np.roll(x[:, 0], lag).conj(), size)) ** 2
    offset = float(fft.fftfreq(size)[beats.argmax()]) if beats.max() > 100 * np.median(beats) else 0.0
    times = np.array([block.mean() for block in np.array_split(np.arange(len(x)) - len(x) / 2, BLOCKS)])
    for _ in range(3):  # the slope of the phase against a linear model
        target = _turned(d, offset)
        products = np.sum(target * _LinearModel(x, target).response(x).conj(), axis=1)
        sums = np.array([block.sum() for block in np.array_split(products, BLOCKS)])
        weights = np.sqrt(abs(sums) / (abs(sums).mean() + 1e-300)) + 1e-6
        (slope, _), covariance = np.polyfit(times, np.angle(sums), 1, w=weights, cov=True)
        offset += slope / (2 * np.pi)
    turn = 2 * np.pi * abs(offset)
    return float(offset) if turn > STANDARD_ERRORS * covariance[0, 0] ** 0.5 and turn * len(x) > 1e-4 else 0.0


def _turned(d: Array, offset: float) -> Array:
    return d * np.exp(-2j * np.pi * offset * (np.arange(len(d)) - len(d) / 2))[:, None]


class _LinearModel:
    def __init__(self, x: Array, d: Array) -> None:
        self.lag = next(iter(likely_lags(x, d)), 0) - TAPS // 2
        self.weights = pooled_equations([Record(x, d).aligned(self.lag)], TAPS).solve(ridge=1e-6)

    def response(self, x: Array) -> Array:
        y = np.empty((len(x), self.weights.shape[1]), x.dtype)
        Convolver(self.weights[1:].reshape(TAPS, x.shape[1], -1).T.copy(), self.weights[0], 0.0).filter(x, y)
        return np.roll(y, self.lag, axis=0)
