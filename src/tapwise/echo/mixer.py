"""What is subtracted: the mix of the rooms that `comparison` finds best, or nothing."""

from typing import NamedTuple

from tapwise.echo.emphasis import de_emphasise
from tapwise.echo.microphone import Microphone
from tapwise.echo.rooms import Rooms
from tapwise.engine.arrays import Array, State, aligned_rows, fields_of, record
from tapwise.engine.compiler import part
from tapwise.engine.vectors import add_scaled, copy, energy, fill, row

LOUDER = 4.0  # a block whose energy would grow this much passes untouched
FADE = 8  # a change of mix is spread over an eighth of a block


@part
class Mixer(NamedTuple):
    results: Array  # a block of the echo, and one of the microphone without it
    status: Array
    emphasis: float

    def mix_echo(self, rooms: Rooms, compared: bool) -> None:
        """Unless the rooms were `compared` with this block, the main room is used as it is."""
        now, best, echo = self.status[0], rooms.comparison.status[0], row(self.results, 0)
        gain, share = (best.gain, best.share) if compared else (1.0, 0.0)
        if not rooms.status[0].engaged:
            gain = share = 0.0
        before, fade = row(self.results, 1), echo.size // FADE
        rooms.combine(before, now.gain, now.share)
        rooms.combine(echo, gain, share)
        for n in range(fade):
            echo[n] = before[n] + (n + 1) / fade * (echo[n] - before[n])
        now.gain, now.share = gain, share
        now.last = de_emphasise(echo, now.last, self.emphasis)

    def subtract_echo(self, microphone: Microphone, listening: bool) -> None:
        """Unless `listening`, the microphone's samples are only padding."""
        now, echo, cleaned = self.status[0], row(self.results, 0), row(self.results, 1)
        recorded = microphone.recorded(0, echo.size)
        copy(cleaned, echo if listening else recorded)
        if listening:
            microphone.nearest_sound(cleaned, 0)
        add_scaled(cleaned, -1, echo)
        if listening and not energy(cleaned) <= LOUDER * energy(recorded):
            fill(echo, 0)
            copy(cleaned, recorded)
            now.gain = now.share = now.last = 0.0

    def _state(self) -> State:
        return fields_of(self.status)


def mixer(block: int, emphasis: float) -> Mixer:
    return Mixer(aligned_rows(2, block), record(gain=float, share=float, last=float), emphasis)
