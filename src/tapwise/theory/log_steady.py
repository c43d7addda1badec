"""Where the log filter comes to rest, and which steps let it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tapwise.theory.checks import check_gain, check_layers, check_not_negative, check_positive
from tapwise.theory.log_learning import LARGEST_VARIANCE

# The filter is locally LMS with the step `step * layers * |h|^2`. This bounds that step times input power.
SAFE_EFFECTIVE_STEP = 0.25


def _root(function: Callable[[float], float], low: float, high: float = 50) -> float:
    """Variances span many decades, so this works to relative precision."""
    from scipy.optimize import brentq

    return brentq(function, low, high, xtol=1e-300, maxiter=2000)


@dataclass(frozen=True)
class StationaryPoint:
    """A state that the moment recursion leaves unchanged. `variance` is that of Re w."""

    kind: Literal["optimum", "steady", "saddle", "collapsed"]
    mean_log: complex
    variance: float
    excess_mse: float
    minimum_mse: float
    layers: int

    @property
    def mse(self) -> float:
        return self.excess_mse + self.minimum_mse

    @property
    def layer_variance(self) -> float:
        """The variance of one layer's weight: the c of the paper's Figure 2."""
        return self.variance / self.layers**2


@dataclass(frozen=True)
class _Balance:
    """Equation (21): the step at which gradient noise sustains a given variance of the weight sum."""

    gain: float
    layers: int
    input_power: float
    noise_power: float

    def __post_init__(self) -> None:
        check_gain(self.gain)
        check_layers(layers=self.layers)
        check_positive(input_power=self.input_power)
        check_not_negative(noise_power=self.noise_power)

    @property
    def signal_power(self) -> float:
        return float(self.gain) ** 2 * float(self.input_power)

    def _disturbance(self, variance: float) -> float:
        self_noise = math.expm1(3 * variance) - 2 * math.expm1(variance)
        return float(self.noise_power) + 3 * self.signal_power * self_noise

    def step(self, variance: float) -> float:
        if variance == 0 and self.noise_power == 0:  # the limit of 0 / 0, which is LMS's bound
            return 2 / (3 * self.signal_power * self.layers)
        return 2 * variance / (self._disturbance(variance) * self.layers)

    def peak_variance(self) -> float:
        """Where `step` is largest."""

        def slope(variance: float) -> float:
            growth = 3 * math.exp(3 * variance) - 2 * math.exp(variance)
            return self._disturbance(variance) - 3 * self.signal_power * variance * growth

        return _root(slope, 0)

    def variances(self, step: float) -> tuple[float, ...]:
        """The smaller and larger root, or none if `step` is too large."""
        check_positive(step=step)
        peak = self.peak_variance()
        if step > self.step(peak):
            return ()

        def surplus(variance: float) -> float:
            return self.step(variance) - float(step)

        smaller = _root(surplus, 0, peak) if peak else 0.0
        return smaller, _root(surplus, peak)

    def point(self, kind: Literal["optimum", "steady", "saddle"], variance: float) -> StationaryPoint:
        """Equations (10), (24) and (36)."""
        mean_log = complex(math.log(abs(self.gain)) - 1.5 * variance, math.pi if self.gain < 0 else 0)
        excess_mse = -self.signal_power * math.expm1(-variance)
        return StationaryPoint(kind, mean_log, variance, excess_mse, self.noise_power, self.layers)

    def largest_steady_state(self) -> StationaryPoint:
        return self.point("steady", min(self.peak_variance(), LARGEST_VARIANCE))


def log_optimum(gain: float, *, noise_power: float = 1.0) -> StationaryPoint:
    """The best fixed weight sum (`mean_log`, modulo 2 pi j) and its `mse`: equations (23) and (33)."""
    return _Balance(gain, 1, 1.0, noise_power).point("optimum", 0.0)


def log_stationary_points(
    gain: float, step: float, *, layers: int = 1, input_power: float = 1.0, noise_power: float = 1.0
) -> list[StationaryPoint]:
    """The recursion's rest points on the real axis of exp(w).

    "steady" attracts. "saddle" repels: beyond it the variance runs away. Both vanish when the step is too
    large. "collapsed" is the limit exp(w) = 0 of equation (37), where any variance stays as it is.
    """
    balance = _Balance(gain, layers, input_power, noise_power)
    collapsed = StationaryPoint("collapsed", complex(-math.inf), 0.0, balance.signal_power, noise_power, layers)
    if roots := balance.variances(step):
        return [balance.point("steady", roots[0]), balance.point("saddle", roots[1]), collapsed]
    return [collapsed]


def log_steady_state(
    gain: float, step: float, *, layers: int = 1, input_power: float = 1.0, noise_power: float = 1.0
) -> StationaryPoint:
    """Mean, variance and excess MSE after convergence, for steps up to `log_largest_step`.

    >>> round(log_steady_state(gain=7, step=0.003).excess_mse, 4)
    0.0944
    """
    check_positive(step=step)
    balance = _Balance(gain, layers, input_power, noise_power)
    largest = balance.step(balance.largest_steady_state().variance)
    if step > largest:
        raise ValueError(f"step {step} has no Gaussian steady state: the largest step is {largest:.6g}")
    return balance.point("steady", balance.variances(step)[0])


def log_step_for(
    gain: float, excess_mse: float, *, layers: int = 1, input_power: float = 1.0, noise_power: float = 1.0
) -> float:
    """The step whose steady excess MSE is `excess_mse`: the inverse of `log_steady_state`."""
    check_positive(excess_mse=excess_mse, noise_power=noise_power)
    balance = _Balance(gain, layers, input_power, noise_power)
    most = balance.largest_steady_state().excess_mse
    if excess_mse > most:
        raise ValueError(f"no stable step has an excess_mse of {excess_mse}: the most is {most:.6g}")
    return balance.step(-math.log1p(-excess_mse / balance.signal_power))


def log_largest_step(gain: float, *, layers: int = 1, input_power: float = 1.0, noise_power: float = 1.0) -> float:
    """The largest step with a Gaussian steady state. Real runs collapse sooner: see `log_safe_step`.

    This is the peak of equation (21). Below an SNR of about 0 dB the variance reaches 0.25 first, where
    the theory ends, and the step of that variance is returned.
    """
    balance = _Balance(gain, layers, input_power, noise_power)
    return balance.step(balance.largest_steady_state().variance)


def log_safe_step(gain: float, *, layers: int = 1, input_power: float = 1.0, noise_power: float = 1.0) -> float:
    """A step at which a converged filter runs for about ten million samples without collapsing.

    A collapse is one rare overshoot, which moments cannot foresee, so this rule comes from simulation:
    step * layers * gain^2 * input_power is 0.25 from an SNR of 10 dB up and 0.05 at 0 dB, log-linear
    between, and proportional to the SNR below.
    """
    signal_power = _Balance(gain, layers, input_power, noise_power).signal_power
    snr = signal_power / noise_power if noise_power else math.inf
    return min(SAFE_EFFECTIVE_STEP, 0.05 * snr ** math.log10(5), 0.05 * snr) / (signal_power * layers)


def log_equivalent_step(step: float, layers: int, new_layers: int = 1) -> float:
    """The step at which `new_layers` layers give the same output on every sample: equation (25)."""
    check_positive(step=step)
    check_layers(layers=layers, new_layers=new_layers)
    return step * layers / new_layers
