"""Which way `Gradient` moves the weights: along the gradient, or along its signs."""

from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, Scalar
from tapwise.engine.compiler import part
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.registers import Vector
from tapwise.engine.scalars import imaginary_unit, like
from tapwise.engine.vectors import add_conjugate, inner


@lanewise()
def _add_signs(target: Stretch, gain: Vector, source: Stretch) -> None:
    target.store(target + gain * source.sign().conjugate())


@lanewise(sums=1)
def _inner_with_signs(a: Stretch, b: Stretch) -> Vector:
    return a * b.sign().conjugate()


@part
class AlongGradient(NamedTuple):
    numbers: int  # in the gradient
    share: float  # of the step, that the signs may take in any units

    def takes_signs(self) -> bool:
        return False

    def component(self, row: Array, index: int) -> Scalar:
        return row[index]

    @staticmethod
    def _of_vector(row: Vector) -> Vector:
        return row

    def size_factor(self, power: float, relative: bool) -> float:
        """What gives the direction the gradient's size."""
        return 1.0

    def move(self, weights: Array, gain: Scalar, row: Array) -> None:
        add_conjugate(weights, gain, row)

    def effect(self, later: Array, row: Array) -> Scalar:
        """How much a move with unit gain changes the output for a later regressor."""
        return inner(later, row)


class AlongSigns(AlongGradient):
    def takes_signs(self) -> bool:
        return True

    def component(self, row: Array, index: int) -> Scalar:
        return like(row, np.sign(row[index].real) + imaginary_unit(row) * np.sign(row[index].imag))

    @staticmethod
    def _of_vector(row: Vector) -> Vector:
        return row.sign()

    def size_factor(self, power: float, relative: bool) -> float:
        return self.share * (power / self.numbers) ** 0.5 if relative else 1.0

    def move(self, weights: Array, gain: Scalar, row: Array) -> None:
        _add_signs(weights, gain, row)

    def effect(self, later: Array, row: Array) -> Scalar:
        return _inner_with_signs(later, row)
