"""The kinds of stage. Each takes the channels that the stage before it gives."""

from dataclasses import dataclass

import numpy as np

from tapwise.activations import Activation
from tapwise.activations.warping import warp
from tapwise.engine.arrays import Array

LIKELY_SPAN = 3.0  # of the input of a curve that has no span of its own


@dataclass(frozen=True, eq=False)
class Taps:
    """y[j][n] = biases[j] + sum over i and k of taps[j, i, k] x[i][n - first_lag - k]."""

    taps: Array  # (outputs, inputs, taps)
    biases: Array
    first_lag: int = 0  # negative if it looks ahead
    conjugate: bool = False  # whether the inputs are followed by their conjugates


@dataclass(frozen=True, eq=False)
class Curves:
    """y[j] = activation(x[j], parameters[j])."""

    activation: Activation
    parameters: Array  # (channels, parameters of the activation), complex if the signals are
    ranges: Array | None = None  # (channels, 2): the inputs or amplitudes that the data covered, if known

    def table(self, points: int = 129) -> tuple[Array, Array]:
        """Inputs and outputs, (channels, points), over the ranges. Complex curves are given against amplitude."""
        span = self.activation.span or LIKELY_SPAN
        likely = np.tile([0 if np.iscomplexobj(self.parameters) else -span, span], (len(self.parameters), 1))
        low, high = (likely if self.ranges is None else self.ranges).T
        inputs = np.linspace(low, high, points, axis=1)
        channels = zip(inputs.astype(self.parameters.dtype), self.parameters, strict=True)
        return inputs, np.array([self.activation(*channel) for channel in channels])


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

    def bend(self, curve: int, z: Array) -> tuple[Array, Array]:
        """w and dw/dz."""
        activation, parameters = self.curves.activation, self.curves.parameters[curve]
        u, stretch = np.vectorize(warp, otypes=[float, float])(z, self.steepness[curve], self.span)
        return activation(u, parameters), activation.derivatives(u, parameters)[0] * stretch

    def linearised(self, u: Array | float = 0.0, state: Array | None = None) -> tuple[Array, Array, Array, Array]:
        """The matrices A, B, C and D for small changes about this input and state, which is rest by default."""
        inputs, order, count = len(self.input_offset), len(self.resting_state), len(self.steepness)
        v = np.r_[1, np.zeros(inputs) + u, self.resting_state if state is None else state, np.zeros(count)]
        slopes = np.eye(len(v))  # of v by itself, until each curve's row is replaced
        for k in range(count):
            v[k - count], slope = self.bend(k, self.matrix[k] @ v)
            slopes[k - count] = slope * self.matrix[k] @ slopes
        whole = self.matrix[count:] @ slopes
        by_input, by_state = whole[:, 1 : 1 + inputs], whole[:, 1 + inputs : 1 + inputs + order]
        return by_state[:order], by_input[:order], by_state[order:], by_input[order:]


Stage = Taps | Curves | StateEquations
