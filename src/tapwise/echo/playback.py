"""From the references to the room: through each loudspeaker's curve, the bulk delay and the emphasis."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tapwise.echo.history import History, history
from tapwise.echo.loudspeakers import Loudspeakers, loudspeakers
from tapwise.echo.offset import Offsets, offsets
from tapwise.echo.room import FRAME, Room
from tapwise.echo.timing import SINC, Timing
from tapwise.engine.arrays import Array, State, aligned_rows, aligned_zeros
from tapwise.engine.compiler import part
from tapwise.engine.fourier import Bins, Fourier, binwise, multiply
from tapwise.engine.lanes import Stretch
from tapwise.engine.vectors import add, copy, correlate, fill, row, span
from tapwise.structures.frequency.partitioned import Partitions


@binwise()
def _whiten(response: Bins, error: Bins, raw_error: Bins, precision: Stretch) -> None:
    weight = precision.root()
    response.store(response * weight)
    error.store(raw_error * weight)


@part
class Playback(NamedTuple):
    history: History  # without the biases, which no loudspeaker plays
    biases: Offsets
    speakers: Loudspeakers
    delay: Array  # one number, shared by the references because they share a clock
    offsets: Array  # each reference's whole samples beyond it
    interpolator: Array  # with the emphasis in it; the oldest sample's tap comes first
    played: Array  # the last frame of each reference
    scratch: Array
    emphasis: float

    def take_references(self, learning: bool) -> None:
        """Make the full block part of the past."""
        self.history.close_block()
        for channel in range(self.offsets.size):
            samples = self.history.segment(channel, 0, self.history.block)
            if learning:
                self.biases.follow_offset(channel, samples)
            add(samples, -self.biases.clear_offset(channel))

    def set_fraction(self) -> None:
        """Form the Hann-windowed sinc for the delay's fraction, by recurrence rather than 66 sines."""
        fraction, taps = self.delay[0] % 1, self.interpolator
        sine, angle = math.sin(math.pi * fraction), math.pi / (SINC + 1)
        phasor, turn = cmath.rect(1.0, angle * (SINC - fraction)), cmath.rect(1.0, -angle)
        taps[0] = 0
        for k in range(2 * SINC + 1):
            time, sine = SINC - k - fraction, -sine
            tap = (sine / (math.pi * time) if abs(time) > 1e-8 else 1.0) * (0.5 + 0.5 * phasor.real)
            taps[k] -= self.emphasis * tap
            taps[k + 1] = tap
            phasor *= turn

    def play(self, age: int, inputs: Partitions, transform: Fourier) -> None:
        """Feed the rooms the block that is `age` blocks old."""
        block = self.history.block
        distorted = span(self.scratch, 0, block + 2 * SINC + 1)
        inputs.rotate()
        for channel in range(inputs.channels):
            delay = age * block + int(self.delay[0]) + self.offsets[channel]
            self.speakers.distort(channel, distorted, self.history.segment(channel, delay, distorted.size))
            frame, kept = row(self.played, channel), (FRAME - 1) * block
            copy(span(frame, 0, kept), span(frame, block, kept))
            correlate(span(frame, kept, block), self.interpolator, distorted, 1)
            transform.analyse(inputs.facing(channel), frame)

    def learn_curves(self, room: Room, raw_error: Array, transform: Fourier) -> None:
        """Bins count by the room's precision, which is what keeps double talk out of the curves."""
        response, error, path = row(self.scratch, 0), row(self.scratch, 1), row(self.scratch, 2)
        fill(response, 0)
        for k in range(self.interpolator.size):
            lag = SINC + 1 - k
            response[lag % response.size] = self.interpolator[k] if lag >= 0 else -self.interpolator[k]
        transform.analyse(response, response)
        _whiten(response, error, raw_error, room.precision)
        for channel in range(self.offsets.size):
            multiply(path, response, row(room.weights, channel))  # the first partition; more gain nothing
            delay = SINC + int(self.delay[0]) + self.offsets[channel]
            x = self.history.segment(channel, delay, path.size)
            self.speakers.learn_curve(channel, x, path, error, transform)

    def _state(self) -> State:
        own = {"delay": self.delay, "offsets": self.offsets, "played": self.played}
        return {
            "inputs": self.history._state(),
            "biases": self.biases._state(),
            "curves": self.speakers._state(),
            **own,
        }


def playback(channels: int, length: int, timing: Timing, emphasis: float) -> Playback:
    block = timing.block
    return Playback(
        history=history(channels, length, block),
        biases=offsets(channels),
        speakers=loudspeakers(channels, FRAME * block),
        delay=np.array([timing.lead / 2]),
        offsets=np.zeros(channels, int),
        interpolator=aligned_zeros(2 * SINC + 2, float),
        played=aligned_rows(channels, FRAME * block),
        scratch=aligned_rows(3, FRAME * block),
        emphasis=emphasis,
    )
