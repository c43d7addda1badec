"""From a recording to the statistics that the LMS and NLMS predictions take."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tapwise.engine.checks import check_count
from tapwise.fitting.linear import normal_equations
from tapwise.theory.checks import finite_vector
from tapwise.theory.modes import MOST_TAPS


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
    from scipy.signal import convolve, correlate

    check_count("taps", taps, 1, MOST_TAPS)
    x, d = finite_vector("x", x), finite_vector("d", d)
    if len(x) != len(d):
        raise ValueError(f"x has {len(x)} samples, but d has {len(d)}")
    if len(x) < 3 * taps:
        raise ValueError(f"{taps} taps need at least {3 * taps} samples, but x has {len(x)}")
    if not x.any():
        raise ValueError("x is silent")

    lags, target = correlate(np.pad(x, (0, taps - 1)), x, "valid"), d[taps - 1 :]
    weights = normal_equations(x[:, None], d[:, None], taps).solve(bias=False)[:, 0]
    residual = target - convolve(x, weights, "valid")
    return WienerSolution(weights, lags / len(x), float(np.vdot(residual, residual).real / (len(target) - taps)))
