"""The challengers of a linear filter before a plant. Besides rescaling the inputs, they may be blind to offsets.

Only the error can tell whether a constant in it is the microphone's or is there to be cancelled, so that too is raced.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.runtime.rescaling import Rescaling, Scaled
from tapwise.signals.checks import Layout
from tapwise.structures.levels import Level
from tapwise.through.centring import HORIZON
from tapwise.through.learners import LinearDriving
from tapwise.through.plant import Plant

NOTICEABLE, CLEAR = 0.25, 4.0  # an offset, in standard deviations and in standard errors


def _has_offset(signal: Array) -> bool:
    """In any channel. The means of its parts give the standard error, whatever the signal's colour."""
    parts, size = min(len(signal), 8), abs(signal.mean(0))
    if not (noticeable := size > NOTICEABLE * signal.std(0)).any():
        return False
    means = signal[len(signal) % parts :].reshape(parts, -1, signal.shape[1]).mean(1)
    return bool((noticeable & (size > CLEAR * means.std(0) / parts**0.5)).any())


class ScaledDriving(Scaled):
    """Its outputs are the drives, so they have an offset of their own."""

    learner: LinearDriving

    def __init__(self, learner: LinearDriving, input_offset: Array, target_offset: Array, gains: Any = 1.0) -> None:
        self.drives, self.targets = learner.drives, learner.targets
        super().__init__(learner, input_offset, target_offset, gains, np.zeros(learner.drives))

    def drive(self, twin: Any, x: Array) -> Array:
        """As `Driving.drive`."""
        if not (self.shifted or self.raised):
            return self.learner.drive(twin, x)
        return self.learner.drive(twin, (x - self.input_offset) * self.gains) + self.output_offset

    def take_means(self, plant: Plant, x: Array, d: Array, samples: int) -> None:
        """Those of so many samples that the taps were fitted to."""
        self.input_offset[:], self.target_offset[:] = x, d - self.learner.target_mean.rest
        for mean in (self.learner.reference_mean, self.learner.target_mean):
            mean.status["count"] = min(samples, HORIZON)
        self.aim(plant)

    def aim(self, plant: Plant) -> None:
        """Set the constant drive that cancels what the taps leave of the target's mean, as far as the plant can."""
        learner = self.learner
        filtered = learner.reference_mean.means.reshape(self.targets, -1)
        left = self.target_offset + learner.target_mean.means - filtered @ learner.structure._taps().sum(2).ravel()
        self.output_offset[:] = plant.constant_inverse @ left
        self._inspect()

    def state(self) -> State:
        return super().state() | {"output_offset": self.output_offset}


class DriveRescaling(Rescaling):
    """With a `bias` every member is blind to offsets, and the mean error is left to a constant drive."""

    leader: Any

    def __init__(self, build: Callable[[], Any], layout: Layout, taps: int, plant: Plant, bias: bool) -> None:
        self.plant, self.blind = plant, bias
        super().__init__(build, layout._replace(outputs=plant.targets), taps + plant.memory, bias)

    def _member(self, input_offset: Array, target_offset: Array, gains: Array | float = 1.0) -> Scaled:
        learner: Any = self.build()
        if self.blind:
            learner.ignore_offsets()
        return ScaledDriving(learner, input_offset, target_offset, gains)

    def _heard(self, x: Array, d: Array) -> None:
        errors = self.errors[0, : self.heard][self.learn[: self.heard]]
        self.blind = self.leader.learner.ignores_offsets
        if not self.blind and (_has_offset(x) or _has_offset(errors)):
            self.blind = not ((x == x[0]).all(0) & (x[0] != 0)).any()  # a constant input is there to cancel a constant
        super()._heard(x, d)
        self._aim()

    def _challenger(self, x: Level, d: Level) -> Scaled | None:
        challenger, champion = super()._challenger(x, d), self.leader
        if not challenger and self.blind and not champion.learner.ignores_offsets:
            return self._copy(champion.input_offset, champion.target_offset, champion.gains)
        return challenger

    def _finished(self, won: bool) -> None:
        super()._finished(won)
        self._aim()

    def _wait(self, samples: int) -> None:
        """A small offset is no onset, so it always listens again, but less often if that is all it listens for."""
        self._settle(0, max(samples, 1) * (1 if self.inputs > 1 or self.centred else 2))

    def _aim(self) -> None:
        member: Any
        for member in self.members if self.centred else ():
            member.aim(self.plant)
