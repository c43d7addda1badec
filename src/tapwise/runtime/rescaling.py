"""The challengers of a linear filter: copies that see the signals without large offsets, and the inputs at like levels.

An offset that dwarfs the swing would set the regulariser and the steps. Inputs share one step, so a weak one is
barely learned. But it may be a dead microphone or a talker's pause, whose noise it would do harm to amplify.
Only the target can tell which, so the copy must win a race.
"""

from collections.abc import Callable

import numpy as np

from tapwise.engine.arrays import Array, State, double
from tapwise.runtime.runner import KernelRunner, Learner
from tapwise.runtime.supervisor import LONG_EPOCH, SHORT_EPOCH, Supervisor
from tapwise.signals.checks import Layout
from tapwise.structures.levels import UNLIKE, Level, measure

LARGEST_GAIN = 2.0**40
TRANSIENT = 128  # samples after an onset that are not measured, if the filter is shorter
MOST_DOUBLINGS = 4  # of a race's length, one for each that is lost, since small steps take long to show a gain
LONGEST_WAIT, NEVER = 1 << 14, 1 << 62  # between measurements of the levels


class Scaled(KernelRunner):
    """A linear learner that sees (x - input_offset) * gains and d - target_offset."""

    def __init__(
        self,
        learner: Learner,
        input_offset: Array,
        target_offset: Array,
        gains: Array | float = 1.0,
        output_offset: Array | None = None,
    ) -> None:
        """The output has the target's offset, unless it is given its own."""
        self.learner, self.cost, self.size, self.count = learner, learner.cost, learner.size, learner.count
        dtype = learner.structure.weights.dtype
        self.input_offset, self.target_offset = input_offset.astype(dtype), target_offset.astype(dtype)
        self.output_offset = self.target_offset if output_offset is None else output_offset.astype(dtype)
        self.gains = np.full(len(input_offset), gains, learner.structure.weights.real.dtype)
        self._inspect()

    def _inspect(self) -> None:
        self.shifted = any(offset.any() for offset in (self.input_offset, self.target_offset, self.output_offset))
        self.raised = self.gains.max() > 1

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        if self.shifted:
            x, d = x - self.input_offset, d - self.target_offset
        self.learner.adapt(x * self.gains if self.raised else x, d, y, e, learn, history, every)
        if self.shifted:
            y += self.output_offset
        if every and self.raised:
            rows = self.samples // every - (self.samples - len(x)) // every
            weights = history[:rows].reshape(rows, y.shape[1], self.size // y.shape[1])
            count = self.learner.structure._taps()[0].size  # any bias comes before the taps
            weights[:, :, -count:] *= np.resize(self.gains, count)

    def filter(self, x: Array, y: Array) -> None:
        self.learner.filter((x - self.input_offset) * self.gains, y)
        y += self.output_offset

    def rest(self) -> None:
        self.learner.rest()

    def offset(self) -> Array:
        return self.input_offset

    def response(self) -> tuple[Array, Array]:
        taps, biases = self.learner.response()
        taps *= self.gains[:, None]
        return taps, biases + self._shift(taps)

    def begin_from(self, taps: Array, biases: Array) -> None:
        self.learner.begin_from(taps / self.gains[:, None], biases - self._shift(taps))

    def set_step(self, step: float) -> None:
        self.learner.set_step(step)

    def _shift(self, taps: Array) -> Array:
        """The part of the biases that stands for the offsets."""
        return self.output_offset - taps.sum(2) @ self.input_offset

    def state(self) -> State:
        own = {"input_offset": self.input_offset, "target_offset": self.target_offset, "gains": self.gains}
        return {**self.learner.state(), **own}

    def verify(self) -> None:
        if not 1 <= self.gains.min() <= self.gains.max() <= LARGEST_GAIN:
            raise ValueError("its gains on the inputs are impossible")
        self.learner.verify()
        self._inspect()


class Rescaling(Supervisor[Scaled]):
    """The first learner is the champion, and learns while the levels are measured."""

    counters = (*Supervisor.counters, "losses", "measured")

    def __init__(self, build: Callable[[], Learner], layout: Layout, taps: int, centred: bool) -> None:
        self.build, self.centred, self.inputs, self.outputs = build, centred, layout.inputs, layout.outputs
        super().__init__(self._blank(), 1, layout, max(taps, TRANSIENT))
        self.champion, self.losses, self.measured = 1, 0, False
        self.levels = np.zeros(layout.inputs)  # each input's rms, which falls by at most half in each measurement

    def install(self, member: Scaled) -> None:
        """Make a fitted learner the champion."""
        self.members, self.measured = [member], True

    def _blank(self) -> Scaled:
        return self._member(np.zeros(self.inputs), np.zeros(self.outputs))

    def _member(self, input_offset: Array, target_offset: Array, gains: Array | float = 1.0) -> Scaled:
        return Scaled(self.build(), input_offset, target_offset, gains)

    def _unit(self, errors: Array) -> Array | float:
        """Of several outputs, each counts by the noise that the challenger leaves in it."""
        return np.linalg.norm(errors[-1].astype(double(errors.dtype)), axis=0) + 1e-100 if self.outputs > 1 else 1.0

    def _heard(self, x: Array, d: Array) -> None:
        steady = -max(len(x) * SHORT_EPOCH // self.epoch, 2)
        levels = measure(x[steady:], self.centred, UNLIKE), measure(d[steady:], self.centred, UNLIKE)
        self._allow_for(levels)
        self.levels[:] = np.maximum(levels[0].rms, self.levels / 2)
        if self.leader.learner.meter.guarding and x.any() and (challenger := self._challenger(*levels)):
            length = 16 * max(self.size // self.outputs, SHORT_EPOCH // 2) << self.losses
            self._race([challenger], length, min(length // 8, LONG_EPOCH))
        else:
            self._wait(min(self.samples, LONGEST_WAIT))

    def _challenger(self, x: Level, d: Level) -> Scaled | None:
        """A copy for these levels, unless the champion suits them."""
        champion = self.leader
        pairs = (x, champion.input_offset), (d, champion.target_offset)
        moved = any((abs(level.offset - offset) > UNLIKE * level.rms).any() for level, offset in pairs)
        ratios = self.levels.max() / np.where(self.levels > 0, self.levels, np.inf)
        gains = np.where(ratios > UNLIKE, 2 ** np.log2(ratios.clip(1, LARGEST_GAIN)).round(), 1)  # they round nothing
        first, self.measured = not self.measured, True
        if moved and first:  # so far it has learned the offsets and little else
            self.champion = 0
            self._enlist([self._member(x.offset, d.offset)])
            self.champion = 1
            return self._challenger(x, d)
        if not moved and (change := gains / champion.gains).max() <= UNLIKE * change.min():
            return None
        offsets = (x.offset, d.offset) if moved else (champion.input_offset, champion.target_offset)
        return self._copy(*offsets, gains)

    def _copy(self, input_offset: Array, target_offset: Array, gains: Array) -> Scaled:
        """Of the champion's response, in these units."""
        challenger = self._member(input_offset, target_offset, gains)
        challenger.begin_from(*self.leader.response())
        return challenger

    def _finished(self, won: bool) -> None:
        self.losses = 0 if won else min(self.losses + 1, MOST_DOUBLINGS)
        self._wait(self.length * (1 if won else 8))

    def _wait(self, samples: int) -> None:
        """With one input there is no balance to check again, and new offsets come as an onset."""
        self._settle(0, max(samples, 1) if self.inputs > 1 else NEVER)

    def response(self) -> tuple[Array, Array]:
        return self.leader.response()

    def begin_from(self, taps: Array, biases: Array) -> None:
        for member in self.members:
            member.begin_from(taps, biases)
        self.measured = True

    def set_step(self, step: float) -> None:
        for member in self.members:
            member.set_step(step)

    def state(self) -> State:
        return {**super().state(), "levels": self.levels}

    def verify(self) -> None:
        if self.losses > MOST_DOUBLINGS or self.levels.min() < 0 or not self.champion:
            raise ValueError("its race is in an impossible state")
        super().verify()
