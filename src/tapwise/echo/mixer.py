"""What is subtracted: the better room's echo, or nothing."""

from typing import NamedTuple

import numpy as np

from tapwise.echo import TINY
from tapwise.echo.rooms import MICROPHONE, Rooms
from tapwise.engine.arrays import Array, State, aligned_rows
from tapwise.engine.compiler import part
from tapwise.engine.vectors import add_scaled, copy, energy, fill, row

PROOF = 0.7  # nothing is subtracted until a room has once left less than this share
LOUDER = 4.0  # a block whose energy would grow this much passes untouched
FADE = 8  # a change of choice is spread over an eighth of a block


@part
class Mixer(NamedTuple):
    results: Array  # a block of the echo, and one of the microphone without it
    memory: Array  # the echo's last sample
    chosen: Array  # the room in use, or MICROPHONE for neither
    emphasis: float

    def mix(self, microphone: Array, rooms: Rooms, judging: bool) -> None:
        """Without `judging` the microphone is not to be trusted, and so is not compared with."""
        echo, cleaned, best = row(self.results, 0), row(self.results, 1), rooms.better()
        rooms.status[0].engaged |= rooms.leaves(PROOF)
        # A choice that has to last should not hang on the toss-up of a quiet moment.
        helps = rooms.recent[best] < (1 if judging else 2) * rooms.recent[MICROPHONE]
        before, choice = self.chosen[0], best if rooms.status[0].engaged and helps else MICROPHONE
        if choice == MICROPHONE:
            fill(echo, 0)
        else:
            copy(echo, rooms.echo_of(choice))
        if choice != before:
            fade = echo.size // FADE
            for n in range(fade):
                old = 0.0 if before == MICROPHONE else rooms.echo_of(before)[n]
                echo[n] = old + (n + 1) / fade * (echo[n] - old)

        # Only the estimate has its emphasis undone, so the wanted signal is never filtered.
        last = self.memory[0]
        for n in range(echo.size):
            echo[n] = last = echo[n] + self.emphasis * last
        copy(cleaned, microphone)
        add_scaled(cleaned, -1, echo)
        if judging and not energy(cleaned) <= LOUDER * energy(microphone):
            fill(echo, 0)
            copy(cleaned, microphone)
            choice, last = MICROPHONE, 0.0
        self.chosen[0], self.memory[0] = choice, last if abs(last) > TINY else 0.0

    def _state(self) -> State:
        return {"results": self.results, "memory": self.memory, "chosen": self.chosen}


def mixer(block: int, emphasis: float) -> Mixer:
    return Mixer(aligned_rows(2, block), np.zeros(1), np.array([MICROPHONE]), emphasis)
