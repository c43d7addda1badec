"""A room's response, learned by a frequency-domain Kalman filter with one variance for each weight.

Whatever the weights cannot explain counts as noise, so a near-end talker lowers the step by itself.

Enzner and Vary, "Frequency-domain adaptive Kalman filter for acoustic echo control in hands-free
telephones", Signal Processing 86(6), 2006.
"""

from typing import NamedTuple

import numpy as np

from tapwise.echo import TINY
from tapwise.engine.arrays import Array, State, aligned_rows, aligned_zeros
from tapwise.engine.compiler import part
from tapwise.engine.fourier import Bins, Fourier, binwise
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import fill, row, span
from tapwise.structures.frequency.partitioned import Partitions

PRIOR = 1 / 3  # the starting variance over all partitions, relative to the echo path's power gain
FLOOR = 1e-3  # share of the prior by which even a zero weight wanders
CEILING = 2.0  # of a variance, relative to the gain, so that silence winds nothing up
NOISE_RATE = 0.2
SHRINK = 0.1  # frames overlap, and those of a held vowel all but repeat, so each tells little that is new


@binwise()
def _follow_noise(error: Bins, noise: Stretch, spread: Stretch, rate: Vector, tiny: Vector) -> None:
    level = noise + rate * (error.power() + tiny - noise)
    noise.store(level)
    spread.store(level)


@binwise()
def _add_doubt(spectrum: Bins, variance: Stretch, spread: Stretch, half: Vector) -> None:
    spread.store(spread + half * variance * spectrum.power())


@lanewise()
def _invert(values: Stretch, one: Vector) -> None:
    values.store(one / values)


@binwise()
def _correct(
    weights: Bins, variance: Stretch, spectrum: Bins, error: Bins, precision: Stretch, rates: list[Vector]
) -> None:
    half, shrink, wander, floor, ceiling = rates
    step = half * variance * precision
    moved = weights + error.against(spectrum) * step
    weights.store(moved)
    left = variance - variance * (shrink * step * spectrum.power())
    variance.store((left + wander * (moved.power() + floor)).at_most(ceiling))


@lanewise()
def raise_to(target: Stretch, gain: Vector, source: Stretch) -> None:
    """target = max(target, gain * source)."""
    target.store(target.at_least(gain * source))


@lanewise()
def _raise_all(target: Stretch, least: Vector) -> None:
    target.store(target.at_least(least))


@part
class Room(NamedTuple):
    weights: Array  # in the rows of `Partitions`
    variance: Array
    noise: Array
    precision: Array  # one over the error's expected power in each bin
    profile: Array  # each row's prior variance, for a gain of 1
    wander: float  # how much of its power a weight is expected to change by

    def doubt(self, gain: float) -> None:
        """Bring every variance up to the prior."""
        for index in range(len(self.variance)):
            _raise_all(row(self.variance, index), gain * self.profile[index])

    def correct(self, inputs: Partitions, error: Array, gain: float) -> None:
        _follow_noise(error, self.noise, self.precision, NOISE_RATE, TINY)
        for index in range(len(self.weights)):
            _add_doubt(inputs.facing(index), row(self.variance, index), self.precision, 0.5)
        _invert(self.precision, 1.0)
        for index in range(len(self.weights)):
            rates = (0.5, SHRINK, self.wander, FLOOR * gain * self.profile[index], CEILING * gain)
            weights, variance = row(self.weights, index), row(self.variance, index)
            _correct(weights, variance, inputs.facing(index), error, self.precision, rates)

    def truncate(self, transform: Fourier, channels: int, turn: int) -> None:
        """Cut one partition back to a block of taps. Taking them in turn does as well as cutting all."""
        for channel in range(channels):
            weights = row(self.weights, (turn * channels + channel) % len(self.weights))
            transform.synthesise(weights, weights)
            fill(span(weights, weights.size // 2, weights.size // 2), 0)
            transform.analyse(weights, weights)

    def _state(self) -> State:
        return {"weights": self.weights, "variance": self.variance, "noise": self.noise}


def room(partitions: int, channels: int, bins: int, wander: float, decay: float) -> Room:
    """`decay` is the share of its power that the response is expected to keep from block to block."""
    count = partitions * channels
    profile = PRIOR * (1 - decay) * decay ** (np.arange(count) // channels)
    noise, precision = aligned_zeros(bins, float), aligned_zeros(bins, float)
    return Room(aligned_rows(count, 2 * bins), aligned_rows(count, bins), noise, precision, profile, wander)
