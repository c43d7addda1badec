"""Learning curves, misadjustment and largest steps of LMS and NLMS, by independence theory.

The filters are w += step * e * conj(x) and the same over (regulariser + |x|^2). The input is stationary and
Gaussian. Its `autocorrelation` is E x[n] conj(x[n - k]) for k = 0, 1, ...: one number means white input
of that power, lags left out are 0, and a complex type means circular complex input.
A step is small when the weights move little while the input stays correlated, so strong colour needs
smaller steps. The equations and their measured accuracy are in docs/theory.md.
"""

import warnings
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tapwise.engine.checks import check_count
from tapwise.theory.checks import MOST_SAMPLES, check_not_negative, check_positive, finite_vector
from tapwise.theory.modes import Modes, lms_modes, nlms_modes


@dataclass(frozen=True, eq=False)
class LinearPrediction:
    """Ensemble statistics of LMS or NLMS. Row 0 is the start; row n follows n updates."""

    excess_mse: NDArray[np.float64]
    """(samples,) mean square error above the minimum."""
    deviation: NDArray[np.float64]
    """(samples,) E |weights - plant|^2."""
    minimum_mse: float
    misadjustment: float
    """Final excess MSE over minimum MSE."""
    _start: NDArray = field(repr=False)
    _journeys: NDArray = field(repr=False)
    _retention: NDArray = field(repr=False)

    @property
    def mse(self) -> NDArray[np.float64]:
        return self.excess_mse + self.minimum_mse

    def mean_weights(self, updates: ArrayLike) -> NDArray:
        """The mean weights after a number of updates, (taps,), or after each of several, (..., taps)."""
        counts = np.asarray(updates)
        if counts.dtype.kind not in "iu" or (counts < 0).any():
            raise ValueError("updates must be whole numbers, 0 or more")
        return self._start + (1 - self._retention ** counts[..., None]) @ self._journeys.T


def lms(
    plant: ArrayLike,
    step: float,
    samples: int = 1000,
    *,
    autocorrelation: ArrayLike = 1.0,
    noise_power: float = 1.0,
    initial_weights: ArrayLike | None = None,
) -> LinearPrediction:
    """Predict how LMS learns d = plant * x + white noise.

    Args:
        plant: (taps,) the best weights, in `scipy.signal.lfilter` order; at most 4096.
        step: above 0 and below `lms_largest_step`. Above `lms_safe_step` there is a warning.
        samples: length of the curves, at most ten million.
        autocorrelation: the input's, from lag 0. One number means white; a complex type, complex input.
        initial_weights: (taps,), zeros by default.

    >>> prediction = lms([1, 0.5], step=0.01, autocorrelation=[1, 0.9], noise_power=0.01)
    >>> round(float(prediction.excess_mse[0]), 2), round(prediction.misadjustment, 4)
    (2.15, 0.0103)
    """
    best = finite_vector("plant", plant)
    modes = lms_modes(len(best), autocorrelation)
    prediction = _predict(modes, best, step, samples, noise_power, initial_weights)
    _warn_of_bursts(modes, step)
    return prediction


def nlms(
    plant: ArrayLike,
    step: float,
    samples: int = 1000,
    *,
    autocorrelation: ArrayLike = 1.0,
    noise_power: float = 1.0,
    initial_weights: ArrayLike | None = None,
    regulariser: float = 0.0,
) -> LinearPrediction:
    """Predict how NLMS learns. As `lms`; `regulariser` is added to the delay line's energy."""
    best = finite_vector("plant", plant)
    modes = nlms_modes(len(best), autocorrelation, regulariser)
    return _predict(modes, best, step, samples, noise_power, initial_weights)


def lms_misadjustment(taps: int, step: float, *, autocorrelation: ArrayLike = 1.0) -> float:
    """LMS's final excess MSE over its minimum MSE."""
    modes = lms_modes(taps, autocorrelation)
    misadjustment = _misadjustment(modes, step)
    _warn_of_bursts(modes, step)
    return misadjustment


def nlms_misadjustment(taps: int, step: float, *, autocorrelation: ArrayLike = 1.0, regulariser: float = 0.0) -> float:
    """NLMS's final excess MSE over its minimum MSE."""
    return _misadjustment(nlms_modes(taps, autocorrelation, regulariser), step)


def lms_largest_step(taps: int, *, autocorrelation: ArrayLike = 1.0) -> float:
    """The step at which LMS's mean square error diverges, if successive regressors are independent.

    A delay line's are not, and with coloured input it bursts well below this. Run at `lms_safe_step`.
    """
    return lms_modes(taps, autocorrelation).largest_step()


def lms_safe_step(taps: int, *, autocorrelation: ArrayLike = 1.0) -> float:
    """A step at which LMS does not burst, however its regressors depend on one another.

    An update can magnify the weight error only if step * |x|^2 > 2. At this step, under one sample in a
    million does.
    """
    return _safe_step(lms_modes(taps, autocorrelation))


def nlms_largest_step(taps: int, *, autocorrelation: ArrayLike = 1.0, regulariser: float = 0.0) -> float:
    """The step at which NLMS's mean square error diverges: 2 for any input, or more with a regulariser."""
    return nlms_modes(taps, autocorrelation, regulariser).largest_step()


def _safe_step(modes: Modes) -> float:
    return 2 / modes.rare_energy(1e-6)


def _warn_of_bursts(modes: Modes, step: float) -> None:
    if step > (safe := _safe_step(modes)):
        message = f"step {step} is above the safe step {safe:.3g}: LMS may burst, which this prediction omits"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _misadjustment(modes: Modes, step: float) -> float:
    check_positive(step=step)
    largest = modes.largest_step()
    if step >= largest * (1 - 1e-9):  # the bound itself, however it was rounded, has no steady state
        raise ValueError(f"step {step} diverges: it must be below {largest:.6g}")
    return float(modes.powers @ modes.steady_errors(step))


def _predict(
    modes: Modes, plant: NDArray, step: float, samples: int, noise_power: float, initial_weights: ArrayLike | None
) -> LinearPrediction:
    check_count("samples", samples, 1, MOST_SAMPLES)
    check_not_negative(noise_power=noise_power)
    start = np.zeros_like(plant) if initial_weights is None else finite_vector("initial_weights", initial_weights)
    if start.shape != plant.shape:
        raise ValueError(f"initial_weights has {len(start)} taps, but plant has {len(plant)}")
    misadjustment = _misadjustment(modes, step)

    offsets = modes.vectors.conj().T @ (plant - start)
    journeys = modes.vectors * offsets
    never_learned = np.linalg.norm(plant - start - journeys.sum(axis=1)) ** 2
    readout = np.stack([modes.powers, np.ones_like(modes.powers)], axis=1)
    drive = step**2 * noise_power * modes.noise_gain
    excess_mse, deviation = _curves(modes.decay(step), abs(offsets) ** 2, drive, readout, samples).T
    retention = 1 - step * modes.pull
    return LinearPrediction(
        excess_mse, deviation + never_learned, noise_power, misadjustment, start, journeys, retention
    )


def _curves(decay: NDArray, start: NDArray, drive: NDArray, readout: NDArray, samples: int) -> NDArray:
    """p @ readout along p' = p - decay @ p + drive, at a cost per sample of the modes, not their square."""
    rates, basis = np.linalg.eigh(decay)
    state, drive, readout = start @ basis, drive @ basis, basis.T @ readout

    block = 256
    kept = (1 - rates) ** np.arange(block + 1)[:, None]
    gathered = (kept.cumsum(axis=0) - kept) * drive
    curves = np.empty((samples + block, readout.shape[1]))
    for first in range(0, samples, block):
        states = kept * state + gathered
        curves[first : first + block] = states[:-1] @ readout
        state = states[-1]
    return np.maximum(curves[:samples], 0)  # without noise, rounding can end just below 0
