"""The runner of a frozen model."""

from collections.abc import Sequence

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.model.playback import Series, precision_for
from tapwise.model.stages import Stage
from tapwise.runtime import model_file
from tapwise.runtime.runner import Runner


class Playback(Runner):
    def __init__(self, stages: Sequence[Stage], resting: Array, dtype: np.dtype, cost: int = 0) -> None:
        self.player, self.resting = Series(stages, resting, precision_for(stages, dtype)), resting
        self.resting_state = model_file.snapshot(self.state())
        self.cost, self.size, self.samples = cost + 1, 0, 0

    def filter(self, x: Array, y: Array) -> None:
        if len(x):
            y[:] = self.player.play(x)

    def rest(self) -> None:
        model_file.restore(self.state(), self.resting_state)

    def offset(self) -> Array:
        return self.resting

    def state(self) -> State:
        return self.player.state()
