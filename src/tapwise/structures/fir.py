"""The linear structure: for each output, an FIR filter on each input and perhaps a bias."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, Scalar, State, aligned_zeros
from tapwise.engine.compiler import part_of
from tapwise.engine.delay_line import ROOM, DelayLine, delay_line
from tapwise.engine.meter import Meter
from tapwise.engine.protocols import Differentiable
from tapwise.engine.vectors import add, correlate, dot, energy, inner, span

LONGEST_BLOCK = 16  # numbers in the widest register
OUTGROWN = 8.0


@part_of(Differentiable)
class FIR(NamedTuple):
    """An output's weights are the bias, if any, then (taps, inputs). The bias multiplies `constant`, which has the
    input's size so that it learns as fast as a tap does. Only `Kalman` trains several outputs at once."""

    weights: Array
    outputs: int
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
        for output in range(y.size):
            y[output] = dot(self.of_output(output), self.jacobian(0))

    def narrow(self) -> bool:
        return self.line.channels == 1 and self.outputs == 1

    def of_output(self, output: int) -> Array:
        size = self.weights.size if self.outputs == 1 else self.weights.size // self.outputs
        return span(self.weights, output * size, size)

    def synapses(self, output: int) -> Array:
        weights = self.of_output(output)
        return span(weights, self.constant.size, weights.size - self.constant.size)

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
        for start in range(0, len(x), ROOM):
            samples = min(ROOM, len(x) - start)
            self.take(x, start, samples)
            for output in range(self.outputs):
                taps, sums = self.synapses(output), span(self.scratch, 0, samples)
                if x.shape[1] == 1 and samples >= 32:
                    correlate(sums, taps, self.line.past(0, samples + taps.size), 1)
                else:
                    for age in range(samples):
                        sums[age] = dot(taps, self.line.past(age, self.line.length))
                if self.constant.size:
                    add(sums, self.of_output(output)[0] * self.constant[0])
                for n in range(samples):
                    y[start + n, output] = sums[samples - 1 - n]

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
        return span(self.line.buffer, self.line.head[0] - self.constant.size, self.of_output(0).size)

    def residual(self, errors: Array, index: int) -> Scalar:
        return errors[0]

    def paused(self, meter: Meter) -> bool:
        window = span(self.line.buffer, self.line.head[0], self.synapses(0).size)
        return energy(window) < meter.levels[0].floor * self.of_output(0).size

    def constrain(self) -> None:
        pass

    def follow(self, meter: Meter) -> None:
        if not (self.constant.size and meter.guarding):
            return
        now = meter.levels[0]
        level = (max(now.recent, now.floor) if self.following else now.input) ** 0.5
        if level > (0 if self.following else OUTGROWN * self.constant[0].real):
            for output in range(self.outputs):
                self.of_output(output)[0] *= self.constant[0].real / level
            self.constant[0] = level

    def _table(self) -> Array:
        return self.weights.reshape(self.outputs, -1)

    def _taps(self) -> Array:
        """A live view, (outputs, inputs, taps)."""
        return self._table()[:, self.constant.size :].reshape(self.outputs, -1, self.line.channels).swapaxes(1, 2)

    def _biases(self) -> Array:
        return self._table()[:, : self.constant.size] @ self.constant

    def _set_biases(self, biases: Array) -> None:
        self._table()[:, : self.constant.size] = biases[:, None] / self.constant

    def _begin(self, meter: Meter) -> None:
        if self.constant.size:
            level = meter.levels[0]["input"] ** 0.5 or 1.0
            for bias in range(0, self.weights.size, self.weights.size // self.outputs):
                self.weights[bias] *= self.constant[0].real / level
            self.constant[0] = level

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
        taps, bias = self._taps(), self._table()[:, 0][: self.outputs * self.constant.size]
        own = {"taps": taps if self.outputs > 1 else taps[0], "bias": bias, "bias_input": self.constant}
        return {**own, "inputs": self.line._state()}


def fir(taps: int, inputs: int, dtype: DTypeLike, bias: bool = False, following: bool = False, outputs: int = 1) -> FIR:
    size = outputs * (taps * inputs + bias)
    # The block sweep reads the taps in whole, aligned registers.
    weights = aligned_zeros(size + 2 * LONGEST_BLOCK, dtype)[LONGEST_BLOCK - bias :][:size]
    line = delay_line(taps + 1, inputs, dtype)
    return FIR(weights, outputs, line, np.ones(int(bias), dtype), aligned_zeros(ROOM, dtype), following)
