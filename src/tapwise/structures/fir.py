"""The linear structure: one output, an FIR filter on each input, and perhaps a bias."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, Scalar, State, aligned_zeros
from tapwise.engine.compiler import part_of
from tapwise.engine.delay_line import ROOM, DelayLine, delay_line
from tapwise.engine.meter import Meter
from tapwise.engine.protocols import Differentiable
from tapwise.engine.vectors import correlate, dot, energy, inner, span

LONGEST_BLOCK = 16  # numbers in the widest register
OUTGROWN = 8.0


@part_of(Differentiable)
class FIR(NamedTuple):
    """Weights are the bias, if any, then (taps, inputs). The bias multiplies `constant`, which has the
    input's size so that it learns as fast as a tap does."""

    weights: Array
    line: DelayLine
    constant: Array  # empty without a bias
    scratch: Array
    following: bool  # the constant follows the input's level, and not only when that has risen OUTGROWN times

    def forward(self, x: Array, y: Array) -> None:
        newest = self.line.advance(1)
        for channel in range(x.size):
            newest[channel] = x[channel]
        if self.constant.size:  # in the free slot before the window, so that the regressor is contiguous
            self.line.buffer[self.line.head[0] - 1] = self.constant[0]
        y[0] = dot(self.weights, self.jacobian(0))

    def narrow(self) -> bool:
        return self.line.channels == 1

    def synapses(self) -> Array:
        return span(self.weights, self.constant.size, self.weights.size - self.constant.size)

    def take(self, x: Array, start: int, samples: int) -> None:
        room, channels = self.line.advance(samples), x.shape[1]
        if channels == 1:
            arriving = span(x, start, samples)
            for n in range(samples):
                room[n] = arriving[np.uintp(samples - 1 - n)]  # unsigned, to spare the test for a negative index
            return
        for n in range(samples):
            for channel in range(channels):
                room[n * channels + channel] = x[start + samples - 1 - n, channel]

    def respond(self, x: Array, y: Array) -> None:
        taps = self.synapses()
        for start in range(0, len(x), ROOM):
            samples = min(ROOM, len(x) - start)
            self.take(x, start, samples)
            outputs = span(self.scratch, 0, samples)
            if x.shape[1] == 1 and samples >= 32:
                correlate(outputs, taps, self.line.past(0, samples + taps.size), 1)
            else:
                for age in range(samples):
                    outputs[age] = dot(taps, self.line.past(age, self.line.length))
            for n in range(samples):
                y[start + n, 0] = outputs[samples - 1 - n]
        if self.constant.size:
            for n in range(len(y)):
                y[n, 0] += self.weights[0] * self.constant[0]

    def backward(self, errors: Array) -> tuple[Scalar, Array, float]:
        regressor = self.jacobian(0)
        return errors[0], regressor, energy(regressor)

    def overlap(self) -> Scalar:
        """The window's correlation with the one before."""
        taps = self.line.length - 1
        return inner(self.line.past(0, taps), self.line.past(1, taps)) + energy(self.constant)

    def unknowns(self) -> Array:
        return self.weights

    def equations(self) -> int:
        return 1

    def jacobian(self, index: int) -> Array:
        return span(self.line.buffer, self.line.head[0] - self.constant.size, self.weights.size)

    def residual(self, errors: Array, index: int) -> Scalar:
        return errors[0]

    def paused(self, meter: Meter) -> bool:
        window = span(self.line.buffer, self.line.head[0], self.weights.size - self.constant.size)
        return energy(window) < meter.levels[0].floor * self.weights.size

    def constrain(self) -> None:
        pass

    def follow(self, meter: Meter) -> None:
        if not (self.constant.size and meter.guarding):
            return
        now = meter.levels[0]
        level = (max(now.recent, now.floor) if self.following else now.input) ** 0.5
        if level > (0 if self.following else OUTGROWN * self.constant[0].real):
            self.weights[0] *= self.constant[0].real / level
            self.constant[0] = level

    def _taps(self) -> Array:
        """A live view, (inputs, taps)."""
        return self.weights[self.constant.size :].reshape(-1, self.line.channels).T

    def _bias(self) -> Scalar:
        return self.weights[: self.constant.size] @ self.constant

    def _begin(self, meter: Meter) -> None:
        level = meter.levels["input"][0] ** 0.5 or 1.0
        self.weights[: self.constant.size] *= self.constant / level
        self.constant[:] = level

    def _model(self) -> State:
        return {"weights": self.weights, "bias_input": self.constant}

    def _linear(self) -> bool:
        return True

    def _offset(self) -> float:
        return 0.0

    def _rest(self) -> None:
        self.line.buffer[:] = 0

    def _verify(self) -> None:
        pass

    def _state(self) -> State:
        bias = self.weights[: self.constant.size]
        own = {"taps": self._taps(), "bias": bias, "bias_input": self.constant}
        return {**own, "inputs": self.line._state()}


def fir(taps: int, inputs: int, dtype: DTypeLike, bias: bool = False, following: bool = False) -> FIR:
    size = taps * inputs + bias
    # The block sweep reads the taps in whole, aligned registers.
    weights = aligned_zeros(size + 2 * LONGEST_BLOCK, dtype)[LONGEST_BLOCK - bias :][:size]
    line = delay_line(taps + 1, inputs, dtype)
    return FIR(weights, line, np.ones(int(bias), dtype), aligned_zeros(ROOM, dtype), following)
