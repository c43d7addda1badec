"""The kinds of stage. Each takes the channels that the stage before it gives."""

from dataclasses import dataclass

import numpy as np

from tapwise.activations import Activation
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


Stage = Taps | Curves
