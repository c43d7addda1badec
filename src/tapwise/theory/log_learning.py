"""The log filter's learning curve, for real or complex weights and any number of layers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tapwise.engine.checks import check_count
from tapwise.theory.checks import (
    MOST_SAMPLES,
    check_gain,
    check_layers,
    check_not_negative,
    check_positive,
    finite_array,
)
from tapwise.theory.log_moments import Moments

# Beyond this variance the fourth moment of exp(w) comes from a Gaussian tail that the true weights lack,
# and the recursion runs away or drifts far from simulation.
LARGEST_VARIANCE = 0.25


@dataclass(frozen=True, eq=False)
class LogPrediction:
    """Ensemble statistics of the log filter. Row 0 is the start; row n follows n updates."""

    mean_log: NDArray[np.complex128]
    """(samples,) mean of w, the sum of the layers' weights."""
    covariance: NDArray[np.float64]
    """(samples, 2, 2) covariance of (Re w, Im w)."""
    mean_gain: NDArray[np.complex128]
    """(samples,) mean of exp(w)."""
    excess_mse: NDArray[np.float64]
    """(samples,) mean square error above the minimum, the output's imaginary part included."""
    minimum_mse: float
    layers: int

    @property
    def mse(self) -> NDArray[np.float64]:
        return self.excess_mse + self.minimum_mse

    @property
    def layer_covariance(self) -> NDArray[np.float64]:
        """(samples, 2, 2) covariance between any two layers' weights, equation (17)."""
        return self.covariance / self.layers**2


class BreakdownError(ArithmeticError):
    """The weight is no longer near Gaussian. `valid` is the prediction up to that point."""

    def __init__(self, valid: LogPrediction) -> None:
        super().__init__(valid)
        self.valid = valid

    def __str__(self) -> str:
        return (
            f"the Gaussian recursion holds for only {len(self.valid.excess_mse)} samples, after which the "
            f"weight's variance passes {LARGEST_VARIANCE}: lower the step or start nearer the gain. "
            "This error's `valid` is the prediction so far; log_transit_time says when the filter arrives"
        )


def log_filter(
    gain: float,
    step: float,
    initial_log: complex = 1j,
    samples: int = 1000,
    *,
    layers: int = 1,
    input_power: float = 1.0,
    noise_power: float = 1.0,
) -> LogPrediction:
    """Predict how the log filter learns d = gain * x + noise, both white and Gaussian.

    Args:
        gain: the real gain to identify, of either sign.
        step: each layer's step. Only `step * layers` matters to the output.
        initial_log: the starting sum of the weights. A real start stays real.
        samples: length of the curves, at most ten million.

    Raises:
        BreakdownError: the weight's variance passes 0.25. The error carries the valid part.

    References:
        Rakijas and Bershad, "Log adaptive filters - structures and analysis for the scalar case",
        equations (5) to (18) and (26) to (30), corrected as in docs/theory.md.

    >>> curve = log_filter(gain=7, step=0.003, initial_log=0.1j, samples=1000).excess_mse
    >>> curve[[0, 49, 999]].round(3).tolist()
    [36.07, 11.459, 0.094]
    """
    check_gain(gain)
    check_positive(step=step, input_power=input_power)
    check_not_negative(noise_power=noise_power)
    check_layers(layers=layers)
    check_count("samples", samples, 1, MOST_SAMPLES)
    start = finite_array("initial_log", initial_log)
    if start.ndim:
        raise ValueError(f"initial_log must be one number, the sum over layers, not of shape {start.shape}")
    if start.real > 150:  # the recursion needs exp(4 w)
        raise ValueError(f"initial_log is a logarithm: its real part must be at most 150, not {start.real}")

    settings = float(gain), float(step) * layers, float(input_power), float(noise_power)
    mean_log, covariance = _iterate(Moments(complex(start)), settings, samples)

    real, imaginary, cross = covariance[:, 0, 0], covariance[:, 1, 1], covariance[:, 0, 1]
    mean_gain = np.exp(mean_log + (real - imaginary) / 2 + 1j * cross)
    # Bias plus variance: unlike a^2 - 2a E h + E|h|^2, this does not cancel near the optimum.
    gain_variance = abs(mean_gain) ** 2 * np.expm1(np.maximum(real + imaginary, 0))
    excess_mse = input_power * (abs(mean_gain - gain) ** 2 + gain_variance)
    prediction = LogPrediction(mean_log, covariance, mean_gain, excess_mse, noise_power, layers)
    if len(excess_mse) < samples:
        raise BreakdownError(prediction)
    return prediction


def _iterate(moments: Moments, settings: tuple[float, float, float, float], samples: int) -> tuple[NDArray, NDArray]:
    """Means and covariances, cut short where the recursion breaks down."""
    means, covariances = np.empty(samples, complex), np.empty((samples, 4))
    for sample in range(samples):
        mean, real, imaginary, cross = moments
        if not (abs(real) <= LARGEST_VARIANCE and abs(imaginary) <= LARGEST_VARIANCE):
            means, covariances = means[:sample], covariances[:sample]
            break
        means[sample], covariances[sample] = mean, (real, cross, cross, imaginary)
        try:
            moments = moments.advance(*settings)
        except OverflowError:
            moments = Moments(mean, np.inf)
    return means, covariances.reshape(-1, 2, 2)
