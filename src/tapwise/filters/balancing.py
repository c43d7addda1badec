"""Bringing the inputs of a linear filter to like levels, if they come in unlike units.

The inputs share one step, so a weak one is barely learned. But a weak input may also be a dead microphone
or a talker's pause, whose noise it would do harm to amplify. Only the target can tell which. So a copy
of the filter with balanced inputs runs beside it for a while, and takes over if it does clearly better.
"""

import math
from collections.abc import Callable

import numpy as np

from tapwise.engine.arrays import Array, State, fields_of, record
from tapwise.filters.runner import Diverged, Learner, Runner, later_rows

UNLIKE = 3.0  # a ratio of amplitudes
LARGEST_GAIN = 2.0**40
TITLE, TIE = 0.7, 1.05  # the share of the filter's error that the copy must get below: the latter with milder gains
ROUNDS = 8  # in a trial
MOST_DOUBLINGS = 4  # of a round, one for each lost trial, since small steps take long to show a gain
PATIENCE = 8  # the wait after a lost trial, relative to its length
FIRST_WAIT, LONGEST_WAIT, MEMORY = 32, 1 << 12, 1 << 18  # samples


class Balancing(Runner):
    """For one output. All is decided by counts of samples, so it does not depend on the calls."""

    def __init__(self, build: Callable[[], Learner]) -> None:
        self.build, self.members = build, [build()]  # the filter, and during a trial its copy
        weights, inputs = self.members[0].structure.weights, self.members[0].structure.line.channels
        self.cost, self.size = 2 * self.members[0].cost, weights.size
        self.gains = np.ones((2, inputs), weights.real.dtype)  # of each member; powers of two, which round nothing
        self.energies, self.levels = np.zeros((2, inputs))  # in this stretch, and over MEMORY
        self.scores = np.zeros(2)  # each member's recent error energy
        self.status = record(heard=int, length=int, rounds=int, losses=int)
        self.now = self.status[0]
        self.now["length"] = FIRST_WAIT

    @property
    def samples(self) -> int:
        return self.members[0].samples

    @samples.setter
    def samples(self, count: int) -> None:
        self.members[0].samples = count

    @property
    def round(self) -> int:
        return max(2 * self.size, 128) << self.now["losses"]

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        now, start, first = self.now, 0, self.samples
        while start < len(x):
            part = slice(start, min(len(x), start + now["length"] - now["heard"]))
            rows = later_rows(history, every, first, self.samples)
            self.members[0].adapt(self._scaled(x[part], 0), d[part], y[part], e[part], learn[part], rows, every)
            if every:
                rows[: self.samples // every - (first + start) // every] *= self._units()
            self._observe(x[part], d[part], e[part], learn[part])
            if now["heard"] == now["length"]:
                self._judge()
            start = part.stop

    def _scaled(self, x: Array, member: int) -> Array:
        return x * self.gains[member] if self.gains[member].max() > 1 else x

    def _units(self) -> Array:
        """What turns the weights into those for the inputs as they come."""
        bias = self.members[0].structure.constant.size
        return np.r_[np.ones(bias), np.resize(self.gains[0], self.size - bias)]

    def _observe(self, x: Array, d: Array, e: Array, learn: Array) -> None:
        now, used = self.now, learn if len(learn) else slice(None)
        self.energies += _energy(x[used])
        if len(self.members) > 1:
            filled = now["rounds"] * self.round + now["heard"] + np.arange(len(x)) >= self.size // x.shape[1]
            y, error = np.empty((2, *d.shape), d.dtype)
            try:
                mask = filled & learn if len(learn) else filled
                self.members[1].adapt(self._scaled(x, 1), d, y, error, mask, np.zeros((0, self.size), d.dtype), 0)
            except Diverged:
                self._end_trial()
                return
            if now["rounds"]:
                self.scores += _energy(e[used])[0], _energy(error[used])[0]
        now["heard"] += len(x)

    def _judge(self) -> None:
        now, length = self.now, self.now["length"]
        self.levels *= math.exp(-length / MEMORY)
        self.levels += np.sqrt(self.energies * length)  # of amplitudes, which a click sways less
        self.energies[:], now["heard"] = 0, 0
        ratios = self.levels.max() / np.where(self.levels > 0, self.levels, np.inf)
        wanted = np.where(ratios > UNLIKE, 2 ** np.log2(ratios.clip(1, LARGEST_GAIN)).round(), 1)
        if len(self.members) == 1:
            now["length"] = min(2 * length, LONGEST_WAIT)
            if _unlike(wanted, self.gains[0]):
                self._begin_trial(wanted)
            return
        now["rounds"] += 1
        bar = TIE if self.gains[1].max() < self.gains[0].max() else TITLE
        if _unlike(wanted, self.gains[1]):  # the levels have moved, so the trial says nothing
            self.members, now["length"] = self.members[:1], self.round
        elif now["rounds"] > 2 and self.scores[1] < bar * self.scores[0]:
            self.members[1].samples = self.samples
            self.members, self.gains[0], now["losses"] = self.members[1:], self.gains[1], 0
        elif now["rounds"] >= ROUNDS:
            self._end_trial()
        self.scores /= 2

    def _begin_trial(self, gains: Array) -> None:
        copy, (taps, bias) = self.build(), self.response()
        copy.structure._taps()[:] = taps / gains[:, None]
        copy.structure.weights[: copy.structure.constant.size] = bias
        copy.meter.levels["proven"] = True  # or its first sample would clear the weights
        self.members, self.gains[1], self.scores[:] = [self.members[0], copy], gains, 0
        self.now["length"], self.now["rounds"] = self.round, 0

    def _end_trial(self) -> None:
        now, self.members = self.now, self.members[:1]
        now["heard"], now["length"] = 0, PATIENCE * ROUNDS * self.round
        now["losses"] = min(now["losses"] + 1, MOST_DOUBLINGS)

    def response(self) -> tuple[Array, Array]:
        taps, bias = self.members[0].response()
        return taps * self.gains[0][:, None], bias

    def filter(self, x: Array, y: Array) -> None:
        for member in reversed(range(len(self.members))):
            self.members[member].filter(self._scaled(x, member), y)

    def rest(self) -> None:
        for member in self.members:
            member.rest()

    def state(self) -> State:
        members = {str(index): member.state() for index, member in enumerate(self.members)}
        own = {name: getattr(self, name) for name in ("gains", "energies", "levels", "scores")}
        return {"members": members, **own, **fields_of(self.status)}

    def expect(self, saved: State) -> None:
        self.members[1:] = [self.build()] if "1" in saved["members"] else []

    def verify(self) -> None:
        now = self.now
        if not (0 <= now["heard"] < now["length"] and 0 <= now["losses"] <= MOST_DOUBLINGS and self.gains.min() >= 1):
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
