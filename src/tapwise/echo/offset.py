"""The constant that a converter adds to a signal, which is no sound."""

from typing import NamedTuple

import numpy as np

from tapwise.echo import TINY
from tapwise.engine.arrays import Array, State
from tapwise.engine.compiler import part
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import total

MEMORY = 256  # blocks: none counts for less than one part in so many
APART = 4.0  # a block that lies this many standard deviations from the mean shows a new offset
RUMBLE = 0.03  # of the usual variance. A pause may hold slow sound, which does not show in its own
CLEAR = 5.0  # standard errors. Slow signals give a smaller mean by chance


@lanewise(sums=1)
def _energy_about(samples: Stretch, mean: Vector) -> Vector:
    return (samples - mean).squares()


@part
class Offsets(NamedTuple):
    """For each channel, the mean of its blocks. Each counts by one over its variance, so pauses count most."""

    means: Array
    weights: Array
    levels: Array  # the usual variance
    errors: Array  # the variance of each mean

    def follow_offset(self, channel: int, samples: Array) -> None:
        mean = total(samples) / samples.size
        variance = _energy_about(samples, mean) / samples.size + TINY
        change = mean - self.means[channel]
        if change**2 > APART**2 * (variance + self.levels[channel]):
            self.means[channel], self.weights[channel], change = mean, 0.0, 0.0
        self.levels[channel] += (variance + change**2 - self.levels[channel]) / MEMORY
        weight = 1 / (variance + RUMBLE * self.levels[channel])
        self.weights[channel] = min(self.weights[channel], MEMORY * weight) + weight
        share = weight / self.weights[channel]
        self.means[channel] += share * change
        scatter = change**2 + variance / samples.size
        self.errors[channel] = (1 - share) ** 2 * self.errors[channel] + share**2 * scatter

    def clear_offset(self, channel: int) -> float:
        """The mean, which fades to zero where chance could have given it."""
        mean = self.means[channel]
        doubt = min(CLEAR**2 * self.errors[channel] / (mean**2 + TINY), 1e9)
        return mean / (1 + doubt**4)

    def _state(self) -> State:
        return self._asdict()


def offsets(channels: int) -> Offsets:
    return Offsets(*(np.zeros(channels) for _ in Offsets._fields))
