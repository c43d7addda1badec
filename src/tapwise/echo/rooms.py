"""Two estimates of the room: a slow one that settles deep, and a fast one that follows changes.

The fast one has only its first partitions to itself. Each takes over the other's weights when it falls
far behind, and the slow one's are kept while they work, in case only the delay changes.
"""

import math
from typing import NamedTuple

import numpy as np

from tapwise.echo import TINY
from tapwise.echo.room import Room, raise_to, room
from tapwise.engine.arrays import Array, State, aligned_rows, fields_of, record
from tapwise.engine.compiler import part
from tapwise.engine.fourier import Fourier
from tapwise.engine.vectors import add_scaled, copy, energy, fill, row, rows, set_scaled, span
from tapwise.structures.frequency.partitioned import Partitions

SLOW, FAST, MICROPHONE = range(3)  # what is left by each room, and by neither

HEAD = 6  # partitions of the fast room
SLOW_WANDER, FAST_WANDER = 5e-6, 0.1
SLOW_DECAY, FAST_DECAY = 0.7, 0.5
LEAN = 0.8  # the fast room must do this much better to be chosen, or it wins by chance in double talk
LOST = 1.2  # a slow room that leaves this much of the microphone's energy no longer fits
LEVEL_MEMORY = 0.9  # forgets a click in seconds, but outlasts a pause
LOOKS = 32  # attempts to find the kept weights again at another delay


@part
class Rooms(NamedTuple):
    pair: tuple[Room, Room]
    kept_weights: Array
    kept_variance: Array
    echoes: Array  # a frame from each room, whose second half is its estimate
    errors: Array  # the spectra of what each leaves
    latest: Array  # the energy left in this block, over a few blocks, and over ten
    recent: Array
    usual: Array
    drives: Array  # the energy of each frame of the references, newest first
    status: Array

    def leaves(self, share: float) -> bool:
        """Whether the better room leaves less than this share of the microphone's energy."""
        return min(self.usual[SLOW], self.usual[FAST]) < share * self.usual[MICROPHONE]

    def better(self) -> int:
        return FAST if self.recent[FAST] < LEAN * self.recent[SLOW] else SLOW

    def echo_of(self, which: int) -> Array:
        block = self.echoes.shape[1] // 2
        return span(row(self.echoes, which), block, block)

    def note_drive(self, inputs: Partitions) -> None:
        for age in range(self.drives.size - 1, 0, -1):
            self.drives[age] = self.drives[age - 1]
        self.drives[0] = 0
        for channel in range(inputs.channels):
            self.drives[0] += energy(inputs.facing(channel))

    def estimate_echoes(self, inputs: Partitions, transform: Fourier) -> None:
        weights, head = self.pair[SLOW].weights, len(self.pair[FAST].weights)
        tail = row(self.echoes, SLOW)
        fill(tail, 0)
        inputs.accumulate(tail, rows(weights, head, len(weights) - head), head)
        copy(row(self.echoes, FAST), tail)
        for which in range(2):
            echo = row(self.echoes, which)
            inputs.accumulate(echo, rows(self.pair[which].weights, 0, head), 0)
            transform.synthesise(echo, echo)

    def learn_from(self, heard: Array, inputs: Partitions, transform: Fourier, turn: int) -> None:
        block = heard.size
        self.latest[MICROPHONE] = energy(heard)
        for which in range(2):
            error = row(self.errors, which)
            left = span(error, block, block)
            fill(span(error, 0, block), 0)
            copy(left, heard)
            add_scaled(left, -1, self.echo_of(which))
            self.latest[which] = energy(left)
            transform.analyse(error, error)
        for which in range(3):
            self.usual[which] += 0.1 * (self.latest[which] - self.usual[which])
            self.recent[which] += 0.3 * (self.latest[which] - self.recent[which])
        if not self.status[0].engaged or self.leaves(0.5):  # so that a pause cannot inflate the gain
            self.measure_gain(block * self.latest[MICROPHONE])
        for which in range(2):
            self.pair[which].correct(inputs, row(self.errors, which), self.status[0].gain)
            self.pair[which].truncate(transform, inputs.channels, turn)

    def measure_gain(self, heard: float) -> None:
        """Regress the microphone's power on the references'. The result scales every variance."""
        now, drive = self.status[0], 0.0
        for age in range(self.drives.size - 1, -1, -1):
            drive = SLOW_DECAY * drive + (1 - SLOW_DECAY) * self.drives[age]
        now.product = LEVEL_MEMORY * now.product + 2 * drive * heard
        now.squares = LEVEL_MEMORY * now.squares + drive * drive
        if not now.product + now.squares < math.inf:
            now.product = now.squares = 0.0
        before, now.gain = now.gain, now.product / (now.squares + TINY)
        if now.engaged:  # a click must not crush it
            now.gain = max(now.gain, now.proved_gain)
        for which in range(2):
            variance = self.pair[which].variance
            if before < TINY:
                fill(variance, 0)
                self.pair[which].doubt(now.gain)
            elif not now.engaged:
                set_scaled(variance, now.gain / before, variance)

    def supervise(self, channels: int, turn: int) -> bool:
        """Let each room help the other. Returns whether the slow one's weights were kept."""
        now, (slow, fast), usual = self.status[0], self.pair, self.usual
        head = len(fast.weights)
        if usual[FAST] < 0.5 * min(usual[MICROPHONE], usual[SLOW]):
            copy(rows(slow.weights, 0, head), fast.weights)
            for index in range(len(slow.variance)):
                beyond = max((index - head) // channels + 1, 0)
                source = row(fast.variance, index - beyond * channels)
                raise_to(row(slow.variance, index), 0.1 * SLOW_DECAY**beyond, source)
            usual[SLOW] = usual[FAST]
        elif usual[FAST] > 4 * usual[SLOW]:
            copy(fast.weights, slow.weights)
            usual[FAST] = usual[SLOW]
        if min(usual[SLOW], usual[FAST]) > 4 * usual[MICROPHONE]:
            self.start_again()

        works = 4 * usual[SLOW] < usual[MICROPHONE] and 4 * self.latest[SLOW] < self.latest[MICROPHONE]
        if works and turn % 4 == 0:
            copy(self.kept_weights, slow.weights)
            copy(self.kept_variance, slow.variance)
            now.proved_gain = energy(slow.weights) / (channels * slow.noise.size)
            now.kept_gain, now.lost, now.looks = now.gain, False, LOOKS
            return True
        if now.kept_gain and not now.lost and self.makes_worse():
            now.lost = True
            for which in range(2):
                self.pair[which].doubt(now.gain)
        return False

    def makes_worse(self) -> bool:
        """Whether the slow room adds to the microphone: of late, or suddenly in a block that is not faint."""
        sudden = self.latest[SLOW] > max(5 * self.usual[SLOW], 0.01 * self.usual[MICROPHONE])
        left = self.latest if sudden else self.recent
        return left[SLOW] > LOST * left[MICROPHONE]

    def worth_a_look(self) -> bool:
        """Whether this block hints that the delay has jumped. Each yes uses up one of the looks."""
        now, left, heard = self.status[0], self.latest[SLOW], self.latest[MICROPHONE]
        audible = self.recent[MICROPHONE] > 0.1 * self.usual[MICROPHONE]
        failing = left > (0.25 * heard if now.lost else max(heard, 3 * self.usual[SLOW]))
        if now.looks > 0 and audible and failing:
            now.looks -= 1
            return True
        return False

    def start_again(self) -> None:
        now = self.status[0]
        for which in range(2):
            fill(self.pair[which].weights, 0)
            self.usual[which], self.recent[which] = self.usual[MICROPHONE], self.recent[MICROPHONE]
        now.product = now.squares = now.gain = now.proved_gain = 0.0
        now.engaged, now.lost = False, now.kept_gain > 0

    def _restore(self) -> None:
        """Go back to the kept weights, which have been found to work again."""
        now, (slow, fast) = self.status[0], self.pair
        slow.weights[:], slow.variance[:] = self.kept_weights, self.kept_variance
        fast.weights[:] = slow.weights[: len(fast.weights)]
        for left in (self.usual, self.recent):
            left[:MICROPHONE] = 0.25 * left[MICROPHONE]
        now["gain"], now["engaged"], now["lost"] = now["kept_gain"], True, False

    def _state(self) -> State:
        names = ("kept_weights", "kept_variance", "recent", "usual", "drives")
        rooms = {"slow": self.pair[SLOW]._state(), "fast": self.pair[FAST]._state()}
        return rooms | {name: getattr(self, name) for name in names} | fields_of(self.status)


def rooms(partitions: int, channels: int, block: int) -> Rooms:
    slow = room(partitions, channels, block, SLOW_WANDER, SLOW_DECAY)
    fast = room(min(HEAD, partitions), channels, block, FAST_WANDER, FAST_DECAY)
    status = record(
        gain=float,  # the echo path's power gain
        product=float,  # the sums that it is the ratio of
        squares=float,
        proved_gain=float,  # that of weights which worked
        kept_gain=float,  # zero until weights are kept
        engaged=bool,  # echo has been cancelled, so there is some
        lost=bool,  # weights that worked no longer do
        looks=int,
    )
    return Rooms(
        pair=(slow, fast),
        kept_weights=aligned_rows(*slow.weights.shape),
        kept_variance=aligned_rows(*slow.variance.shape),
        echoes=aligned_rows(2, 2 * block),
        errors=aligned_rows(2, 2 * block),
        latest=np.zeros(3),
        recent=np.zeros(3),
        usual=np.zeros(3),
        drives=np.zeros(partitions),
        status=status,
    )
