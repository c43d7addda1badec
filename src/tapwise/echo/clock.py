"""Clock drift: a Kalman filter whose states are the delay's error and its change per block.

A small error t in the delay leaves the residual t dy/dn, for the echo y. In each bin that is j t w Y.
"""

from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, State, fields_of, record
from tapwise.engine.compiler import part
from tapwise.engine.fourier import Bins, binwise
from tapwise.engine.lanes import Stretch
from tapwise.engine.registers import Vector

STEPS = 256  # both states are in 256ths of a block, so that the constants suit any rate
USUAL_DRIFT, LARGEST_DRIFT = 100e-6 * STEPS, 1000e-6 * STEPS
DELAY_NOISE = 1e-5  # process noise, as variances a block
DRIFT_NOISE = 1e-10
DRIFT_SHARE = 1e-4  # of any extra process noise; without it the drift freezes at a wrong early value
INDEPENDENT_BINS = 30.0  # what a block's bins are worth, since neighbours are correlated


@binwise(sums=2)
def _regress(echo: Bins, error: Bins, ramp: Stretch, precision: Stretch) -> list[Vector]:
    weight = ramp * precision
    return [weight * ramp * echo.power(), weight * echo.against(error).imag]


@part
class Clock(NamedTuple):
    estimate: Array
    ramp: Array  # w, in radians a step; zero where speech leaves only leakage
    samples_a_step: float

    def reset_clock(self) -> None:
        now = self.estimate[0]
        now.drift = now.delay_variance = now.covariance = 0.0
        now.drift_variance = USUAL_DRIFT**2

    def predict_delay(self, extra_noise: float) -> float:
        """The time update. Returns the samples by which the delay should grow in this block."""
        now = self.estimate[0]
        now.delay_variance += 2 * now.covariance + now.drift_variance + DELAY_NOISE + extra_noise
        now.covariance += now.drift_variance
        now.drift_variance += DRIFT_NOISE + DRIFT_SHARE * extra_noise
        return now.drift * self.samples_a_step

    def correct_delay(self, echo: Array, error: Array, precision: Array) -> float:
        """The measurement update, from a block's spectra. Returns the samples to add to the delay."""
        now = self.estimate[0]
        information, innovation = _regress(echo, error, self.ramp, precision)
        information, innovation = INDEPENDENT_BINS * information, INDEPENDENT_BINS * innovation
        share = 1 / (1 + information * now.delay_variance)
        now.drift_variance -= information * share * now.covariance**2
        now.delay_variance *= share
        now.covariance *= share
        before = now.drift
        now.drift = min(max(before + innovation * now.covariance, -LARGEST_DRIFT), LARGEST_DRIFT)
        return (innovation * now.delay_variance + now.drift - before) * self.samples_a_step

    def _state(self) -> State:
        return fields_of(self.estimate)


def clock(block: int, frequencies: Array, highest: float) -> Clock:
    """For bins at these frequencies, of which those up to `highest` are used."""
    estimate = record(drift=float, delay_variance=float, covariance=float, drift_variance=float)
    estimate["drift_variance"] = USUAL_DRIFT**2
    return Clock(estimate, np.where(abs(frequencies) < highest, frequencies * block / STEPS, 0), block / STEPS)
