"""Running a batch of trials, each from the same start."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.experiments.plants import LinearPlant, Plant
from tapwise.filters.base import Filter
from tapwise.filters.runner import ALWAYS, Diverged, Learner
from tapwise.filters.scalar import LogFilter
from tapwise.filters.signals import numbers
from tapwise.filters.stream import DivergenceError

FEWEST_ABREAST = 4

Subject = Filter | Callable[[np.random.Generator], Filter]
Outcome = tuple[Array, Array, Array, Array]  # of each trial: output, error, weights, and whether it finished


class Trial(NamedTuple):
    """One run, as a `score` function sees it. In a batch, each array has the trials on a first axis."""

    x: Array
    d: Array
    output: Array
    error: Array
    weights: Any  # the history, if the ensemble keeps weights; else None


def each(batch: Trial) -> Iterator[Trial]:
    weights = [None] * len(batch.x) if batch.weights is None else batch.weights
    return map(Trial, batch.x, batch.d, batch.output, batch.error, weights)


def draw(plant: Plant, generator: np.random.Generator, trials: int, samples: int) -> tuple[Array, ...]:
    """x, d and perhaps the clean target, each with the trials on a first axis."""
    if isinstance(plant, LinearPlant):
        return plant._batch(generator, trials, samples)
    records = [_checked(plant(generator, samples), samples) for _ in range(trials)]
    return tuple(np.array(signal) for signal in zip(*records, strict=True))


def _checked(record: Any, samples: int) -> list[Array]:
    if not isinstance(record, tuple | list) or len(record) not in (2, 3):
        raise ValueError("a plant must return (x, d) or (x, d, clean)")
    signals: list[Array] = []
    for name, value in zip(("x", "d", "clean"), record, strict=False):
        signal = np.array(numbers(f"the plant's {name}", value))  # a copy, in case the plant reuses it
        if signal.shape[:1] != (samples,) or (name == "clean" and signal.shape != signals[1].shape):
            raise ValueError(f"the plant's {name} has shape {signal.shape}, for a trial of {samples} samples")
        if not (finite := np.isfinite(signal)).all():
            raise ValueError(f"the plant's {name}[{np.argwhere(~finite)[0, 0]}] is not finite")
        signals.append(signal)
    return signals


class Repeater:
    """Runs trials of one filter, or of the filters that a function makes."""

    def __init__(self, subject: Subject, every: int) -> None:
        self.subject, self.every = subject, every  # `every` is 0 to keep no weights
        self.twin: Any = None

    def run(self, x: Array, d: Array, generator: np.random.Generator) -> tuple[Trial, Array]:
        """The trials that finished, and a mask of which they are."""
        if self.twin is None and isinstance(self.subject, Filter):
            f = _opened_copy(self.subject, x[0], d[0])
            plain = type(_runner(f)) is Learner and not (f.delay or f.latency) and len(x[0]) <= f._opened().slice
            self.twin = plain and _Rewindable(f)
        y, e, weights, finished = self.twin.run(x, d, self.every) if self.twin else self._anew(x, d, generator)
        kept = slice(None) if finished.all() else finished
        return Trial(x[kept], d[kept], y[kept], e[kept], weights[kept] if self.every else None), finished

    def _anew(self, x: Array, d: Array, generator: np.random.Generator) -> Outcome:
        results = [self._one(*record, generator) for record in zip(x, d, strict=True)]
        filler = next(filter(None, results), (d[0], d[0], d[0]))
        y, e, weights = (np.array(part) for part in zip(*(result or filler for result in results), strict=True))
        return y, e, weights, np.array([result is not None for result in results])

    def _one(self, x: Array, d: Array, generator: np.random.Generator) -> tuple[Any, Any, Any] | None:
        made = self.subject if isinstance(self.subject, Filter) else self.subject(generator)
        if not isinstance(made, Filter):
            raise ValueError(f"a function that stands for the filter must return one, not {made!r}")
        f = _opened_copy(made, x, d)  # a function's too, since it might return one filter each time
        try:
            y, e, *history = f.adapt(x, d, history=self.every)
        except DivergenceError:
            return None
        if late := f.latency:
            y, e = (np.r_[a, b.reshape(late, *a.shape[1:])][late:] for a, b in zip((y, e), f.flush(), strict=True))
        return y, e, history[0] if history else 0


class _Rewindable:
    """A copy of a filter whose whole state lies in fixed arrays."""

    def __init__(self, f: Filter) -> None:
        self.filter, self.learner = f, _runner(f)
        self.rewind = _bookmark(self.learner)
        self.abreast: _Abreast | None = None

    def run(self, x: Array, d: Array, every: int) -> Outcome:
        if isinstance(self.filter, LogFilter) and len(x) >= FEWEST_ABREAST:
            if self.abreast is None or self.abreast.trials != len(x):
                self.rewind()
                self.abreast = _Abreast(self.filter, len(x), x.shape[1], every)
            with contextlib.suppress(Diverged):  # perhaps only a long move: find out trial by trial
                return self.abreast.run(x, d)
        return self._in_turn(x, d, every)

    def _in_turn(self, x: Array, d: Array, every: int) -> Outcome:
        shape, (trials, samples) = d.shape, d.shape[:2]
        stream, x, d = self.filter._admit(x.reshape(trials * samples, -1), d.reshape(trials * samples, -1))
        x, d = x.reshape(trials, samples, -1), d.reshape(trials, samples, -1)
        y, e, finished = np.empty_like(d), np.empty_like(d), np.ones(trials, bool)
        points = samples // every if every else 0
        history = np.empty((trials, points, self.learner.size), d.dtype)
        for k in range(trials):
            self.rewind()
            try:
                self.learner.adapt(x[k], d[k], y[k], e[k], ALWAYS, history[k], every)
            except Diverged:
                finished[k] = False
        weights = self.filter._shape_history(history.reshape(-1, self.learner.size), stream.layout)
        weights = weights.reshape(trials, points, *weights.shape[1:])
        return y.reshape(shape), e.reshape(shape), weights, finished


class _Abreast:
    """A batch of log filters as the channels of one. Each run's results overwrite the last's."""

    def __init__(self, f: LogFilter, trials: int, samples: int, every: int) -> None:
        self.trials, self.every, self.bank = trials, every, f._bank(trials)
        self.rewind = _bookmark(self.bank)
        self.signals = np.empty((4, samples, trials), f.weights.dtype)
        self.history = np.empty((samples // every if every else 0, self.bank.size), f.weights.dtype)

    def run(self, inputs: Array, targets: Array) -> Outcome:
        x, d, y, e = self.signals
        x[:], d[:] = inputs.reshape(self.trials, -1).T, targets.reshape(self.trials, -1).T
        self.rewind()
        self.bank.adapt(x, d, y, e, ALWAYS, self.history, self.every)
        gains = self.history.T[-self.trials :, :, None]
        return y.T.reshape(targets.shape), e.T.reshape(targets.shape), gains, np.ones(self.trials, bool)


def _bookmark(learner: Learner) -> Callable[[], None]:
    """A function that puts the learner's bytes back as they are now, for far less than a new filter costs."""
    memory = [(array.data, array.tobytes()) for array in _bytes(learner.parts)]

    def rewind() -> None:
        for live, saved in memory:
            live[:] = saved

    return rewind


def _opened_copy(original: Filter, x: Array, d: Array) -> Filter:
    """A copy, set up for such signals. It counts from 0, so that its history is in step with the trial."""
    f = copy.deepcopy(original)
    f._stream = f._admit(x, d)[0]
    f._stream.runner.samples = 0
    return f


def _runner(f: Filter) -> Any:
    return f._opened().runner


def _bytes(parts: tuple[Any, ...]) -> Iterator[Array]:
    for value in parts:
        if isinstance(value, np.ndarray) and value.size:
            yield value.reshape(-1).view(np.uint8)
        elif isinstance(value, tuple):
            yield from _bytes(value)
