"""What a model's free run leaves, e = d - y, as an ARX process for each real channel:

e[n] = sum over k of poles[k] e[n - 1 - k] + an FIR filter of the inputs and of y + white noise.

The second term is the share of the model's own error that can be foreseen. With it the process can lean on the last
targets where they are smooth, and on the model where they are not.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tapwise.engine.arrays import Array
from tapwise.model.stages import interleaved

ORDERS = (1, 2, 3, 4, 6, 10)
MOST_ROWS = 20_000
SLOWEST = 0.999  # the greatest radius of a pole

Stretch = tuple[Array, Array, Array]  # x, d and a prediction y, each (samples, channels). d and y may hold NaN.


class Disturbance(NamedTuple):
    poles: Array  # (channels, order): the coefficients of the past errors
    taps: Array  # (channels, inputs + channels, order + 1), of x and y
    biases: Array
    noise: Array  # the variance of what cannot be foreseen
    variance: Array  # that of e itself
    centre: Array  # the mean of y

    @classmethod
    def fitted(cls, held_out: Sequence[Stretch], others: Sequence[Stretch] = ()) -> Self:
        """To predictions that were made without their targets. Each channel's form has the least BIC.

        `others` are further predictions of the same targets. They teach it not to lean on what models disagree about.
        """
        real = [tuple(map(interleaved, stretch)) for stretch in (*held_out, *others)]
        x, d, y = map(np.concatenate, zip(*real[: len(held_out)], strict=True))
        if np.count_nonzero(~np.isnan(d - y), axis=0).min() < 2:
            raise ValueError("there are too few targets to tell how the model errs")
        samples, inputs, channels = sum(len(each[0]) for each in real), x.shape[1], d.shape[1]
        variance = np.nanmean((d - y) ** 2, axis=0) + (1e-12 * np.nanmax(abs(d), axis=0)) ** 2 + 1e-200
        longest = max([order for order in ORDERS if 8 * order <= max(len(each[0]) for each in real)], default=1)
        poles, taps = np.zeros((channels, longest)), np.zeros((channels, inputs + channels, longest + 1))
        biases, noise = np.zeros(channels), variance.copy()
        for c in range(channels):
            signals = [np.c_[d[:, c] - y[:, c], y[:, c], x] for x, d, y in real if len(x) > longest]
            windows = [sliding_window_view(each, longest + 1, axis=0)[:: samples // MOST_ROWS + 1] for each in signals]
            rows = np.concatenate([np.zeros((0, 2 + inputs, longest + 1)), *windows])[..., ::-1]
            rows = rows[~np.isnan(rows).any((1, 2))]
            if len(rows) < 16:
                poles[c, 0] = _sparse_pole(d[:, c] - y[:, c])
                noise[c] *= 1 - poles[c, 0] ** 2
                continue
            weights, biases[c], left = _best_form(rows)
            poles[c], taps[c, inputs + c], taps[c, :inputs] = _stable(weights[0, 1:]), weights[1], weights[2:]
            noise[c] = max(left, 1e-14 * variance[c])
        return cls(poles, taps, biases, noise, variance, np.nanmean(y, axis=0))

    def checked(self, inputs: int, channels: int) -> Self:
        """As contiguous arrays of the right shapes, for a kernel. They may have come from a file."""
        arrays = type(self)(*(np.ascontiguousarray(each, float) for each in self))
        order = max(arrays.poles.shape[-1], 1)
        shapes = [(channels, order), (channels, inputs + channels, order + 1), *[(channels,)] * 4]
        if [each.shape for each in arrays] != shapes or not (arrays.noise > 0).all():
            raise ValueError("the model's record of its errors is damaged")
        return arrays


def _best_form(rows: Array) -> tuple[Array, float, float]:
    """Rows are (e, y, each input) by lag. Returns weights of that shape, a bias, and the variance of what is left."""
    count, signals, lags = rows.shape
    target, lag = rows[:, 0, 0], np.arange(lags)
    best, least = (np.zeros((signals, lags)), 0.0, float(np.mean(target**2))), np.log(np.mean(target**2) + 1e-300)
    for order in (order for order in ORDERS if order < lags):
        for used in (1, 2, signals):  # the errors alone, y too, or everything
            chosen = (np.arange(signals) < used)[:, None] & (lag <= order)
            chosen[0, 0] = False
            if 4 * (size := chosen.sum()) > count:
                continue
            regressors = rows[:, chosen]
            means, mean = (regressors.mean(0), target.mean()) if used > 1 else (0.0, 0.0)
            scales = np.sqrt(np.mean((regressors - means) ** 2, axis=0)) + 1e-300
            solution = np.linalg.lstsq((regressors - means) / scales, target - mean, rcond=1e-7)[0] / scales
            bias = mean - np.sum(means * solution)
            left = np.mean((target - bias - regressors @ solution) ** 2)
            if (score := np.log(left + 1e-300) + size * np.log(count) / count) < least:
                weights = np.zeros((signals, lags))
                weights[chosen] = solution
                best, least = (weights, bias, left * (count + size) / (count - size)), score
    return best


def _stable(coefficients: Array) -> Array:
    """With any pole beyond `SLOWEST` brought back to it."""
    roots = np.roots(np.r_[1, -coefficients])
    if (abs(roots) <= SLOWEST).all():
        return coefficients
    return -np.poly(roots / np.maximum(abs(roots) / SLOWEST, 1)).real[1:]


def _sparse_pole(errors: Array) -> float:
    """From the correlation of neighbouring known errors, which lie some samples apart."""
    times = np.flatnonzero(~np.isnan(errors))
    known = errors[times]
    correlation = known[1:] @ known[:-1] / (known @ known + 1e-300)
    is_clear = correlation > 2 / np.sqrt(len(known))
    return float(min(correlation ** (1 / np.median(np.diff(times))), SLOWEST)) if is_clear else 0.0
