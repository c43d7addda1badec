"""The microphone's signal, and what each sample says of the sound that reached it.

A sample gives the sound exactly, unless it is clipped (the sound was at least that large) or muted (it could
have been anything). So each has a lower and an upper bound, and the error of an estimate is its distance
from them: a clipped sample teaches only that the estimate was too small, and a muted one teaches nothing.
"""

from typing import NamedTuple

import numpy as np

from tapwise.echo.history import History, history
from tapwise.echo.offset import Offsets, offsets
from tapwise.engine.arrays import Array, State, fields_of, record
from tapwise.engine.compiler import part
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.vectors import copy, fill, span

RECORDED, LOWER, UPPER = range(3)  # the rows of the history
UNBOUNDED = 1e300  # finite, because model files hold no infinity
HITS = 3  # an extreme value that occurs this often is the converter's full scale
NEAR_FULL_SCALE = 0.999
MUTE = 16  # block / MUTE zeros in a row are a mute


@lanewise()
def _clip_between(target: Stretch, lower: Stretch, upper: Stretch) -> None:
    target.store(target.at_least(lower).at_most(upper))


@part
class Microphone(NamedTuple):
    history: History
    extremes: Array  # the largest size of a positive sample so far, and of a negative one
    hits: Array  # how often each has occurred
    bias: Offsets  # which would hide the last of the echo from the rooms
    status: Array
    wait: int  # samples by which the signal is held back

    def bound_block(self) -> None:
        """Take in the full block, and find its bounds."""
        now, block = self.status[0], self.history.block
        self.history.close_block()
        run = block // MUTE
        samples = self.history.segment(RECORDED, 0, block)
        lower, upper = self.history.segment(LOWER, 0, block + run), self.history.segment(UPPER, 0, block + run)
        copy(span(lower, run, block), samples)
        copy(span(upper, run, block), samples)
        zeros, loud = now.zeros, NEAR_FULL_SCALE * min(self.extremes[0], self.extremes[1])
        for n in range(block):
            size = abs(samples[n])
            zeros = 0 if size else zeros + 1
            if zeros >= run:
                fill(span(lower, n + 1, run), -UNBOUNDED)
                fill(span(upper, n + 1, run), UNBOUNDED)
            elif size > loud and self.is_clipped(samples[n]):
                (upper if samples[n] > 0 else lower)[run + n] = np.sign(samples[n]) * UNBOUNDED
        now.zeros = zeros

    def is_clipped(self, sample: float) -> bool:
        side, size = int(sample < 0), abs(sample)
        if size > self.extremes[side]:
            self.extremes[side], self.hits[side] = size, 0
        self.hits[side] += size == self.extremes[side]
        return self.hits[side] >= HITS and size >= NEAR_FULL_SCALE * self.extremes[side]

    def recorded(self, age: int, count: int) -> Array:
        return self.history.segment(RECORDED, self.wait + age, count)

    def nearest_sound(self, estimate: Array, age: int) -> None:
        """Replace an estimate of the sound by the nearest that agrees with the recording."""
        lower = self.history.segment(LOWER, self.wait + age, estimate.size)
        _clip_between(estimate, lower, self.history.segment(UPPER, self.wait + age, estimate.size))

    def limit_to_peak(self, cleaned: Array, recorded: Array) -> None:
        """Keep a result within full scale, and within twice what came before: a block smears an onset backwards."""
        peak, full_scale = self.status[0].peak, max(self.extremes[0], self.extremes[1])
        for n in range(cleaned.size):
            peak = max(peak, abs(recorded[n]))
            limit = min(2 * peak, full_scale)
            cleaned[n] = min(max(cleaned[n], -limit), limit)
        self.status[0].peak = peak

    def _state(self) -> State:
        own = {"extremes": self.extremes, "hits": self.hits, **fields_of(self.status)}
        return {"history": self.history._state(), "bias": self.bias._state(), **own}


def microphone(length: int, block: int, wait: int) -> Microphone:
    status = record(
        zeros=int,  # in a row, so far
        peak=float,  # the largest size among the samples whose results have been formed
    )
    return Microphone(history(3, length, block), np.zeros(2), np.zeros(2, int), offsets(1), status, wait)
