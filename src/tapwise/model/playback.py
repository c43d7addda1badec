"""Running a frozen model's stages in double precision. The bulk delay is left to the caller."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapwise.activations.warping import warp
from tapwise.engine.arrays import Array
from tapwise.engine.kernel import Kernel
from tapwise.engine.protocols import Nonlinearity
from tapwise.engine.vectors import dot, row
from tapwise.model.stages import Curves, Polynomial, Stage, StateEquations, Taps, levels

TINY = 1e-100  # keeps a decaying state clear of subnormal numbers, which are slow
PULL = 0.01  # towards rest, on a first state that is being estimated: the noise that is assumed in the target


class Player:
    """A stage and its memory, which begins at rest under the input `level`. Curves need no more than this."""

    def __init__(self, stage: Any, level: Array) -> None:
        self.stage, self.resting = stage, self._resting(stage, level)
        self.memory = self.resting.copy()

    @staticmethod
    def _resting(stage: Any, level: Array) -> Array:
        return np.zeros(0)

    def play(self, x: Array) -> Array:
        """The response to the next samples, (samples, channels)."""
        return self.stage.held(x)

    def begin_at(self, x: Array, d: Array) -> None:
        """Take the state from which x gives d, if there is any state but past input. A target of NaN is unknown."""


class Convolution(Player):
    @staticmethod
    def _resting(stage: Taps, level: Array) -> Array:
        return np.tile(level, (stage.taps.shape[2] - 1, 1))

    def play(self, x: Array) -> Array:
        from scipy.signal import convolve

        past = np.concatenate([self.memory, x])
        self.memory[:], heard = past[len(x) :], self.stage.heard(past).T
        sums = [sum(convolve(*path, "valid") for path in zip(heard, taps, strict=True)) for taps in self.stage.taps]
        return self.stage.biases + np.transpose(sums)


class Products(Player):
    @staticmethod
    def _resting(stage: Polynomial, level: Array) -> Array:
        return np.full(stage.memory, level[0])

    def play(self, x: Array) -> Array:
        past, (lags, envelope_lags, powers) = np.r_[self.memory, x[:, 0]], self.stage.terms.T
        self.memory[:], envelope, y = past[len(x) :], self.stage.envelope(past), np.zeros_like(x[:, 0])
        for lag, power in np.unique(np.c_[lags, powers], axis=0):  # each is an FIR filter of a power of the envelope
            taps, chosen = np.zeros(len(self.memory) + 1, y.dtype), (lags == lag) & (powers == power)
            np.add.at(taps, envelope_lags[chosen], self.stage.coefficients[chosen])
            y += past[len(self.memory) - lag :][: len(x)] * np.convolve(envelope**power, taps, "valid")
        return np.c_[y, x[:, 1:]]


class Recurrence(Player):
    @staticmethod
    def _resting(stage: StateEquations, level: Array) -> Array:
        return stage.resting_state.astype(float)

    def play(self, x: Array) -> Array:
        stage, curve = self.stage, self.stage.curves.activation.compiled(False)
        arrays = stage.matrix, stage.curves.parameters, stage.steepness, x - stage.input_offset
        matrix, parameters, steepness, u = (np.ascontiguousarray(array, float) for array in arrays)
        y = np.empty((len(x), len(matrix) - stage.state_rows.stop))
        v = np.eye(matrix.shape[1])[0]  # (1, u, s, w), of which the kernel fills all but the 1
        _recur(curve, matrix, parameters, steepness, float(stage.span), np.empty(curve.width()), v, self.memory, u, y)
        return y

    def begin_at(self, x: Array, d: Array) -> None:
        from scipy.optimize import least_squares

        # A fit leaves the states with unit variance, which gives each output a scale.
        known, scale = np.isfinite(d), np.linalg.norm(self.stage.linearised()[2], axis=1) + TINY

        def residuals(state: Array) -> Array:
            self.memory[:] = state
            return np.r_[((self.play(x) - d) / scale)[known], PULL * (state - self.resting)]

        tried = 4 if len(self.stage.steepness) else 0  # Curves make local minima, so start along some states too.
        steps = np.eye(len(self.resting))[:tried]
        fits = [least_squares(residuals, self.resting + step, max_nfev=40) for step in (0, *steps, *-steps)]
        self.memory[:] = min(fits, key=lambda fit: fit.cost).x


@Kernel
def _recur(
    curve: Nonlinearity,
    matrix: Array,
    parameters: Array,
    steepness: Array,
    span: float,
    scratch: Array,
    v: Array,
    state: Array,
    u: Array,
    y: Array,
) -> None:
    inputs, order, curves = u.shape[1], state.size, steepness.size
    for n in range(len(u)):
        for i in range(inputs):
            v[1 + i] = u[n, i]
        for i in range(order):
            v[1 + inputs + i] = state[i]
        for k in range(curves):
            z = warp(dot(row(matrix, k), v), steepness[k], span)[0]
            v[1 + inputs + order + k] = curve.evaluate(z, row(parameters, k), scratch)[0]
        for i in range(order):
            state[i] = dot(row(matrix, curves + i), v) + TINY - TINY
        for j in range(y.shape[1]):
            y[n, j] = dot(row(matrix, curves + order + j), v)


PLAYERS: dict[type, type[Player]] = {
    Taps: Convolution,
    Curves: Player,
    Polynomial: Products,
    StateEquations: Recurrence,
}


def players(stages: Sequence[Stage], rest: Array) -> list[Player]:
    return [PLAYERS[type(stage)](stage, level) for stage, level in zip(stages, levels(stages, rest), strict=False)]


def played(chain: Sequence[Player], x: Array) -> Array:
    for player in chain:
        x = player.play(x)
    return x
