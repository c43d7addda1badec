"""The losses of `Gradient`, each given by its influence: the derivative, scaled to act like an error."""

import math
from typing import Literal, NamedTuple, get_args

from tapwise.engine.arrays import Scalar
from tapwise.engine.compiler import part
from tapwise.engine.meter import Meter
from tapwise.engine.scalars import magnitude, resized, tanh, times, widened

Loss = Literal["square", "sign", "fourth", "log-cosh", "correntropy"]
LOSSES = get_args(Loss)
SIGN, FOURTH, LOG_COSH = range(1, 4)


@part
class Square(NamedTuple):
    kind: int = 0

    def influence(self, error: Scalar, meter: Meter) -> Scalar:
        return error


@part
class Shaped(NamedTuple):
    kind: int
    relative_width: float
    exponent: float

    def influence(self, error: Scalar, meter: Meter) -> Scalar:
        width = self.relative_width * meter.levels[0].error_rms
        if error == 0 or width == 0:
            return error
        u = magnitude(times(widened(error), 1 / width))
        if self.kind == SIGN:
            size = 1.0
        elif self.kind == FOURTH:
            # The bare cube diverges on any error much above the usual; only the textbook form keeps it.
            size = u * (min(u * u, 1.0) if meter.relative else u * u)
        elif self.kind == LOG_COSH:
            size = tanh(u)
        elif self.exponent == 2:  # correntropy, here and below
            size = u * math.exp(-u * u / 2)
        else:
            size = u ** (self.exponent - 1) * math.exp(-(u**self.exponent) / self.exponent)
        return times(resized(error, width), size)


def loss_part(loss: str, width: float, exponent: float) -> Square | Shaped:
    return Square() if loss == "square" else Shaped(LOSSES.index(loss), float(width), float(exponent))
