"""A plant's stages, compiled. Each holds the one before it, and carries derivatives along with the signal.

What passes is a bundle, (channels, width): in its first column the signals, and in each other column a small change
of them. So a plant turns the Jacobian of its drives into the Jacobian of its outputs, as filtered-x turns x into x'.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tapwise.activations.warping import warp
from tapwise.engine.arrays import Array, State, aligned_rows
from tapwise.engine.compiler import inline, part
from tapwise.engine.delay_line import DelayLine, delay_line
from tapwise.engine.protocols import Nonlinearity
from tapwise.engine.scalars import is_complex
from tapwise.engine.vectors import add_conjugate, copy, correlate, dot, row, set_scaled, span
from tapwise.model.stages import Curves, Stage, Taps, levels

TINY = 1e-18  # keeps a decaying state clear of subnormal numbers, which are slow


@inline
def _combine(target: Array, gains: Array, rows: Array) -> None:
    """target = gains @ rows, for rows as long as the target that lie end to end."""
    if target.size == 1:
        target[0] = dot(gains, rows)
    else:
        correlate(target, gains, rows, target.size)


@part
class Entrance(NamedTuple):
    unused: int = 0  # a part needs a field

    def carry(self, bundle: Array) -> Array:
        return bundle

    def _rest(self) -> None:
        pass

    def _state(self) -> State:
        return {}


@part
class Filtering(NamedTuple):
    before: Any
    line: DelayLine  # of bundles, each followed by its conjugate if the taps meet that too
    taps: Array  # (outputs, lags x inputs), from lag `silent` on
    silent: int
    biases: Array
    resting: Array  # a frame of the line
    passed: Array

    def carry(self, bundle: Array) -> Array:
        arriving, frame = self.before.carry(bundle), self.line.advance(1)
        copy(span(frame, 0, arriving.size), span(arriving, 0, arriving.size))
        for k in range(frame.size - arriving.size):
            frame[arriving.size + k] = frame[k].conjugate()
        past = self.line.past(self.silent, self.line.length - self.silent)
        for output in range(len(self.passed)):
            _combine(row(self.passed, output), row(self.taps, output), past)
            self.passed[output, 0] += self.biases[output]
        return self.passed

    def _rest(self) -> None:
        self.before._rest()
        self.line._state()[:] = self.resting

    def _state(self) -> State:
        return {"before": self.before._state(), "past": self.line._state()}


@part
class Bending(NamedTuple):
    before: Any
    curve: Nonlinearity
    parameters: Array
    partials: Array  # scratch
    passed: Array

    def carry(self, bundle: Array) -> Array:
        arriving = self.before.carry(bundle)
        for unit in range(len(arriving)):
            entering, leaving = row(arriving, unit), row(self.passed, unit)
            value, slope, mirror, _ = self.curve.evaluate(entering[0], row(self.parameters, unit), self.partials)
            set_scaled(leaving, slope, entering)
            if is_complex(leaving):
                add_conjugate(leaving, mirror, entering)
            leaving[0] = value
        return self.passed

    def _rest(self) -> None:
        self.before._rest()

    def _state(self) -> State:
        return self.before._state()


@part
class Recurring(NamedTuple):
    """As `StateEquations`."""

    before: Any
    curve: Nonlinearity
    parameters: Array
    partials: Array  # scratch
    matrix: Array
    steepness: Array
    reach: float  # the curves' span
    input_offset: Array
    resting: Array  # the state
    signals: Array  # bundles of (1, u, s, w)
    results: Array  # and of (z, the next s)
    passed: Array

    def carry(self, bundle: Array) -> Array:
        arriving, signals = self.before.carry(bundle), span(self.signals, 0, self.signals.size)
        inputs, order, curves = len(arriving), self.resting.size, self.steepness.size
        for channel in range(inputs):
            copy(row(self.signals, 1 + channel), row(arriving, channel))
            self.signals[1 + channel, 0] -= self.input_offset[channel]
        for k in range(curves + order):
            z = row(self.results, k)
            _combine(z, row(self.matrix, k), signals)
            if k < curves:
                warped, stretch = warp(z[0], self.steepness[k], self.reach)
                value, slope, _, _ = self.curve.evaluate(warped, row(self.parameters, k), self.partials)
                set_scaled(row(self.signals, 1 + inputs + order + k), slope * stretch, z)
                self.signals[1 + inputs + order + k, 0] = value
        for output in range(len(self.passed)):
            _combine(row(self.passed, output), row(self.matrix, curves + order + output), signals)
        for state in range(order):
            now, later = row(self.signals, 1 + inputs + state), row(self.results, curves + state)
            for k in range(now.size):
                now[k] = later[k] if abs(later[k]) > TINY else 0
        return self.passed

    def _states(self) -> Array:
        return self.signals[1 + len(self.input_offset) :][: len(self.resting)]

    def _rest(self) -> None:
        self.before._rest()
        self.signals[:] = 0
        self.signals[0, 0], self._states()[:, 0] = 1, self.resting

    def _state(self) -> State:
        return {"before": self.before._state(), "states": self._states()}


def compiled(stages: Sequence[Stage], rest: Array, width: int, dtype: np.dtype) -> Any:
    """The last of a chain at rest, for bundles of this width."""

    def typed(numbers: Array) -> Array:
        return np.array(numbers, dtype, order="C")

    chain: Any = Entrance()
    resting = levels(stages, rest)
    stage: Any
    for stage, entering, leaving in zip(stages, resting, resting[1:], strict=False):
        passed = aligned_rows(len(leaving), width, dtype)
        if isinstance(stage, Taps):
            frame = np.pad(stage.heard(entering)[:, None], ((0, 0), (0, width - 1))).ravel()
            silent, line = int(stage.taps.any((0, 1)).argmax()), delay_line(stage.taps.shape[2], frame.size, dtype)
            taps = stage.taps[..., silent:].swapaxes(1, 2).reshape(len(leaving), -1)
            chain = Filtering(chain, line, typed(taps), silent, typed(stage.biases), typed(frame), passed)
            continue
        curves = stage if isinstance(stage, Curves) else stage.curves
        curve = curves.activation.compiled(dtype.kind == "c")
        shared = chain, curve, typed(curves.parameters), np.zeros(curve.width(), dtype)
        if isinstance(stage, Curves):
            chain = Bending(*shared, passed)
            continue
        numbers = typed(stage.matrix), typed(stage.steepness), float(stage.span), typed(stage.input_offset)
        bundles = (aligned_rows(count, width, dtype) for count in (stage.matrix.shape[1], stage.state_rows.stop))
        chain = Recurring(*shared, *numbers, typed(stage.resting_state), *bundles, passed)  # type: ignore[call-arg]
    chain._rest()
    return chain
