"""The least-squares FIR filter, from normal equations built out of correlations."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, double

MOST_UNKNOWNS = 16384


class NormalEquations(NamedTuple):
    """Of the regressor [1, x[n], x[n - 1], ...], with channels interleaved."""

    gram: Array
    cross: Array  # (unknowns, outputs)
    energy: Array  # of each output
    samples: int
    inputs: int

    def solve(self, bias: bool = True, ridge: float = 0.0) -> Array:
        """Weights (unknowns, outputs). `ridge` is relative to each regressor's energy."""
        from scipy.linalg import cho_factor, cho_solve

        matrix = self.regularised(bias, ridge)
        return cho_solve(cho_factor(matrix, overwrite_a=True, check_finite=False), self.cross[not bias :])

    def regularised(self, bias: bool = True, ridge: float = 0.0) -> Array:
        """The Gram matrix with enough added to survive an input that leaves some directions unexcited."""
        matrix = self.gram[not bias :, not bias :].copy()
        diagonal = matrix.diagonal().real
        # The ridge acts on the swing about the mean, and spares the bias.
        swing = np.maximum(diagonal - abs(self.gram[0]) ** 2 / max(self.samples, 1), 0) if bias else diagonal
        # Rounding in the products is relative to the largest of each input's.
        largest = self.gram.diagonal().real[1:].reshape(-1, self.inputs).max(0)
        sizes = np.r_[self.samples, np.resize(np.where(largest > 0, largest, 1.0), len(self.gram) - 1)][not bias :]
        np.fill_diagonal(matrix, diagonal + 1e-14 * len(matrix) * sizes + ridge * swing)
        return matrix

    def error(self, weights: Array) -> Array:
        """The mean squared error of each output."""
        kept = slice(len(self.gram) - len(weights), None)
        explained = weights.conj() * (2 * self.cross[kept] - self.gram[kept, kept] @ weights)
        return np.maximum(self.energy - explained.sum(0).real, 0) / max(self.samples, 1)


def lagged_products(x: Array, targets: Array, lags: int) -> Array:
    """[lag, input, target] = sum over n >= lags - 1 of conj(x[n - lag]) * targets[n]."""
    from scipy import fft

    size = fft.next_fast_len(min(max(8 * lags, 8192), len(x)))
    hop, wide = size - lags + 1, double(np.result_type(x, targets))
    forward, inverse = (fft.fft, fft.ifft) if wide.kind == "c" else (fft.rfft, fft.irfft)
    spectrum = 0
    for start in range(0, len(x) - lags + 1, hop):
        past = forward(x[start : start + size].astype(wide), size, axis=0)
        present = forward(targets[start + lags - 1 : start + size].astype(wide), size, axis=0)
        spectrum = spectrum + past[:, :, None] * present[:, None, :].conj()
    return inverse(spectrum, size, axis=0)[lags - 1 :: -1].conj()


def normal_equations(x: Array, d: Array, taps: int) -> NormalEquations:
    """Over the samples whose whole window lies in the record, so that no start-up transient enters.

    A sample at which any target is NaN is left out.
    """
    (samples, inputs), rows = x.shape, len(x) - taps + 1
    size = taps * inputs
    if size > MOST_UNKNOWNS:
        raise ValueError(f"fit takes at most {MOST_UNKNOWNS:,} weights, not {size:,}: lower taps, or use adapt")
    wide = double(np.result_type(x, d))
    gram = np.empty((size + 1, size + 1), wide)
    body = gram[1:, 1:]
    body[:, :inputs] = lagged_products(x, x, taps).reshape(size, inputs)
    body[:inputs] = body[:, :inputs].conj().T
    # One step down a diagonal moves the sum back a sample: one product enters and one leaves.
    entering, leaving = (x[end - taps + 1 : end][::-1].astype(wide).ravel() for end in (taps - 1, samples))
    for i in range(size - inputs):
        change = entering[i].conj() * entering - leaving[i].conj() * leaving
        body[i + inputs, inputs:] = body[i, :-inputs] + change
    steps = np.vstack([x[taps - 1 :].sum(0, dtype=wide), (entering - leaving).reshape(-1, inputs)])
    gram[0, 0], gram[0, 1:] = rows, steps.cumsum(0).ravel()
    gram[1:, 0] = gram[0, 1:].conj()
    if len(missing := np.flatnonzero(np.isnan(d[taps - 1 :]).any(1))):  # take those rows out again
        windows, d = np.lib.stride_tricks.sliding_window_view(x, taps, axis=0)[..., ::-1].swapaxes(1, 2), d.copy()
        for batch in np.array_split(missing, len(missing) // 1024 + 1):
            regressors = np.c_[np.ones(len(batch)), windows[batch].reshape(len(batch), -1)]
            gram -= regressors.conj().T @ regressors
        d[missing + taps - 1], d[: taps - 1], rows = 0, 0, rows - len(missing)
    kept = d[taps - 1 :]
    cross = np.vstack([kept.sum(0, dtype=wide), lagged_products(x, d, taps).reshape(size, -1)])
    return NormalEquations(gram, cross, np.sum(abs(kept) ** 2, axis=0, dtype=float), rows, inputs)


def pooled_equations(records: Iterable[tuple[Array, Array]], taps: int) -> NormalEquations:
    """The sum over the records that are as long as the filter. There must be one."""
    each = (normal_equations(x, d, taps) for x, d in records if len(x) >= taps)
    return functools.reduce(
        lambda a, b: NormalEquations(
            a.gram + b.gram, a.cross + b.cross, a.energy + b.energy, a.samples + b.samples, a.inputs
        ),
        each,
    )
