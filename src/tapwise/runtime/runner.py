"""What stands between a public filter and the kernels."""

from typing import Any

import numpy as np

from tapwise.engine import drivers
from tapwise.engine.arrays import Array, State
from tapwise.engine.compiler import complete
from tapwise.engine.meter import DIVERGED, RUNNING, Meter
from tapwise.engine.protocols import Structure, Update


class Diverged(Exception):
    """Raised by a runner that has consumed the sample at which it diverged."""


def later_rows(history: Array, every: int, first: int, now: int) -> Array:
    """The rows still to be filled after `now` samples, of a history that began after `first`."""
    return history[now // every - first // every :] if every else history


class Runner:
    """A filter's live state. Signals are checked, contiguous (samples, channels) arrays."""

    cost: int  # rough multiplications a sample, so that calls can be kept short
    size: int  # the length of a row of history
    samples: int
    # Behind a plant, outputs and errors differ in number. Otherwise these are 0, and the layout's `outputs` is both.
    drives = targets = 0

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        """Fill y and e. If `every`, also a row of `history` whenever `samples` is a multiple of it."""
        raise NotImplementedError

    def filter(self, x: Array, y: Array) -> None:
        raise NotImplementedError

    def drain(self, x: Array, d: Array) -> tuple[Array, Array]:
        """Outputs and errors for the padding that ends a recording, which does not count as samples."""
        y, samples = np.empty_like(d), self.samples
        self.filter(x, y)
        self.samples = samples
        return y, d - y

    def rest(self) -> None:
        raise NotImplementedError

    def offset(self) -> Array | float:
        """The input at rest."""
        return 0.0

    def response(self) -> tuple[Array, Array]:
        """Of a linear filter: copies of its taps (outputs, inputs, taps) and biases, in the signals' units."""
        raise NotImplementedError

    def begin_from(self, taps: Array, biases: Array) -> None:
        """The reverse of `response`. The rule forgets what it knew of the weights before."""
        raise NotImplementedError

    def set_step(self, step: float) -> None:
        """Of a linear filter whose rule has a plain step."""
        raise NotImplementedError

    def state(self) -> State:
        """Live views of all that must be saved."""
        raise NotImplementedError

    def expect(self, saved: State) -> None:
        """Take the shape of a saved state that is about to be copied in."""

    def verify(self) -> None:
        """Raise ValueError if a state that was copied in could not have been saved."""


class KernelRunner(Runner):
    """A runner whose kernel counts the samples, so that the count is right wherever it is interrupted."""

    count: Array

    @property
    def samples(self) -> int:
        return int(self.count[0])

    @samples.setter
    def samples(self, count: int) -> None:
        self.count[0] = count


class Learner(KernelRunner):
    """One structure under one rule."""

    def __init__(
        self, structure: Any, rule: Update, meter: Meter, cost: int, driver: drivers.Driver | None = None
    ) -> None:
        complete(type(structure), Structure)
        complete(type(rule), Update)
        self.structure, self.rule, self.meter = structure, rule, meter
        driver = driver or (drivers.NarrowLoop() if structure.narrow() else drivers.SampleLoop())
        self.parts: tuple[Any, ...] = (driver, structure, rule, meter)
        self.cost, self.size = cost + 100, structure.weights.size
        self.count, self.halt = meter.levels["samples"], meter.levels["halt"]
        self.kernel: Any = None
        self.simulator: Any = None

    @property
    def unit(self) -> Array:
        """Of each error, for a structure that scales its signals."""
        return self.structure.scale

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        if self.kernel is None:
            self.kernel = drivers.adapt.bind(*self.parts, x, d, y, e, learn, history, every)
        while (done := self.kernel(*self.parts, x, d, y, e, learn, history, every)) >= 0:
            halt, self.halt[0] = self.halt[0], RUNNING
            history = later_rows(history, every, self.samples - done, self.samples)
            x, d, y, e, learn = x[done:], d[done:], y[done:], e[done:], learn[done:]
            self.attend(halt, x, d)

    def attend(self, halt: int, x: Array, d: Array) -> None:
        """Do what the meter halted for. The signals are those that are not yet taken."""
        if halt == DIVERGED:
            raise Diverged
        drivers.attend(halt, self.structure, self.rule, self.meter, x, d)

    def set_step(self, step: float) -> None:
        driver, structure, rule, meter = self.parts
        self.rule = rule._with_step(step)
        self.parts = driver, structure, self.rule, meter

    def begin_from(self, taps: Array, biases: Array) -> None:
        self.structure._taps()[:] = taps
        self.structure._set_biases(biases)
        self.meter._trust()
        if self.meter.levels["input"][0]:
            self.rule._begin(self.meter)

    def filter(self, x: Array, y: Array) -> None:
        if self.simulator is None:
            self.simulator = drivers.simulate.bind(self.structure, x, y)
        self.count[0] += len(x)
        self.simulator(self.structure, x, y)

    def rest(self) -> None:
        self.structure._rest()

    def offset(self) -> Array | float:
        return self.structure._offset()

    def response(self) -> tuple[Array, Array]:
        return self.structure._taps().copy(), self.structure._biases()

    def state(self) -> State:
        return {"structure": self.structure._state(), "rule": self.rule._state(), "levels": self.meter._state()}

    def verify(self) -> None:
        self.meter._verify()
        self.structure._verify()


class Bank(Runner):
    """A learner for each output, for structures whose outputs share nothing."""

    def __init__(self, learners: list[Any]) -> None:
        self.learners = learners
        self.cost = sum(learner.cost for learner in learners)
        self.size = sum(learner.size for learner in learners)

    @property
    def samples(self) -> int:
        return min(learner.samples for learner in self.learners)

    @samples.setter
    def samples(self, count: int) -> None:
        for learner in self.learners:
            learner.samples = count

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        output, error = np.empty((2, len(x), 1), x.dtype)
        start = self.samples
        history = history[: (start + len(x)) // every - start // every] if every else history
        trace = np.empty((len(history), self.learners[0].size), x.dtype)
        try:
            for k, learner in enumerate(self.learners):
                learner.adapt(x, d[:, k : k + 1].copy(), output, error, learn, trace, every)
                y[:, k], e[:, k] = output[:, 0], error[:, 0]
                history[:, k * learner.size : (k + 1) * learner.size] = trace
        except Diverged:
            for other in self.learners:  # bring every delay line to the sample that failed
                if other is not learner:
                    other.rest()
                    other.filter(x[: learner.samples - start], output)
                    other.samples = learner.samples
            raise

    def filter(self, x: Array, y: Array) -> None:
        output = np.empty((len(x), 1), x.dtype)
        for k, learner in enumerate(self.learners):
            learner.filter(x, output)
            y[:, k] = output[:, 0]

    def drain(self, x: Array, d: Array) -> tuple[Array, Array]:
        results = (learner.drain(x, d[:, k : k + 1].copy()) for k, learner in enumerate(self.learners))
        y, e = zip(*results, strict=True)
        return np.hstack(y), np.hstack(e)

    def rest(self) -> None:
        for learner in self.learners:
            learner.rest()

    def offset(self) -> Array | float:
        return self.learners[0].offset()

    def response(self) -> tuple[Array, Array]:
        taps, biases = map(np.concatenate, zip(*(learner.response() for learner in self.learners), strict=True))
        return taps, biases

    def begin_from(self, taps: Array, biases: Array) -> None:
        for k, learner in enumerate(self.learners):
            learner.begin_from(taps[k : k + 1], biases[k : k + 1])

    def set_step(self, step: float) -> None:
        for learner in self.learners:
            learner.set_step(step)

    def state(self) -> State:
        return {f"output {k}": learner.state() for k, learner in enumerate(self.learners)}

    def expect(self, saved: State) -> None:
        for k, learner in enumerate(self.learners):
            learner.expect(saved[f"output {k}"])

    def verify(self) -> None:
        for learner in self.learners:
            learner.verify()


def banked(learners: list[Any]) -> Runner:
    return learners[0] if len(learners) == 1 else Bank(learners)


def each_output(runner: Runner) -> list[Any]:
    """The reverse of `banked`."""
    return runner.learners if isinstance(runner, Bank) else [runner]
