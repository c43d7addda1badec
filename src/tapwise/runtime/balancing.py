"""Bringing the inputs of a linear filter to like levels, if they come in unlike units.

The inputs share one step, so a weak one is barely learned. But a weak input may also be a dead microphone
or a talker's pause, whose noise it would do harm to amplify. Only the target can tell which. So a copy
of the filter with balanced inputs runs beside it for a while, and takes over if it does clearly better.
Should a raised input still turn out to have been asleep, it loses its gain and weights as it wakes.
"""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from tapwise.engine.arrays import Array, State, fields_of, record
from tapwise.engine.drivers import first_beyond
from tapwise.runtime.runner import Diverged, Learner, Wrapper, later_rows

UNLIKE = 3.0  # a ratio of amplitudes
LARGEST_GAIN = 2.0**40
WIN, TIE = 0.7, 1.05  # the share of the filter's error that the copy must get below: the latter with milder gains
ROUNDS = 8  # in a trial. In the first the copy only fills its delay line, and the second is not scored.
MOST_DOUBLINGS = 4  # of a round, one for each lost trial, since small steps take long to show a gain
PATIENCE = 8  # the wait after a lost trial, relative to its length
FIRST_WAIT, USUAL_WAIT, MEMORY = 32, 1 << 12, 1 << 18  # samples
HEADROOM = 16.0  # an input that is raised by more than this wakes when it passes its greatest rms by as much


class Balancing(Wrapper):
    """For one output. It decides at the ends of stretches, each a wait or a round of a trial. They are counted in
    samples learned from, so nothing depends on the calls."""

    def __init__(self, build: Callable[[], Learner]) -> None:
        self.build, self.inner = build, build()
        self.copy: Learner | None = None  # during a trial
        weights, inputs = self.inner.structure.weights, self.inner.structure.line.channels
        self.cost, self.size = 2 * self.inner.cost, weights.size
        self.gains = np.ones((2, inputs), weights.real.dtype)  # of each member; powers of two, which round nothing
        self.energies, self.levels = np.zeros((2, inputs))  # in this stretch, and over MEMORY
        self.ceilings, self.origin = np.zeros(inputs), np.zeros(inputs, weights.dtype)
        self.scores = np.zeros(2)  # each member's recent error energy
        self.status = record(heard=int, stretch=int, rounds=int, losses=int)
        self.now = self.status[0]
        self.now["stretch"] = FIRST_WAIT

    @property
    def members(self) -> list[Learner]:
        return [self.inner, self.copy] if self.copy else [self.inner]

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        now, start, first = self.now, 0, self.samples
        places = np.flatnonzero(learn) if len(learn) else range(len(x))
        while start < len(x):
            if now["heard"] == now["stretch"]:
                self._judge()
            last = bisect_left(places, start) + int(now["stretch"] - now["heard"]) - 1
            stop = places[last] + 1 if last < len(places) else len(x)
            part = slice(start, start + self._calm(x[start:stop], learn[start:stop]))
            rows = later_rows(history, every, first, self.samples)
            self.inner.adapt(self._scaled(x[part], 0), d[part], y[part], e[part], learn[part], rows, every)
            if every:
                rows[: self.samples // every - (first + start) // every] *= self._units()
            self._observe(x[part], d[part], e[part], learn[part])
            if part.stop < stop:
                self._wake(abs(x[part.stop]))
            start = part.stop

    def _scaled(self, x: Array, member: int) -> Array:
        gains = self.gains[member]
        return x * gains if max(gains.tolist()) > 1 else x

    def _units(self) -> Array:
        """What turns the weights into those for the inputs as they come."""
        bias = self.inner.structure.constant.size
        return np.r_[np.ones(bias), np.resize(self.gains[0], self.size - bias)]

    def _calm(self, x: Array, learn: Array) -> int:
        """How many samples come before one at which a raised input wakes."""
        if max(self.gains.ravel().tolist()) <= HEADROOM:
            return len(x)
        return first_beyond(x, self.origin, np.where(self.gains.max(0) > HEADROOM, self.ceilings, np.inf), learn)

    def _wake(self, sizes: Array) -> None:
        """What was raised may have been noise or hum after all. Its weights would make this sample a burst."""
        woken = sizes > self.ceilings / 2
        self.ceilings[woken] = HEADROOM / 4 * sizes[woken]
        taps, bias = self.inner.response()
        if (cleared := woken & (self.gains[0] > HEADROOM)).any():
            self.inner.begin_from(np.where(cleared[:, None], 0, taps), bias)
            self.gains[0, cleared] = 1
        self.now["losses"] = 0
        self._wait(FIRST_WAIT)

    def _observe(self, x: Array, d: Array, e: Array, learn: Array) -> None:
        now, used = self.now, learn if len(learn) else slice(None)
        self.energies += _energy(heard := x[used])
        now["heard"] += len(heard)
        if not self.copy:
            return
        y, error = np.empty((2, *d.shape), d.dtype)
        mask = learn if now["rounds"] else np.zeros(len(x), bool)
        try:
            self.copy.adapt(self._scaled(x, 1), d, y, error, mask, np.zeros((0, self.size), d.dtype), 0)
        except Diverged:
            self._lose()
            return
        if now["rounds"] > 1:
            self.scores += _energy(e[used])[0], _energy(error[used])[0]

    def _judge(self) -> None:
        now, heard = self.now, self.now["heard"]
        rms = np.sqrt(self.energies / heard)
        self.levels[:] = self.levels * math.exp(-heard / MEMORY) + heard * rms  # a click sways amplitudes less
        self.ceilings[:], self.energies[:], now["heard"] = np.maximum(self.ceilings, HEADROOM * rms), 0, 0
        ratios = self.levels.max() / np.where(self.levels > 0, self.levels, np.inf)
        wanted = np.where(ratios > UNLIKE, 2 ** np.log2(ratios.clip(1, LARGEST_GAIN)).round(), 1)
        if self.copy:
            self._judge_round(self.copy, wanted)
        elif self.inner.meter.guarding and _unlike(wanted, self.gains[0]):
            copy, (taps, bias) = self.build(), self.response()
            copy.begin_from(taps / wanted[:, None], bias)
            self.copy, self.gains[1], self.scores[:] = copy, wanted, 0
            now["stretch"], now["rounds"] = taps.shape[1], 0
        else:
            self._wait(min(2 * heard, USUAL_WAIT))

    def _judge_round(self, copy: Learner, wanted: Array) -> None:
        now, bar = self.now, TIE if self.gains[1].max() < self.gains[0].max() else WIN
        now["rounds"], now["stretch"] = now["rounds"] + 1, self._round()
        if _unlike(wanted, self.gains[1]):  # the levels have moved, so the trial says nothing
            self._wait(self._round())
        elif now["rounds"] > 3 and self.scores[1] < bar * self.scores[0]:
            copy.samples = self.samples
            self.inner, self.copy, self.gains[0], now["losses"] = copy, None, self.gains[1], 0
        elif now["rounds"] >= ROUNDS:
            self._lose()
        self.scores /= 2

    def _round(self) -> int:
        return max(2 * self.size, 128) << self.now["losses"]

    def _lose(self) -> None:
        self._wait(PATIENCE * ROUNDS * self._round())
        self.now["losses"] = min(self.now["losses"] + 1, MOST_DOUBLINGS)

    def _wait(self, samples: int) -> None:
        """End any trial, and begin a stretch without one."""
        self.copy, self.gains[1], self.energies[:] = None, self.gains[0], 0
        self.now["heard"], self.now["stretch"] = 0, samples

    def response(self) -> tuple[Array, Array]:
        taps, bias = self.inner.response()
        return taps * self.gains[0][:, None], bias

    def filter(self, x: Array, y: Array) -> None:
        for member in reversed(range(len(self.members))):  # the filter itself writes last
            self.members[member].filter(self._scaled(x, member), y)

    def rest(self) -> None:
        for member in self.members:
            member.rest()

    def state(self) -> State:
        members = {str(index): member.state() for index, member in enumerate(self.members)}
        own = {name: getattr(self, name) for name in ("gains", "energies", "levels", "ceilings", "scores")}
        return {"members": members, **own, **fields_of(self.status)}

    def expect(self, saved: State) -> None:
        self.copy = self.build() if "1" in saved["members"] else None

    def verify(self) -> None:
        now = self.now
        longest = PATIENCE * ROUNDS * self._round() if 0 <= now["losses"] <= MOST_DOUBLINGS else -1
        counted = 0 <= now["heard"] <= now["stretch"] <= longest and now["stretch"] > 0
        sized = min(self.energies.min(), self.levels.min(), self.ceilings.min()) >= 0
        if not (counted and sized and 1 <= self.gains.min() <= self.gains.max() <= LARGEST_GAIN):
            raise ValueError("its balance of the inputs is impossible")
        for member in self.members:
            member.verify()


def _energy(signal: Array) -> Array:
    """Of each channel."""
    wide = signal.T.astype(np.result_type(signal, float), copy=False)
    return np.vecdot(wide, wide).real


def _unlike(gains: Array, others: Array) -> bool:
    ratios = gains / others
    return bool(ratios.max() > UNLIKE * ratios.min())
