"""The runner of a frozen model."""

from tapwise.engine.arrays import Array, State
from tapwise.model.frozen import FrozenModel
from tapwise.model.playback import played, players
from tapwise.runtime.runner import Runner


class Playback(Runner):
    def __init__(self, model: FrozenModel) -> None:
        self.players, self.resting = players(model.stages, model.resting_input), model.resting_input
        self.cost, self.size, self.samples = model.parameter_count + 1, 0, model.samples

    def filter(self, x: Array, y: Array) -> None:
        y[:] = played(self.players, x)

    def rest(self) -> None:
        for player in self.players:
            player.memory[:] = player.resting

    def offset(self) -> Array:
        return self.resting

    def state(self) -> State:
        return {str(number): player.memory for number, player in enumerate(self.players)}
