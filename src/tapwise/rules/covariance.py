"""A covariance matrix that absorbs one measurement in a single pass over half of itself.

The true matrix is `growth * (matrix - conj(pending) pending')`. The subtraction waits for the next
measurement's pass, and forgetting only changes `growth`. Only tiles on and above the diagonal are kept.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, aligned_zeros
from tapwise.engine.compiler import part
from tapwise.engine.lanes import Stretch, Vector, lanewise
from tapwise.engine.vectors import add_conjugate, add_scaled, fill, inner, row, set_scaled, span

TILE = 8


@lanewise(sums=lambda *kinds: 4)
def _four_rows(
    product: Stretch,
    rows: list[Stretch],
    owed: list[Vector],
    pending: Stretch,
    own: list[Vector],
    later: Stretch,
) -> list[Vector]:
    total: Vector = product
    mirrored = []
    for stretch, factor, weight in zip(rows, owed, own, strict=True):
        settled = stretch - factor.conjugate() * pending
        stretch.store(settled)
        total = total + weight * settled
        mirrored.append(later.conjugate() * settled)
    product.store(total)
    return mirrored


@part
class Covariance(NamedTuple):
    matrix: Array
    work: Array  # rows: pending, the measurement's Jacobian, product, and two of scratch
    growth: Array
    count: int

    def question(self) -> Array:
        """Where the caller puts the next measurement's Jacobian."""
        return span(row(self.work, 1), 0, self.count)

    def absorb(self, noise: float) -> tuple[Array, float]:
        """Returns (product, gain): the estimate should move by gain * innovation * conj(product).

        The gain is negative or NaN if rounding has broken the matrix.
        """
        size = len(self.matrix)
        pending, h, product = row(self.work, 0), row(self.work, 1), row(self.work, 2)
        later, mirrored = row(self.work, 3), row(self.work, 4)
        fill(product, 0)
        set_scaled(later, 1, h)
        for i in range(0, size, 4):
            start = i - i % TILE
            length = size - start
            fill(span(later, start, TILE), 0)  # a diagonal tile is whole, so it needs no mirror image
            at, p = i * size + start, self.matrix
            mirrored[i], mirrored[i + 1], mirrored[i + 2], mirrored[i + 3] = _four_rows(
                span(product, start, length),
                (
                    span(p, at, length),
                    span(p, at + size, length),
                    span(p, at + 2 * size, length),
                    span(p, at + 3 * size, length),
                ),
                (pending[i], pending[i + 1], pending[i + 2], pending[i + 3]),
                span(pending, start, length),
                (h[i], h[i + 1], h[i + 2], h[i + 3]),
                span(later, start, length),
            )
        add_conjugate(product, 1, mirrored)
        gain = self.growth[0] / (noise + self.growth[0] * inner(product, h).real)
        set_scaled(pending, gain**0.5 if gain > 0 else 0.0, product)
        return span(product, 0, self.count), gain

    def widen(self, variance: float) -> None:
        added = variance / self.growth[0]
        for i in range(self.count):
            self.matrix[i, i] += added

    def settle(self) -> None:
        """Fold `pending` and `growth` in, and remove the asymmetry that forgetting would amplify."""
        size, pending = len(self.matrix), row(self.work, 0)
        for i in range(self.count):
            start = i - i % TILE
            upper = span(row(self.matrix, i), start, size - start)
            add_scaled(upper, -pending[i].conjugate(), span(pending, start, size - start))
            set_scaled(upper, self.growth[0], upper)
            for j in range(start, i):
                self.matrix[i, j] = self.matrix[j, i].conjugate()
            self.matrix[i, i] = self.matrix[i, i].real
        fill(pending, 0)
        self.growth[0] = 1

    def restrain(self, most: float) -> None:
        """Bound the variances. Forgetting inflates the directions that the input leaves unexcited (in
        silence, under a tone); measuring a weight as its own present value deflates them."""
        self.settle()
        question = self.question()
        for k in range(self.count):
            if self.matrix[k, k].real > most:
                fill(question, 0)
                question[k] = 1
                self.absorb(most / 4)

    def _state(self) -> Array:
        """A live view of the whole matrix."""
        pending, matrix = self.work[0, : self.count], self.matrix[: self.count, : self.count]
        true = self.growth[0] * (matrix - np.outer(pending.conj(), pending))
        upper = np.triu(true, 1)
        self._set(upper + upper.conj().T + np.diag(true.diagonal().real))
        return matrix

    def _set(self, matrix: Array) -> None:
        self.matrix[: self.count, : self.count], self.work[0], self.growth[0] = matrix, 0, 1


def covariance(count: int, dtype: DTypeLike) -> Covariance:
    size = count + -count % TILE
    matrix = aligned_zeros(size * size, dtype).reshape(size, size)
    return Covariance(matrix, aligned_zeros(5 * size, dtype).reshape(5, size), np.ones(1), count)
