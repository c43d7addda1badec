"""A covariance matrix that absorbs one measurement in a single pass over half of itself.

The true matrix is `growth * (matrix - conj(pending) pending')`. The subtraction waits for the next
measurement's pass, and forgetting only changes `growth`. Only tiles on and above the diagonal are kept.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.core import types
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, State, aligned_zeros
from tapwise.engine.compiler import intrinsic, part
from tapwise.engine.registers import Registers, Variable, arrays, lane_count, require_length, two_chains
from tapwise.engine.vectors import add_scaled, fill, inner, lanes, row, set_scaled, span, square

WIDEST_TILE = 8


@intrinsic
def _pass(typing_context: Any, matrix: Any, pending: Any, h: Any, product: Any) -> Any:
    """matrix -= conj(pending) pending'; then product += h' matrix. A tile is a register square."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tile = lane_count(matrix.dtype)
        registers = Registers(context, builder, matrix.dtype, tile)
        index, load = registers.index, registers.load
        p, owed, row, out = arrays(context, builder, signature, values)
        size = out.nitems
        require_length(context, builder, p.nitems, builder.mul(size, size))

        with registers.loop(index(0), size) as top:
            places = [builder.add(top, index(k)) for k in range(tile)]
            lines = [builder.gep(p.data, [builder.mul(place, size)]) for place in places]
            factors = [registers.element(owed.data, place).conjugate() for place in places]
            weights = [registers.element(row.data, place) for place in places]

            def settle(at: Any) -> list[Any]:
                across = load(owed.data, at)
                settled = [load(line, at) - factor * across for line, factor in zip(lines, factors, strict=True)]
                for line, vector in zip(lines, settled, strict=True):
                    registers.store(line, at, vector)
                terms = [weight * vector for weight, vector in zip(weights, settled, strict=True)]
                registers.store(out.data, at, two_chains(load(out.data, at), terms))
                return settled

            settle(top)  # a diagonal tile is whole; the others also stand for their mirror images
            mirrored = [Variable(registers) for _ in places]
            with registers.loop(builder.add(top, index(tile)), size) as at:
                later = load(row.data, at).conjugate()
                for total, vector in zip(mirrored, settle(at), strict=True):
                    total.add(later * vector)
            sums = registers.totals([total.get() for total in mirrored])
            registers.store(out.data, top, load(out.data, top) + sums.conjugate())
        return context.get_dummy_value()

    return types.none(matrix, pending, h, product), emit


@part
class Covariance(NamedTuple):
    matrix: Array
    work: Array  # rows: pending, the measurement's Jacobian, product
    growth: Array
    turn: Array
    order: int

    def question(self) -> Array:
        """Where the caller puts the next measurement's Jacobian."""
        return span(row(self.work, 1), 0, self.order)

    def absorb(self, noise: float) -> tuple[Array, float]:
        """Returns (product, gain): the estimate should move by gain * innovation * conj(product).

        The gain is negative or NaN if rounding has broken the matrix.
        """
        pending, h, product = row(self.work, 0), row(self.work, 1), row(self.work, 2)
        fill(product, 0)
        _pass(self.matrix, pending, h, product)
        gain = self.growth[0] / (noise + self.growth[0] * inner(product, h).real)
        set_scaled(pending, math.sqrt(gain) if gain > 0 else 0.0, product)
        return span(product, 0, self.order), gain

    def widen(self, variance: float) -> None:
        added = variance / self.growth[0]
        for i in range(self.order):
            self.matrix[i, i] += added

    def settle(self) -> None:
        """Fold `pending` and `growth` in, and remove the asymmetry that forgetting would amplify."""
        size, pending = len(self.matrix), row(self.work, 0)
        for i in range(self.order):
            start = i - i % lanes(pending)
            upper = span(row(self.matrix, i), start, size - start)
            add_scaled(upper, -pending[i].conjugate(), span(pending, start, size - start))
            set_scaled(upper, self.growth[0], upper)
            for j in range(start, i):
                self.matrix[i, j] = self.matrix[j, i].conjugate()
            self.matrix[i, i] = self.matrix[i, i].real
        fill(pending, 0)
        self.growth[0] = 1

    def forget(self, inflation: float, most: float) -> None:
        """Inflate the matrix, but keep the variances near `most` at the worst.

        Forgetting inflates the directions that the input leaves unexcited, as under a tone. Measuring a
        weight as its own present value deflates them. Each is looked at in turn, about once for each doubling.
        """
        if inflation == 1:
            return
        self.growth[0] *= inflation
        if self.growth[0] > 2:
            self.settle()
        question = self.question()
        for _ in range(int(self.order * (inflation - 1)) + 1):
            k = self.turn[0] = self.turn[0] + 1 if 0 <= self.turn[0] < self.order - 1 else 0
            if self.growth[0] * (self.matrix[k, k].real - square(self.work[0, k])) > most:
                fill(question, 0)
                question[k] = 1
                self.absorb(most / 4)

    def _state(self) -> State:
        return {"covariance": self._whole(), "next_checked": self.turn.reshape(())}

    def _whole(self) -> Array:
        """A live view of the whole matrix."""
        pending, matrix = self.work[0, : self.order], self.matrix[: self.order, : self.order]
        true = self.growth[0] * (matrix - np.outer(pending.conj(), pending))
        upper = np.triu(true, 1)
        self._set(upper + upper.conj().T + np.diag(true.diagonal().real))
        return matrix

    def _set(self, matrix: Array) -> None:
        self.matrix[: self.order, : self.order], self.work[0], self.growth[0] = matrix, 0, 1


def covariance(count: int, dtype: DTypeLike) -> Covariance:
    size = count + -count % WIDEST_TILE
    matrix = aligned_zeros(size * size, dtype).reshape(size, size)
    return Covariance(matrix, aligned_zeros(3 * size, dtype).reshape(3, size), np.ones(1), np.zeros(1, int), count)
