"""Clock drift: a Kalman filter of the delay's error and of its change per block.

A small error in the delay leaves a residual that is proportional to the echo's time derivative.
"""

from typing import NamedTuple

import numpy as np

from tapwise.echo import TRUST
from tapwise.engine.arrays import Array, State, fields_of, record
from tapwise.engine.compiler import part
from tapwise.engine.fourier import Bins, binwise
from tapwise.engine.lanes import Stretch
from tapwise.engine.registers import Vector

STEPS = 256  # both are measured in 256ths of a block, so that the constants suit any rate
USUAL_DRIFT, LARGEST_DRIFT = 100e-6 * STEPS, 1000e-6 * STEPS
DELAY_WANDER, DRIFT_WANDER = 1e-5, 1e-10
DRIFT_SHARE = 1e-4  # of the jitter; without it the drift freezes at a wrong early value


@binwise(sums=2)
def _regress(echo: Bins, error: Bins, ramp: Stretch, precision: Stretch) -> list[Vector]:
    weight = ramp * precision
    return [weight * ramp * echo.power(), weight * echo.against(error).imag]


@part
class Clock(NamedTuple):
    belief: Array
    ramp: Array  # each bin's radians a step, and zero where speech leaves only leakage

    def reset_clock(self) -> None:
        now = self.belief[0]
        now.drift = now.delay_variance = now.covariance = 0.0
        now.drift_variance = USUAL_DRIFT**2

    def coast(self, jitter: float) -> float:
        """Look a block ahead, and return the samples by which the delay should grow."""
        now = self.belief[0]
        now.delay_variance += 2 * now.covariance + now.drift_variance + DELAY_WANDER + jitter
        now.covariance += now.drift_variance
        now.drift_variance += DRIFT_WANDER + DRIFT_SHARE * jitter
        return now.drift * self.ramp.size / STEPS

    def steer(self, echo: Array, error: Array, precision: Array) -> float:
        """Learn from a block's spectra, and return the samples to add to what `coast` gave."""
        now = self.belief[0]
        information, evidence = _regress(echo, error, self.ramp, precision)
        share = 1 / (1 + TRUST * information * now.delay_variance)
        now.drift_variance -= TRUST * information * share * now.covariance**2
        now.delay_variance *= share
        now.covariance *= share
        before = now.drift
        now.drift = min(max(before + TRUST * evidence * now.covariance, -LARGEST_DRIFT), LARGEST_DRIFT)
        return (TRUST * evidence * now.delay_variance + now.drift - before) * self.ramp.size / STEPS

    def _state(self) -> State:
        return fields_of(self.belief)


def clock(frequencies: Array, highest: float) -> Clock:
    """For bins at these frequencies, of which those up to `highest` are used."""
    belief = record(drift=float, delay_variance=float, covariance=float, drift_variance=float)
    belief["drift_variance"] = USUAL_DRIFT**2
    return Clock(belief, np.where(abs(frequencies) < highest, frequencies * frequencies.size / STEPS, 0))
