"""The linear multi-layer network with one tap, whose gain is the product of its layers' weights."""

import math

import numpy as np
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, Scalar, State, aligned_zeros
from tapwise.engine.compiler import part_of
from tapwise.engine.meter import Meter
from tapwise.engine.protocols import Structure
from tapwise.engine.scalars import like, square
from tapwise.structures.scalar.one_tap import OneTap
from tapwise.structures.scalar.reachability import reachability


@part_of(Structure)
class Product(OneTap):
    def backward(self, errors: Array) -> tuple[Scalar, Array, float]:
        x = self.newest[0]
        self.reachability.observe_sample(x, x * self.weights[-1] + errors[0])
        return errors[0], self.slopes, self.backpropagate(x)

    def backpropagate(self, x: Scalar) -> float:
        """Fill `slopes` and return their energy. It never divides, since a factor may be zero."""
        layers, above, power = self.depth, like(self.weights, 1), 0.0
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
        for layer in range(self.depth):
            gain *= self.weights[layer]
        # Stay finite; the next error reports the divergence.
        self.weights[-1] = gain if square(gain) <= self.largest**2 else like(self.weights, self.largest)

    def follow(self, meter: Meter) -> None:
        # Descent conserves the differences of the factors' squares. So the smallest reaches zero first,
        # and passes through it only if no other is as small.
        layers, smallest, second = self.depth, math.inf, math.inf
        for layer in range(layers):
            size = square(self.weights[layer])
            smallest, second = min(smallest, size), min(second, max(smallest, size))
        balanced = layers * square(self.reachability.best_gain()) ** (1 - 1 / layers)
        relative_step = self.backpropagate(like(self.weights, 1)) / balanced
        self.reachability.renew_status(self.weights[-1], second > 1.001 * smallest, relative_step, meter)

    def _state(self) -> State:
        return {"factors": self.weights[:-1], "gain": self.weights[-1:], "least_squares": self.reachability._state()}


def product(factors: Array, dtype: DTypeLike) -> Product:
    weights, slopes = aligned_zeros(len(factors) + 1, dtype), aligned_zeros(len(factors) + 1, dtype)
    weights[:-1], weights[-1] = factors, factors.prod()
    return Product(
        weights, slopes, np.zeros(1, dtype), reachability(), len(factors), float(np.finfo(weights.dtype).max) ** 0.5 / 2
    )
