"""A model of what the input does not explain: a first-order drift under white noise (an ARMA(1, 1) process).

Its Kalman filter predicts each error from those before it. What is left, the innovation, is white. A fit that minimises
the innovations takes neither a drift for a slow pole nor a controller for the plant (Ljung's prediction-error method).
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import fft

from tapwise.engine.arrays import Array
from tapwise.engine.kernel import Kernel

POLES = (0.5, 0.8, 0.95, 0.99)
ZEROS = (0.0, 0.5, 0.8, 0.95)
FINER = (1.7, 1.2)
MOST_SAMPLES = 2000  # from which a disturbance is estimated
TINY = 1e-50  # adding it and taking it away rounds a decayed number to zero, before it becomes a slow subnormal


class Whitening(NamedTuple):
    """The Kalman filter for one pattern of missing targets. With the predicted error m, which starts at zero:

    innovation = error - m, and the next m = pole m + gain innovation. `scales` bring the innovations to one size.
    """

    edges: Array  # where each record begins, and where the last ends
    poles: Array  # (targets,)
    gains: Array  # (samples, targets)
    scales: Array  # likewise. They are zero where the target is missing.

    def innovations(self, errors: Array) -> Array:
        """Scaled, and zero where the target is missing."""
        innovations = np.empty(errors.shape)
        _whiten(self.edges, self.poles, self.gains, self.scales, errors, innovations)
        return innovations


class Disturbance(NamedTuple):
    """For each target, the error is (1 - zero / z) / (1 - pole / z) times white noise."""

    poles: Array
    zeros: Array

    @classmethod
    def white(cls, targets: int) -> Self:
        return cls(np.zeros(targets), np.zeros(targets))

    @classmethod
    def drifting(cls, targets: int) -> Self:
        """A first guess, from which a fit is not led astray by slow errors."""
        return cls(np.full(targets, 0.95), np.full(targets, 0.5))

    @classmethod
    def fitted(cls, errors: Array, edges: Array) -> Self:
        """The likeliest, for errors (samples, targets) that are NaN where the target is missing."""
        stop = int(np.searchsorted(np.cumsum(~np.isnan(errors).all(1)), MOST_SAMPLES)) + 1
        errors, edges = np.ascontiguousarray(errors[:stop]), np.minimum(edges, stop)
        grid = np.array([(0.0, 0.0), *((pole, zero) for pole in POLES for zero in ZEROS if zero < pole)])
        best = cls._likeliest(np.repeat(grid[..., None], errors.shape[1], axis=2), errors, edges)
        for ratio in FINER:  # of the distances from 1
            ratios = np.array([(pole, zero) for pole in (1, ratio, 1 / ratio) for zero in (1, ratio, 1 / ratio)])
            best = cls._likeliest(np.clip(1 - (1 - best) * ratios[..., None], 0, POLES[-1]), errors, edges)
        return cls(best[0].copy(), np.minimum(*best))

    @classmethod
    def _likeliest(cls, tried: Array, errors: Array, edges: Array) -> Array:
        """Of (tries, pole and zero, targets), for each target. Each try is run as a further set of targets."""
        known, targets = np.tile(~np.isnan(errors), len(tried)), errors.shape[1]
        every = cls(tried[:, 0].ravel(), tried[:, 1].ravel()).whitening(known, edges)
        energies = np.sum(every.innovations(np.tile(errors, len(tried))) ** 2, axis=0)
        misfits = known.sum(0) * np.log(energies + 1e-300) - 2 * np.log(every.scales + ~known).sum(0)  # -2 log L
        return tried[np.nan_to_num(misfits, nan=np.inf).reshape(-1, targets).argmin(0), :, np.arange(targets)].T

    def whitening(self, known: Array, edges: Array) -> Whitening:
        gains, scales = np.zeros(known.shape), known.astype(float)
        if self.poles.any():
            _settle(edges, self.poles, self.poles - self.zeros, np.empty(len(self.poles)), gains, scales)
        return Whitening(edges, self.poles, gains, scales)


@Kernel
def _settle(edges: Array, poles: Array, steady_gains: Array, excess: Array, gains: Array, scales: Array) -> None:
    """The Riccati recursion. `excess` is the variance of m's error beyond its steady value, in innovations."""
    for record in range(edges.size - 1):
        for target in range(poles.size):
            excess[target] = steady_gains[target] ** 2 / (1 - poles[target] ** 2)
        for n in range(edges[record], edges[record + 1]):
            for target in range(poles.size):
                pole, steady, variance, gain = poles[target], steady_gains[target], 1 + excess[target], 0.0
                if scales[n, target] != 0:
                    gain = (pole * excess[target] + steady) / variance
                    gains[n, target], scales[n, target] = gain, 1 / np.sqrt(variance)
                excess[target] = pole * pole * excess[target] + steady * steady - gain * gain * variance + TINY - TINY


@Kernel
def _whiten(edges: Array, poles: Array, gains: Array, scales: Array, errors: Array, innovations: Array) -> None:
    for target in range(poles.size):
        for record in range(edges.size - 1):
            predicted = 0.0
            for n in range(edges[record], edges[record + 1]):
                innovation = errors[n, target] - predicted if scales[n, target] != 0 else 0.0
                innovations[n, target] = scales[n, target] * innovation
                predicted = poles[target] * predicted + gains[n, target] * innovation + TINY - TINY


def correlation_time(errors: Array, known: Array) -> float:
    """The samples over which an error is alike: its autocorrelation summed over lags, as far as it stays positive.

    It is 1 for white noise. So many samples tell as much as one independent sample does.
    """
    times = []
    for values, is_known in zip(errors.T, known.T, strict=True):
        values = values[is_known][: 4 * MOST_SAMPLES]
        size = fft.next_fast_len(2 * len(values) + 2, real=True)
        correlation = fft.irfft(abs(fft.rfft(values, size)) ** 2, size)[: len(values) + 1]
        positive = correlation[: np.argmax(np.append(correlation, 0) <= 0)]
        times.append(2 * positive.sum() / positive[0] - 1 if len(positive) else 1.0)
    return float(np.nan_to_num(np.mean(times), nan=1.0))
