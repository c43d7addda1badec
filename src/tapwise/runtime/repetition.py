"""Running one filter through many trials, each from the same state."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.masks import ALWAYS
from tapwise.runtime.runner import Diverged, Learner
from tapwise.runtime.stream import Stream
from tapwise.signals.checks import Layout, block, check_finite

FEWEST_ABREAST = 4


class Outcome(NamedTuple):
    """Each array has the trials on its first axis. Results are aligned with the target."""

    output: Array
    error: Array
    history: Array
    finished: Array  # false where a trial diverged, and its other entries mean nothing


class Repeater:
    """`copy` makes a new stream in the starting state.

    `bank`, if there is one, makes a learner whose channels are so many copies of the filter, and whose rows
    of history end with one weight for each.
    """

    def __init__(
        self, copy: Callable[[], Stream], latency: int, shape_history: Callable[[Array, Layout], Array]
    ) -> None:
        self.copy, self.latency, self.shape_history = copy, latency, shape_history
        self.bank: Callable[[int], Learner] | None = None
        self.stream, self.abreast = copy(), dict[tuple[int, ...], _Abreast]()
        runner = self.stream.runner
        # A plain learner's whole state lies in fixed arrays, which are far quicker to refill than to make.
        self.rewind = _bookmark(runner) if type(runner) is Learner and not self.stream.alignment else None
        self.used = False

    def run(self, x: Array, d: Array, every: int) -> Outcome:
        """Signals are (trials, samples) or (trials, samples, channels). `every` is 0 to keep no history."""
        shape, (trials, samples), layout = d.shape, d.shape[:2], self.stream.layout
        if self.bank and self.rewind and trials >= FEWEST_ABREAST:
            if (sizes := (trials, samples, every)) not in self.abreast:
                self.abreast = {sizes: _Abreast(self.bank(trials), *sizes)}
            with contextlib.suppress(Diverged):  # perhaps only a long move: find out trial by trial
                return self.abreast[sizes].run(x, d)
        x = block("x", x.reshape(trials * samples, -1), layout.dtype, layout.inputs)
        d = block("d", d.reshape(trials * samples, -1), layout.dtype, layout.outputs)
        check_finite(x, d)
        x, d = x.reshape(trials, samples, -1), d.reshape(trials, samples, -1)
        y, e, finished = np.empty_like(d), np.empty_like(d), np.ones(trials, bool)
        points, size = samples // every if every else 0, self.stream.runner.size
        history = np.zeros((trials, points, size), d.dtype)
        for k in range(trials):
            try:
                self._trial(x[k], d[k], y[k], e[k], history[k], every)
            except Diverged:
                finished[k] = False
        weights = self.shape_history(history.reshape(-1, size), layout)
        return Outcome(
            y.reshape(shape), e.reshape(shape), weights.reshape(trials, points, *weights.shape[1:]), finished
        )

    def _trial(self, x: Array, d: Array, y: Array, e: Array, history: Array, every: int) -> None:
        if self.rewind:
            self.rewind()
        elif self.used:
            self.stream = self.copy()
        self.used = True
        if self.rewind and len(x) <= self.stream.slice:
            self.stream.runner.adapt(x, d, y, e, ALWAYS, history, every)
            return
        output, error, history[:] = self.stream.adapt(x, d, ALWAYS, every)
        for whole, first, last in zip((y, e), (output, error), self.stream.flush(self.latency), strict=True):
            whole[:] = np.concatenate([first, last])[self.latency :]


class _Abreast:
    """A batch of trials as the channels of one learner. Each run's results overwrite the last's."""

    def __init__(self, bank: Learner, trials: int, samples: int, every: int) -> None:
        self.bank, self.trials, self.every, self.rewind = bank, trials, every, _bookmark(bank)
        dtype = bank.structure.weights.dtype
        self.signals = np.empty((4, samples, trials), dtype)
        self.history = np.empty((samples // every if every else 0, bank.size), dtype)

    def run(self, inputs: Array, targets: Array) -> Outcome:
        x, d, y, e = self.signals
        x[:], d[:] = inputs.reshape(self.trials, -1).T, targets.reshape(self.trials, -1).T
        self.rewind()
        self.bank.adapt(x, d, y, e, ALWAYS, self.history, self.every)
        gains = self.history.T[-self.trials :, :, None]
        return Outcome(y.T.reshape(targets.shape), e.T.reshape(targets.shape), gains, np.ones(self.trials, bool))


def _bookmark(learner: Learner) -> Callable[[], None]:
    """A function that puts the learner's bytes back as they are now, for far less than a new filter costs."""
    memory = [(array.data, array.tobytes()) for array in _bytes(learner.parts)]

    def rewind() -> None:
        for live, saved in memory:
            live[:] = saved

    return rewind


def _bytes(parts: tuple[Any, ...]) -> Iterator[Array]:
    for value in parts:
        if isinstance(value, np.ndarray) and value.size:
            yield value.reshape(-1).view(np.uint8)
        elif isinstance(value, tuple):
            yield from _bytes(value)
