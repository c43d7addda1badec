"""A state-space model as plain matrices, in which it is designed, grown and transformed."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tapwise.activations import Activation, Spline
from tapwise.engine.arrays import Array

DENSE = 8  # the highest order with a full state matrix. Above it the states come in pairs, each a mode.
USUAL_SPAN = 4.0  # of the input of a curve that has no span of its own


def block_size(order: int) -> int:
    return max(order, 1) if order <= DENSE else 2


@functools.cache
def pattern(inputs: int, order: int, curves: int, outputs: int) -> Array:
    """Which entries of the matrix are weights. The others are zero."""
    mask, blocks = np.ones((curves + order + outputs, 1 + inputs + order + curves), bool), np.arange(order)
    mask[:curves, 1 + inputs + order :] = np.tri(curves, k=-1)
    blocks //= block_size(order)
    mask[curves : curves + order, 1 + inputs : 1 + inputs + order] = blocks[:, None] == blocks
    return mask


@dataclass(frozen=True, eq=False)
class System:
    """For signals of order one. The slices name the matrix's rows and columns."""

    matrix: Array
    inputs: int
    activation: Activation
    shapes: Array  # (curves, the activation's parameters)
    steepness: Array  # (curves,): how closely each curve's knots crowd round zero
    first_states: Array  # (records, order)

    @classmethod
    def blank(cls, inputs: int, order: int, outputs: int, activation: Activation, records: int = 1) -> Self:
        """Linear, and all zeros."""
        matrix, shapes = np.zeros((order + outputs, 1 + inputs + order)), np.zeros((0, len(activation.initial(False))))
        return cls(matrix, inputs, activation, shapes, np.zeros(0), np.zeros((records, order)))

    @property
    def order(self) -> int:
        return self.first_states.shape[1]

    @property
    def curves(self) -> int:
        return len(self.shapes)

    @property
    def outputs(self) -> int:
        return len(self.matrix) - self.curves - self.order

    @property
    def span(self) -> float:
        return float(self.activation.span or USUAL_SPAN)

    @property
    def state_rows(self) -> slice:
        return slice(self.curves, self.curves + self.order)

    @property
    def output_rows(self) -> slice:
        return slice(self.curves + self.order, None)

    @property
    def state_columns(self) -> slice:
        return slice(1 + self.inputs, 1 + self.inputs + self.order)

    @property
    def curve_columns(self) -> slice:
        return slice(1 + self.inputs + self.order, None)

    @property
    def transition(self) -> Array:
        """A view of A, the block from state to state."""
        return self.matrix[self.state_rows, self.state_columns]

    @property
    def matrices(self) -> tuple[Array, Array, Array, Array]:
        """A, B, C and D, without the curves."""
        states, outputs, inputs = self.matrix[self.state_rows], self.matrix[self.output_rows], slice(1, 1 + self.inputs)
        return self.transition, states[:, inputs], outputs[:, self.state_columns], outputs[:, inputs]

    @property
    def pattern(self) -> Array:
        return pattern(self.inputs, self.order, self.curves, self.outputs)

    @property
    def has_splines(self) -> bool:
        return bool(self.curves and isinstance(self.activation, Spline) and self.activation.adaptive)

    @property
    def weight_count(self) -> int:
        """The length of `vector` without the first states."""
        return int(np.count_nonzero(self.pattern)) + self.shapes.size

    def vector(self) -> Array:
        """The matrix's weights by rows, then the curves' parameters, then the first states."""
        return np.concatenate([self.matrix[self.pattern], self.shapes.ravel(), self.first_states.ravel()])

    def with_vector(self, vector: Array) -> Self:
        matrix, size = np.zeros(self.matrix.shape, vector.dtype), np.count_nonzero(self.pattern)
        matrix[self.pattern], end = vector[:size], size + self.shapes.size
        shapes, states = vector[size:end].reshape(self.shapes.shape), vector[end:].reshape(self.first_states.shape)
        return replace(self, matrix=matrix, shapes=shapes.copy(), first_states=states.copy())

    def places(self) -> Self:
        """The same system, holding each number's place in `vector`."""
        return self.with_vector(np.arange(len(self.vector())))

    def place_for(self, row: Array) -> int:
        """Of a new curve whose z is `row` times v: first, where it can feed the others, unless it hears them."""
        return self.curves if row[self.curve_columns].any() else 0

    def with_curve(self, row: Array, column: Array, shape: Array, steepness: float = 0.0) -> Self:
        """One more curve, whose z is `row` times the present v, and whose w enters the last rows by `column`."""
        at, matrix = self.place_for(row), np.insert(self.matrix, self.place_for(row), row, axis=0)
        matrix = np.insert(
            matrix, self.curve_columns.start + at, np.pad(column, (len(matrix) - len(column), 0)), axis=1
        )
        shapes = np.insert(self.shapes, at, shape, axis=0)
        return replace(self, matrix=matrix, shapes=shapes, steepness=np.insert(self.steepness, at, steepness))

    def with_state(self, pole: float, source: Array) -> Self:
        """One more state, which is `source` times the present v through a low-pass, and which nothing uses yet."""
        matrix = np.insert(self.matrix, self.state_rows.stop, (1 - abs(pole)) * source, axis=0)
        matrix = np.insert(matrix, self.state_columns.stop, 0, axis=1)
        matrix[self.state_rows.stop, self.state_columns.stop] = pole
        return replace(self, matrix=matrix, first_states=np.pad(self.first_states, ((0, 0), (0, 1)))).in_blocks()

    def with_inputs(self, count: int) -> Self:
        """More inputs, which have no effect yet."""
        matrix = np.insert(self.matrix, [1 + self.inputs] * count, 0, axis=1)
        return replace(self, matrix=matrix, inputs=self.inputs + count)

    def transformed(self, basis: Array, origin: Array | float = 0.0) -> Self:
        """The same system with another state t, where s = origin + basis t."""
        matrix, origin, inverse = self.matrix.copy(), np.zeros(self.order) + origin, np.linalg.inv(basis)
        matrix[:, 0] += matrix[:, self.state_columns] @ origin
        matrix[:, self.state_columns] = matrix[:, self.state_columns] @ basis
        matrix[self.state_rows, 0] -= origin
        matrix[self.state_rows] = inverse @ matrix[self.state_rows]
        return replace(self, matrix=matrix, first_states=(self.first_states - origin) @ inverse.T)

    def in_blocks(self) -> Self:
        """The same system with a state matrix that keeps to the pattern: the real modal form, if it must."""
        if not self.matrix[~self.pattern].any():
            return self
        # Poles that coincide have no modal form, so they are parted by far less than any data could show.
        poles, vectors = np.linalg.eig(self.transition + 1e-7 * np.diag(np.linspace(-1, 0, self.order)))
        pairs = [part for vector in vectors.T[poles.imag > 0] for part in (vector.real, vector.imag)]
        singles = vectors.T[np.argsort(-poles.real)][poles.imag[np.argsort(-poles.real)] == 0].real
        modal = self.transformed(np.array([*pairs, *singles]).T)
        return replace(modal, matrix=modal.matrix * self.pattern)
