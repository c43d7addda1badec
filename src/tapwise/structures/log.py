"""The log filter of Rakijas and Bershad: one tap, whose gain is the exponential of its layers' sum."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, Scalar, State, aligned_zeros
from tapwise.engine.compiler import part
from tapwise.engine.meter import Meter
from tapwise.engine.scalars import square, times
from tapwise.structures.reach import Reach, reach


@part
class Log(NamedTuple):
    """Every layer takes the same step, so only their sum is kept: equation (25)."""

    weights: Array  # the sum, then the gain, which `constrain` derives from it
    slopes: Array  # the output's derivative by the sum, then 0
    newest: Array  # the input
    outlook: Reach
    depth: float
    largest_log: float

    def forward(self, x: Array, y: Array) -> None:
        self.newest[0] = x[0]
        y[0] = self.slopes[0] = x[0] * self.weights[1]

    def narrow(self) -> bool:
        return True

    def respond(self, x: Array, y: Array) -> None:
        for n in range(len(x)):
            y[n, 0] = x[n, 0] * self.weights[1]

    def backward(self, errors: Array) -> tuple[Scalar, Array, float]:
        self.outlook.witness(self.newest[0], self.slopes[0] + errors[0])
        return times(errors[0], self.depth), self.slopes, square(self.slopes[0])

    def constrain(self) -> None:
        if self.weights[0].real > self.largest_log:  # stay finite; the next error reports the divergence
            self.weights[0] = self.largest_log
        self.weights[1] = np.exp(self.weights[0])

    def follow(self, meter: Meter) -> None:
        gain = self.weights[1]
        self.outlook.pronounce(gain, False, square(gain) / square(self.outlook.best_gain()), meter)

    def _offset(self) -> float:
        return 0.0

    def _rest(self) -> None:
        pass

    def _verify(self) -> None:
        self.outlook._verify()

    def _state(self) -> State:
        return {"log": self.weights[:1], "gain": self.weights[1:], "least_squares": self.outlook._state()}


def log(initial: complex, layers: int, dtype: DTypeLike) -> Log:
    weights, slopes = aligned_zeros(2, dtype), aligned_zeros(2, dtype)
    weights[:] = initial, np.exp(initial)
    largest = math.log(np.finfo(weights.dtype).max) / 2
    return Log(weights, slopes, np.zeros(1, dtype), reach(), float(layers), largest)
