"""The kinds of stage. Each takes the channels that the stage before it gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from tapwise.activations import Activation
from tapwise.activations.warping import warp
from tapwise.engine.arrays import Array, double

LIKELY_SPAN = 3.0  # of the input of a curve that has no span of its own

Matrices = tuple[Array, Array, Array, Array]  # A, B, C and D


def interleaved(signals: Array) -> Array:
    """Real channels in double precision: each complex one becomes two, I before Q."""
    return np.ascontiguousarray(signals, double(signals.dtype)).view(float)


def _real_paths(direct: Array, mirror: Array) -> Array:
    """Paths (outputs, inputs, taps) from x and from its conjugate, as real paths between interleaved channels."""
    by_i, by_q = direct + mirror, 1j * (direct - mirror)
    blocks = np.array([[by_i.real, by_q.real], [by_i.imag, by_q.imag]])
    return blocks.transpose(2, 0, 3, 1, 4).reshape(2 * len(direct), 2 * direct.shape[1], -1)


@dataclass(frozen=True, eq=False)
class Taps:
    """y[j][n] = biases[j] + sum over i and k of taps[j, i, k] x[i][n - first_lag - k]."""

    taps: Array  # (outputs, inputs, taps)
    biases: Array
    first_lag: int = 0  # negative if it looks ahead
    conjugate: bool = False  # whether the inputs are followed by their conjugates

    def heard(self, x: Array) -> Array:
        """The channels that the taps meet."""
        return np.concatenate([x, x.conj()], axis=-1) if self.conjugate else x

    def held(self, level: Array) -> Array:
        """The output for a constant input."""
        return self.biases + self.taps.sum(2, double(self.taps.dtype)) @ self.heard(level)

    def small_signal(self, level: Array) -> Array:
        """Real taps (outputs, inputs, taps) between `interleaved` channels, for small changes about this input."""
        taps = self.taps.astype(double(self.taps.dtype))
        if not np.iscomplexobj(level):
            return taps
        return _real_paths(*(np.split(taps, 2, axis=1) if self.conjugate else (taps, 0 * taps)))


@dataclass(frozen=True, eq=False)
class Curves:
    """y[j] = activation(x[j], parameters[j])."""

    activation: Activation
    parameters: Array  # (channels, parameters of the activation), complex if the signals are
    ranges: Array | None = None  # (channels, 2): the inputs or amplitudes that the data covered, if known

    def held(self, x: Array) -> Array:
        """The output for x, whose last axis is the channel."""
        return np.array([self.activation(*channel) for channel in zip(x.T, self.parameters, strict=True)]).T

    def small_signal(self, level: Array) -> Array:
        """As `Taps.small_signal`."""
        slopes = np.array([self.activation.derivatives(*each)[0] for each in zip(level, self.parameters, strict=True)])
        if not np.iscomplexobj(level):
            return np.diag(slopes)[..., None]
        # For y = x g(|x|), dy = slope dx + (slope - g) (x / |x|)^2 conj(dx).
        mirrors = (slopes * level - self.held(level)) / np.where(level == 0, 1, level.conj())
        return _real_paths(np.diag(slopes)[..., None], np.diag(mirrors)[..., None])

    def table(self, points: int = 129) -> tuple[Array, Array]:
        """Inputs and outputs, (channels, points), over the ranges. Complex curves are given against amplitude."""
        span = self.activation.span or LIKELY_SPAN
        likely = np.tile([0 if np.iscomplexobj(self.parameters) else -span, span], (len(self.parameters), 1))
        low, high = (likely if self.ranges is None else self.ranges).T
        inputs = np.linspace(low, high, points, axis=1)
        return inputs, self.held(inputs.T.astype(self.parameters.dtype)).T


@dataclass(frozen=True, eq=False)
class Polynomial:
    """A generalised memory polynomial of the first channel. Any other channels pass as they are.

    y[n] = sum over t of coefficients[t] x[n - a] e[n - b]^p, where (a, b, p) = terms[t]. The envelope e is |x|,
    or for real signals x itself, held within +-1.
    """

    terms: Array  # (terms, 3)
    coefficients: Array

    @property
    def memory(self) -> int:
        return int(self.terms[:, :2].max())

    @staticmethod
    def envelope(x: Array) -> Array:
        return np.clip(abs(x) if np.iscomplexobj(x) else x, -1, 1)

    def held(self, level: Array) -> Array:
        """The output for a constant input."""
        return np.r_[level[0] * (self.coefficients @ self.envelope(level[0]) ** self.terms[:, 2]), level[1:]]

    def small_signal(self, level: Array) -> Array:
        """As `Taps.small_signal`."""
        (a, b, p), x, e = self.terms.T, level[0], self.envelope(level[0])
        direct, mirror = np.zeros((2, len(level), len(level), self.memory + 1), level.dtype)
        direct[1:, 1:, 0] = np.eye(len(level) - 1)
        bends = self.coefficients * p * e**p * (abs(x) < 1)  # x d(e^p)/dx along the direction of x
        np.add.at(direct[0, 0], a, self.coefficients * e**p)
        np.add.at(direct[0, 0], b, bends / 2)
        np.add.at(mirror[0, 0], b, bends / 2 * (x / x.conjugate() if x else 1))
        return _real_paths(direct, mirror) if np.iscomplexobj(level) else direct + mirror


@dataclass(frozen=True, eq=False)
class StateEquations:
    """Linear dynamics with curves in the loop. With u[n] = x[n - first_lag] - input_offset and v = (1, u, s, w):

    (z, the next s, y) = matrix v, and w[k] = curves[k](warp(z[k], steepness[k], span)).

    z[k] depends only on the w before it. `tapwise.activations.warping` has the warp, which also limits z.
    """

    matrix: Array  # (curves + order + outputs, 1 + inputs + order + curves)
    input_offset: Array
    resting_state: Array  # (order,)
    curves: Curves
    steepness: Array
    span: float
    first_lag: int = 0

    @property
    def state_rows(self) -> slice:
        return slice(len(self.steepness), len(self.steepness) + len(self.resting_state))

    @property
    def state_columns(self) -> slice:
        return slice(1 + len(self.input_offset), 1 + len(self.input_offset) + len(self.resting_state))

    def bend(self, curve: int, z: Array) -> tuple[Array, Array]:
        """w and dw/dz."""
        activation, parameters = self.curves.activation, self.curves.parameters[curve]
        u, stretch = np.vectorize(warp, otypes=[float, float])(z, self.steepness[curve], self.span)
        return activation(u, parameters), activation.derivatives(u, parameters)[0] * stretch

    def signals(self, u: Array | float = 0.0, state: Array | None = None) -> tuple[Array, Array]:
        """v at this input and state, which is rest by default, and its derivative by (1, u, s, w)."""
        count = len(self.steepness)
        v = np.r_[1, np.zeros(len(self.input_offset)) + u, self.resting_state if state is None else state, [0] * count]
        slopes = np.eye(len(v))  # of v by itself, until each curve's row is replaced
        for k in range(count):
            v[k - count], slope = self.bend(k, self.matrix[k] @ v)
            slopes[k - count] = slope * self.matrix[k] @ slopes
        return v, slopes

    def held(self, level: Array) -> Array:
        """The output for this input, in the state of rest."""
        return self.matrix[self.state_rows.stop :] @ self.signals(level - self.input_offset)[0]

    def linearised(self, u: Array | float = 0.0, state: Array | None = None) -> Matrices:
        """The matrices A, B, C and D for small changes about this input and state, which is rest by default."""
        whole = self.matrix @ self.signals(u, state)[1]
        by_input, by_state = whole[:, 1 : self.state_columns.start], whole[:, self.state_columns]
        states, outputs = self.state_rows, slice(self.state_rows.stop, None)
        return by_state[states], by_input[states], by_state[outputs], by_input[outputs]


Stage = Taps | Curves | Polynomial | StateEquations


def levels(stages: Sequence[Stage], level: Array) -> list[Array]:
    """What enters each stage while the input is held at `level`, and then what leaves the last."""
    return list(accumulate(stages, lambda x, stage: stage.held(x), initial=level.astype(double(level.dtype))))
