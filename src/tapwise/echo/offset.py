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
APART = 4.0  # a block that lies this many of its standard deviations from the mean shows a new offset
RUMBLE = 0.03  # of the usual variance. A pause may hold slow sound, which does not show in its own


@lanewise(sums=1)
def _energy_about(samples: Stretch, mean: Vector) -> Vector:
    return (samples - mean).squares()


@part
class Offsets(NamedTuple):
    """For each channel, the mean of its blocks. Each counts by one over its variance, so pauses count most."""

    means: Array
    weights: Array
    levels: Array  # the usual variance

    def follow_offset(self, channel: int, samples: Array) -> None:
        mean = total(samples) / samples.size
        variance = _energy_about(samples, mean) / samples.size + TINY
        self.levels[channel] += (variance - self.levels[channel]) / MEMORY
        variance += RUMBLE * self.levels[channel]
        change = mean - self.means[channel]
        kept = 0.0 if change**2 > APART**2 * variance else min(self.weights[channel], MEMORY / variance)
        self.weights[channel] = kept + 1 / variance
        self.means[channel] += change / (variance * self.weights[channel])

    def clear_offset(self, channel: int) -> float:
        """The mean, or zero if low sounds could have given it by chance."""
        mean = self.means[channel]
        return mean if mean**2 * self.weights[channel] > 1 else 0.0

    def _state(self) -> State:
        return self._asdict()


def offsets(channels: int) -> Offsets:
    return Offsets(np.zeros(channels), np.zeros(channels), np.zeros(channels))
