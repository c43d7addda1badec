"""The linear multi-layer network with one tap, whose gain is the product of its layers' weights."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, Scalar, State, aligned_zeros
from tapwise.engine.compiler import part
from tapwise.engine.meter import Meter
from tapwise.engine.scalars import like, square
from tapwise.structures.reach import Reach, reach


@part
class Product(NamedTuple):
    weights: Array  # the factors, then the gain, which `constrain` derives from them
    slopes: Array  # the output's derivative by each factor, then 0
    newest: Array  # the input
    outlook: Reach
    largest_gain: float

    def forward(self, x: Array, y: Array) -> None:
        self.newest[0] = x[0]
        y[0] = x[0] * self.weights[-1]

    def narrow(self) -> bool:
        return True

    def respond(self, x: Array, y: Array) -> None:
        for n in range(len(x)):
            y[n, 0] = x[n, 0] * self.weights[-1]

    def backward(self, errors: Array) -> tuple[Scalar, Array, float]:
        x = self.newest[0]
        self.outlook.witness(x, x * self.weights[-1] + errors[0])
        return errors[0], self.slopes, self.backpropagate(x)

    def backpropagate(self, x: Scalar) -> float:
        """Fill `slopes` and return their energy. It never divides, since a factor may be zero."""
        layers, above, power = self.weights.size - 1, like(self.weights, 1), 0.0
        for layer in range(layers):
            self.slopes[layer] = x
            x *= self.weights[layer]
        for layer in range(layers - 1, -1, -1):
            self.slopes[layer] *= above
            above *= self.weights[layer]
            power += square(self.slopes[layer])
        return power

    def constrain(self) -> None:
        gain = like(self.weights, 1)
        for layer in range(self.weights.size - 1):
            gain *= self.weights[layer]
        # Stay finite; the next error reports the divergence.
        self.weights[-1] = gain if square(gain) <= self.largest_gain**2 else like(self.weights, self.largest_gain)

    def follow(self, meter: Meter) -> None:
        # Descent conserves the differences of the factors' squares. So the smallest reaches zero first,
        # and passes through it only if no other is as small.
        layers, smallest, second = self.weights.size - 1, math.inf, math.inf
        for layer in range(layers):
            size = square(self.weights[layer])
            smallest, second = min(smallest, size), min(second, max(smallest, size))
        balanced = layers * square(self.outlook.best_gain()) ** (1 - 1 / layers)
        mobility = self.backpropagate(like(self.weights, 1)) / balanced
        self.outlook.pronounce(self.weights[-1], second > 1.001 * smallest, mobility, meter)

    def _offset(self) -> float:
        return 0.0

    def _rest(self) -> None:
        pass

    def _verify(self) -> None:
        self.outlook._verify()

    def _state(self) -> State:
        return {"factors": self.weights[:-1], "gain": self.weights[-1:], "least_squares": self.outlook._state()}


def product(factors: Array, dtype: DTypeLike) -> Product:
    weights, slopes = aligned_zeros(len(factors) + 1, dtype), aligned_zeros(len(factors) + 1, dtype)
    weights[:-1], weights[-1] = factors, factors.prod()
    return Product(weights, slopes, np.zeros(1, dtype), reach(), float(np.finfo(weights.dtype).max) ** 0.5 / 2)
