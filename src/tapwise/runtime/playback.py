"""The runner of a frozen model."""

from collections.abc import Sequence

from tapwise.engine.arrays import Array, State
from tapwise.model.playback import played, players
from tapwise.model.stages import Stage
from tapwise.runtime.runner import Runner


class Playback(Runner):
    def __init__(self, stages: Sequence[Stage], resting: Array, cost: int, samples: int = 0) -> None:
        self.players, self.resting = players(stages, resting), resting
        self.cost, self.size, self.samples = cost + 1, 0, samples

    def filter(self, x: Array, y: Array) -> None:
        y[:] = played(self.players, x)

    def rest(self) -> None:
        for player in self.players:
            player.memory[:] = player.resting

    def offset(self) -> Array:
        return self.resting

    def state(self) -> State:
        return {str(number): player.memory for number, player in enumerate(self.players)}
