"""Many independent log filters side by side, one on each channel, for ensembles.

Alone, a log filter spends each sample waiting for one exponential. Side by side they fill a register.
"""

import math
from typing import Any, NamedTuple

from tapwise.engine.arrays import Array, Scalar, State, aligned_zeros
from tapwise.engine.compiler import part_of
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.protocols import Structure
from tapwise.engine.registers import Vector
from tapwise.engine.scalars import like
from tapwise.engine.vectors import energy, fill, set_product, span

# exp(z) is its series at z / 16, squared four times. Up to LARGEST_MOVE that is exact to rounding.
LARGEST_MOVE, SQUARINGS = 2.0, 4
SERIES = tuple(1 / (math.factorial(k) * 2.0 ** (SQUARINGS * k)) for k in range(10, -1, -1))


@lanewise()
def _correlate(target: Stretch, outputs: Stretch, errors: Stretch) -> None:
    target.store(outputs * errors.conjugate())


@lanewise()
def _grow(gains: Stretch, moves: Stretch, series: Any) -> None:
    """gains *= exp(moves)."""
    factor: Vector = series[0]
    for coefficient in series[1:]:
        factor = moves * factor + coefficient
    for _ in range(SQUARINGS):
        factor = factor * factor
    gains.store(gains * factor)


@part_of(Structure)
class LogBank(NamedTuple):
    """It reports a divergence at any move too large for the series, and the caller then runs `Log`."""

    weights: Array  # the moves of the logarithms in this sample, then the gains
    slopes: Array  # as long, and zero in the second half
    depth: float
    largest_power: float

    def forward(self, x: Array, y: Array) -> None:
        gains = span(self.weights, x.size, x.size)
        set_product(y, x, gains)
        set_product(span(self.slopes, 0, x.size), x, gains)

    def backward(self, errors: Array) -> tuple[Scalar, Array, float]:
        slopes = span(self.slopes, 0, errors.size)
        _correlate(slopes, slopes, errors)
        power = energy(slopes)
        return like(errors, self.depth), self.slopes, power if power <= self.largest_power else math.inf

    def constrain(self) -> None:
        count = self.weights.size // 2
        moves = span(self.weights, 0, count)
        _grow(span(self.weights, count, count), moves, SERIES)
        fill(moves, 0)

    def _state(self) -> State:
        return {"gains": self.weights[self.weights.size // 2 :]}

    def _rest(self) -> None:
        pass


def log_bank(gain: Array, count: int, layers: int, step: float) -> LogBank:
    weights, slopes = aligned_zeros(2 * count, gain.dtype), aligned_zeros(2 * count, gain.dtype)
    weights[count:] = gain
    return LogBank(weights, slopes, float(layers), min(LARGEST_MOVE / (layers * step), 1e150) ** 2)
