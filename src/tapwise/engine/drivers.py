"""The sample loop, and the kernels that run a stream through it."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.compiler import inline, part
from tapwise.engine.delay_line import ROOM
from tapwise.engine.kernel import Kernel
from tapwise.engine.masks import learns, within
from tapwise.engine.meter import BURST, DIVERGED, OUTLIER, RUNNING, Meter
from tapwise.engine.protocols import Signals, Structure, Update
from tapwise.engine.scalars import square
from tapwise.engine.vectors import copy, dot, row, rows, span


class Driver(Protocol):
    """A way through the samples. It may know a short cut for some structure and rule."""

    def confirm(self, structure: Any, signals: Signals) -> None:
        """Assert what the compiler may take for granted."""

    def sweep(self, structure: Any, rule: Any, meter: Meter, signals: Signals, start: int, stop: int) -> int:
        """Learn from the samples that the short cut can take, and return where it stopped."""


@inline
def sample_loop(structure: Structure, rule: Update, meter: Meter, signals: Signals, start: int, stop: int) -> int:
    """Predict, compare, learn. Returns where it stopped: `stop`, or just past a sample that halts it."""
    x, d, y, e, learn = signals
    for n in range(start, stop):
        targets, outputs, errors = row(d, n), row(y, n), row(e, n)
        structure.forward(row(x, n), outputs)
        sound = True
        for channel in range(errors.size):
            errors[channel] = targets[channel] - outputs[channel]
            sound &= meter.sound(errors[channel])
        if not learns(learn, n):
            continue
        verdict = RUNNING
        if not sound:
            taken = n + 1 - start
            verdict = meter.examine(rows(x, start, taken), rows(d, start, taken), within(learn, start, taken), errors)
        if verdict == DIVERGED or (verdict != OUTLIER and not rule.update(structure, errors, meter)):
            meter.levels[0].halt = DIVERGED
            return n + 1
        if verdict != RUNNING and meter.withhold(verdict, targets, outputs, errors):
            meter.levels[0].halt = BURST
            return n + 1
    return stop


@inline
def confirm_narrow(structure: Structure, signals: Signals) -> None:
    """What is asserted is a constant to the compiler, which then drops every loop over channels and units."""
    x, d, y, e, _ = signals
    assert x.shape[1] == 1 and d.shape[1] == 1 and y.shape[1] == 1 and e.shape[1] == 1
    assert structure.narrow()


@part
class SampleLoop(NamedTuple):
    """The driver that takes no short cut."""

    unused: int = 0  # a part needs a field

    def confirm(self, structure: Structure, signals: Signals) -> None:
        pass

    def sweep(self, structure: Structure, rule: Update, meter: Meter, signals: Signals, start: int, stop: int) -> int:
        return start


class NarrowLoop(SampleLoop):
    """For one input, one output and one unit in each layer."""

    def confirm(self, structure: Structure, signals: Signals) -> None:
        confirm_narrow(structure, signals)


@Kernel
def adapt(
    driver: Driver,
    structure: Structure,
    rule: Update,
    meter: Meter,
    x: Array,
    d: Array,
    y: Array,
    e: Array,
    learn: Array,
    history: Array,
    every: int,
) -> int:
    """Run the stream. Returns -1 at its end, or the number of samples taken if the meter halts it.

    `learn` is a mask, or empty to learn throughout. If `every` is not zero, `history` receives the
    weights whenever the count of samples is a multiple of it.
    """
    now = meter.levels[0]
    signals = (x, d, y, e, learn)
    driver.confirm(structure, signals)
    start = kept = 0
    while start < len(x) and not now.halt:
        samples = min(len(x) - start, ROOM)
        if every:
            samples = min(samples, every - now.samples % every)
        samples = meter.admit(rows(x, start, samples), within(learn, start, samples))
        if not samples:
            break
        if not meter.relative:  # only the test for a burst must not look ahead
            meter.raise_peaks(rows(x, start, samples), rows(d, start, samples), within(learn, start, samples))

        at, stop = start, start + samples
        while at < stop and not now.halt:
            end = driver.sweep(structure, rule, meter, signals, at, stop)
            if end == at:
                end = sample_loop(structure, rule, meter, signals, at, stop)
            meter.listen(rows(x, at, end - at), rows(d, at, end - at), within(learn, at, end - at))
            at = end

        now.samples += at - start
        if not now.halt and meter.score(rows(e, start, samples), within(learn, start, samples)):
            structure.follow(meter)
        if every and now.samples % every == 0:
            copy(row(history, kept), structure.weights)
            kept += 1
        start = at
    return start if now.halt else -1


@inline
def attend(halt: int, structure: Structure, rule: Update, meter: Meter, x: Array, d: Array) -> None:
    """Go on after an onset or a burst. The signals are those that are not yet taken.

    Python runs this between calls of a kernel, which is then quicker to compile. An exported object holds it compiled.
    """
    if halt == BURST:  # the weights did worse than none. Without a level, the next input is an onset.
        structure.weights[:] = 0
        meter.levels[0]["input"] = 0.0
    else:
        meter.begin_levels(_first_power(x), _first_power(d))
        structure._begin(meter)
    rule._begin(meter)


@inline
def _first_power(signal: Array) -> float:
    """Of the loudest channel."""
    size = 0.0
    for channel in range(signal.shape[1]):
        size = max(size, float(abs(signal[0, channel])))
    return size * size


@Kernel
def simulate(structure: Structure, x: Array, y: Array) -> None:
    structure.respond(x, y)


@Kernel
def constrain(structure: Structure) -> None:
    structure.constrain()


@Kernel
def all_finite(x: Array, d: Array) -> bool:
    """Whether both signals hold only numbers whose squares can be summed."""
    return abs(dot(x, x)) + abs(dot(d, d)) < math.inf


@Kernel
def first_beyond(signal: Array, centre: Array, distance: Array, learn: Array, samples: int) -> int:
    """The first of so many samples that is to be learned from and lies beyond `distance` of `centre`, or `samples`."""
    channels = signal.shape[1]
    for start in range(0, samples, ROOM):
        count, beyond = min(ROOM, samples - start), 0
        values = span(signal, start * channels, count * channels)
        for channel in range(channels):
            for n in range(count):  # counting vectorises; searching does not
                beyond += square(values[np.uintp(n * channels + channel)] - centre[channel]) > distance[channel] ** 2
        for k in range(values.size if beyond else 0):
            n, channel = start + k // channels, k % channels
            if square(values[k] - centre[channel]) > distance[channel] ** 2 and learns(learn, n):
                return n
    return samples
