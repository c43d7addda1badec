"""The log filter of Rakijas and Bershad: one tap, whose gain is the exponential of its layers' sum."""

import math

import numpy as np
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, Scalar, State, aligned_zeros
from tapwise.engine.compiler import part_of
from tapwise.engine.meter import Meter
from tapwise.engine.protocols import Structure
from tapwise.engine.scalars import square, times
from tapwise.structures.scalar.one_tap import OneTap
from tapwise.structures.scalar.reachability import reachability


@part_of(Structure)
class Log(OneTap):
    """Every layer takes the same step, so only their sum is kept: equation (25)."""

    def backward(self, errors: Array) -> tuple[Scalar, Array, float]:
        self.slopes[0] = self.newest[0] * self.weights[1]
        self.reachability.observe_sample(self.newest[0], self.slopes[0] + errors[0])
        return times(errors[0], self.depth), self.slopes, square(self.slopes[0])

    def constrain(self) -> None:
        if self.weights[0].real > self.largest:  # stay finite; the next error reports the divergence
            self.weights[0] = self.largest
        self.weights[1] = np.exp(self.weights[0])

    def follow(self, meter: Meter) -> None:
        gain = self.weights[1]
        self.reachability.renew_status(gain, False, square(gain) / square(self.reachability.best_gain()), meter)

    def _state(self) -> State:
        return {"log": self.weights[:1], "gain": self.weights[1:], "least_squares": self.reachability._state()}


def log(initial: complex, layers: int, dtype: DTypeLike) -> Log:
    weights, slopes = aligned_zeros(2, dtype), aligned_zeros(2, dtype)
    weights[:] = initial, np.exp(initial)
    largest = math.log(np.finfo(weights.dtype).max) / 2
    return Log(weights, slopes, np.zeros(1, dtype), reachability(), layers, largest)
