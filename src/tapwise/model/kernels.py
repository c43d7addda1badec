"""The stages of a frozen model, compiled. Each holds the one before it, and carries derivatives with the signal.

What passes is a bundle, (channels, width): in its first column the signals, and in each other column a small change
of them. A width of one simply runs the model. A wider bundle turns the Jacobian of the input into that of the output,
as filtered-x turns x into x'.
"""

from typing import Any, NamedTuple

from tapwise.activations.warping import warp
from tapwise.engine.arrays import Array, State
from tapwise.engine.compiler import inline, part
from tapwise.engine.delay_line import DelayLine
from tapwise.engine.kernel import Kernel
from tapwise.engine.protocols import Nonlinearity
from tapwise.engine.scalars import is_complex
from tapwise.engine.vectors import add_conjugate, add_scaled, copy, correlate, dot, row, set_scaled, span


@inline
def _flat(array: Array) -> Array:
    return span(array, 0, array.size)


@Kernel
def carry_samples(chain: Any, bundle: Array, x: Array, y: Array) -> None:
    """Pass `bundle` through the chain once for each sample of x, which fills its first column.

    A row of y is the bundle that comes out, flattened.
    """
    for n in range(len(x)):
        for channel in range(x.shape[1]):
            bundle[channel, 0] = x[n, channel]
        passed = _flat(chain.carry(bundle))
        for k in range(passed.size):
            y[n, k] = passed[k]


@part
class Entrance(NamedTuple):
    """What stands before the first stage."""

    unused: int = 0  # a part needs a field

    def carry(self, bundle: Array) -> Array:
        return bundle

    def _rest(self) -> None:
        pass

    def _state(self) -> State:
        return {}


@part
class Filtering(NamedTuple):
    """As `Taps`."""

    before: Any
    line: DelayLine  # of bundles, each followed by its conjugate if the taps meet that too
    taps: Array  # (outputs, lags x inputs), from lag `silent` on
    silent: int
    biases: Array
    resting: Array  # a frame of the line
    passed: Array

    def carry(self, bundle: Array) -> Array:
        arriving, frame = self.before.carry(bundle), self.line.advance(1)
        copy(span(frame, 0, arriving.size), _flat(arriving))
        for k in range(frame.size - arriving.size):
            frame[arriving.size + k] = frame[k].conjugate()
        past, width = self.line.past(self.silent, self.line.length - self.silent), self.passed.shape[1]
        for output in range(len(self.passed)):
            if width == 1:
                self.passed[output, 0] = dot(row(self.taps, output), past)
            else:
                correlate(row(self.passed, output), row(self.taps, output), past, width)
            self.passed[output, 0] += self.biases[output]
        return self.passed

    def _rest(self) -> None:
        self.before._rest()
        self.line._state()[:] = self.resting

    def _state(self) -> State:
        return {"before": self.before._state(), "past": self.line._state()}


@part
class Bending(NamedTuple):
    """As `Curves`."""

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
            if leaving.size > 1:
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
    columns: Array  # the matrix transposed, so that one vector operation advances every row
    steepness: Array
    reach: float  # the curves' span
    tiny: float  # a smaller state becomes zero, before it decays into subnormal numbers, which are slow
    input_offset: Array
    resting: Array  # the state
    values: Array  # v = (1, u, s, w)
    sums: Array  # the matrix times v: (z, the next s, y)
    signals: Array  # bundles for the small changes of v, whose first column is idle
    results: Array  # and for those of (z, the next s)
    passed: Array

    def carry(self, bundle: Array) -> Array:
        arriving, v, sums = self.before.carry(bundle), self.values, self.sums
        inputs, order, curves = len(arriving), self.resting.size, self.steepness.size
        linear, has_changes = 1 + inputs + order, self.signals.shape[1] > 1
        for channel in range(inputs):
            v[1 + channel] = arriving[channel, 0] - self.input_offset[channel]
            if has_changes:
                copy(row(self.signals, 1 + channel), row(arriving, channel))
                self.signals[1 + channel, 0] = 0
        correlate(sums, span(v, 0, linear), _flat(self.columns), sums.size)
        for k in range(curves):
            warped, stretch = warp(sums[k], self.steepness[k], self.reach)
            w, slope, _, _ = self.curve.evaluate(warped, row(self.parameters, k), self.partials)
            span(v, linear, curves)[k] = w
            add_scaled(sums, w, row(self.columns, linear + k))
            if has_changes:
                self.carry_changes(k, row(self.results, k))
                set_scaled(row(self.signals, linear + k), slope * stretch, row(self.results, k))
        if has_changes:
            self.advance_changes()
        state, later = span(v, 1 + inputs, order), span(sums, curves, order)
        y = span(sums, curves + order, len(self.passed))
        for i in range(order):
            state[i] = later[i] + self.tiny - self.tiny
        for output in range(y.size):
            self.passed[output, 0] = y[output]
        return self.passed

    def carry_changes(self, index: int, target: Array) -> None:
        """Through one row of the matrix."""
        correlate(target, row(self.matrix, index), _flat(self.signals), target.size)

    def advance_changes(self) -> None:
        """Those of the outputs and of the next state, once the curves' are known."""
        order, curves, width = self.resting.size, self.steepness.size, self.signals.shape[1]
        for output in range(len(self.passed)):
            self.carry_changes(curves + order + output, row(self.passed, output))
        for i in range(curves, curves + order):
            self.carry_changes(i, row(self.results, i))
        now = span(self.signals, (1 + self.input_offset.size) * width, order * width)
        later = span(self.results, curves * width, order * width)
        for k in range(now.size):
            now[k] = later[k] + self.tiny - self.tiny

    def _state_values(self) -> Array:
        """A live view of s."""
        return self.values[1 + len(self.input_offset) :][: len(self.resting)]

    def _state_changes(self) -> Array:
        """And of the small changes of s, (order, width - 1)."""
        return self.signals[1 + len(self.input_offset) :][: len(self.resting), 1:]

    def _rest(self) -> None:
        self.before._rest()
        self.signals[:] = 0
        self._state_values()[:] = self.resting

    def _state(self) -> State:
        return {"before": self.before._state(), "state": self._state_values(), "changes": self._state_changes()}


@part
class Adding(NamedTuple):
    """The sum of two chains that take the same bundle."""

    first: Any
    second: Any
    passed: Array

    def carry(self, bundle: Array) -> Array:
        copy(_flat(self.passed), _flat(self.first.carry(bundle)))
        add_scaled(_flat(self.passed), 1, _flat(self.second.carry(bundle)))
        return self.passed

    def _rest(self) -> None:
        self.first._rest()
        self.second._rest()

    def _state(self) -> State:
        return {"first": self.first._state(), "second": self.second._state()}
