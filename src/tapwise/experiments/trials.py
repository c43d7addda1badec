"""Running a batch of trials, each from the same start."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.experiments.plants import LinearPlant, Plant
from tapwise.filters.base import Filter
from tapwise.runtime.repetition import Outcome, Repeater
from tapwise.signals.checks import numbers

Subject = Filter | Callable[[np.random.Generator], Filter]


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


class Batches:
    """Runs trials of one filter, or of the filters that a function makes."""

    def __init__(self, subject: Subject, every: int) -> None:
        self.subject, self.every = subject, every  # `every` is 0 to keep no weights
        self.repeater: Repeater | None = None

    def run(self, x: Array, d: Array, generator: np.random.Generator) -> tuple[Trial, Array]:
        """The trials that finished, and a mask of which they are."""
        if isinstance(self.subject, Filter):
            self.repeater = self.repeater or self.subject.repeater(x[0], d[0])
            y, e, weights, finished = self.repeater.run(x, d, self.every)
        else:
            outcomes = [self._alone(self.subject(generator), *record) for record in zip(x, d, strict=True)]
            y, e, weights, finished = map(np.concatenate, zip(*outcomes, strict=True))
        kept = slice(None) if finished.all() else finished
        return Trial(x[kept], d[kept], y[kept], e[kept], weights[kept] if self.every else None), finished

    def _alone(self, made: Any, x: Array, d: Array) -> Outcome:
        if not isinstance(made, Filter):
            raise ValueError(f"a function that stands for the filter must return one, not {made!r}")
        outcome = made.repeater(x, d).run(x[None], d[None], self.every)
        return outcome if self.every else outcome._replace(history=np.zeros(1))  # the filters' sizes may differ
