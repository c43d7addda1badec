"""From a recording to the statistics that the LMS and NLMS predictions take."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .checks import check_count, finite_vector
from .modes import MOST_TAPS


@dataclass(frozen=True, eq=False)
class WienerSolution:
    weights: NDArray
    """(taps,) the best fixed filter, in `scipy.signal.lfilter` order."""
    autocorrelation: NDArray
    """(taps,) the input's, from lag 0."""
    minimum_mse: float


def wiener_solution(x: ArrayLike, d: ArrayLike, taps: int) -> WienerSolution:
    """Estimate the best FIR filter from input `x` to target `d`, both (samples,), and what it leaves.

    The fit is least squares over the samples at which the delay line is full. Pass the results to `lms`
    or `nlms` as `plant`, `autocorrelation` and `noise_power`.
    """
    from scipy.linalg import lstsq, toeplitz
    from scipy.signal import convolve, correlate

    check_count("taps", taps, MOST_TAPS)
    x, d = finite_vector("x", x), finite_vector("d", d)
    if len(x) != len(d):
        raise ValueError(f"x has {len(x)} samples, but d has {len(d)}")
    if len(x) < 3 * taps:
        raise ValueError(f"{taps} taps need at least {3 * taps} samples, but x has {len(x)}")
    if not x.any():
        raise ValueError("x is silent")

    lags = correlate(np.pad(x, (0, taps - 1)), x, "valid")
    # The Toeplitz matrix of `lags` counts the rows in which the delay line fills and empties. Left in,
    # they would bias the fit by more than the noise of a clean recording.
    filling = np.tril(toeplitz(x[:taps]))[:-1]
    emptying = toeplitz(np.zeros(taps - 1, x.dtype), np.r_[0, x[:-taps:-1]])
    gram = toeplitz(lags) - filling.conj().T @ filling - emptying.conj().T @ emptying
    target = d[taps - 1 :]
    weights = lstsq(gram, correlate(target, x, "valid"), cond=1e-13, lapack_driver="gelsy")[0]
    residual = target - convolve(x, weights, "valid")
    return WienerSolution(weights, lags / len(x), float(np.vdot(residual, residual).real / (len(target) - taps)))
