"""A covariance matrix that absorbs one measurement in a single pass over half of itself.

The true matrix is `growth * (matrix - deferred * conj(product) product')`. The subtraction waits for the next
measurement's pass, and forgetting only changes `growth`. The matrix is cut into tiles, each a register
square. Those on and below the diagonal are kept, in the order in which the pass reads them.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core import cgutils, types
from numpy.typing import DTypeLike

from tapwise.engine.arrays import Array, Repacked, State, aligned_rows, aligned_zeros
from tapwise.engine.compiler import intrinsic, part
from tapwise.engine.registers import Registers, Variable, Vector, arrays, lane_count, require_length, two_chains
from tapwise.engine.scalars import square
from tapwise.engine.vectors import fill, inner, lanes, row, set_scaled, span


@intrinsic
def _pass(typing_context: Any, tiles: Any, pending: Any, h: Any, product: Any) -> Any:
    """matrix -= conj(pending) pending'; then product = h' matrix."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        side = lane_count(tiles.dtype)
        registers = Registers(context, builder, tiles.dtype, side)
        index, load = registers.index, registers.load
        matrix, deferred, row, out = arrays(context, builder, signature, values)
        size = out.nitems
        require_length(
            context, builder, matrix.nitems, builder.lshr(builder.mul(size, builder.add(size, index(side))), index(1))
        )
        cursor = cgutils.alloca_once_value(builder, matrix.data)

        with registers.loop(index(0), size) as top:
            places = [builder.add(top, index(k)) for k in range(side)]
            factors = [registers.element(deferred.data, place).conjugate() for place in places]
            weights = [registers.element(row.data, place) for place in places]

            def settle(at: Any) -> list[Vector]:
                """The rows of the next tile, whose columns start at `at`."""
                tile, across = builder.load(cursor), load(deferred.data, at)
                builder.store(builder.gep(tile, [index(side * side)]), cursor)
                settled = [load(tile, index(k * side)) - factor * across for k, factor in enumerate(factors)]
                for k, vector in enumerate(settled):
                    registers.store(tile, index(k * side), vector)
                return settled

            def weighted(settled: list[Vector]) -> list[Vector]:
                return [weight * vector for weight, vector in zip(weights, settled, strict=True)]

            mirrored = [Variable(registers) for _ in places]
            with registers.loop(index(0), top) as at:  # these tiles also stand for their mirror images
                settled, earlier = settle(at), load(row.data, at).conjugate()
                registers.store(out.data, at, two_chains(weighted(settled)) + load(out.data, at))
                for total, vector in zip(mirrored, settled, strict=True):
                    total.add(earlier * vector)
            sums = registers.totals([total.get() for total in mirrored])
            registers.store(out.data, top, two_chains(weighted(settle(top))) + sums.conjugate())
        return context.get_dummy_value()

    return types.none(tiles, pending, h, product), emit


@part
class Covariance(NamedTuple):
    tiles: Array  # flat
    diagonal: Array  # where each variance lies among them
    work: Array  # rows: scratch, the measurement's Jacobian, product
    growth: Array
    deferred: Array
    next_checked: Array

    def jacobian_row(self) -> Array:
        """Where the caller puts the next measurement's Jacobian."""
        return span(row(self.work, 1), 0, self.diagonal.size)

    def absorb(self, noise: float) -> tuple[Array, float]:
        """Returns (product, gain): the estimate should move by gain * innovation * conj(product).

        The gain is negative or NaN if rounding has broken the matrix.
        """
        pending, h, product = row(self.work, 0), row(self.work, 1), row(self.work, 2)
        set_scaled(pending, math.sqrt(self.deferred[0]), product)  # a root on each side keeps the symmetry exact
        _pass(self.tiles, pending, h, product)
        gain = self.growth[0] / (noise + self.growth[0] * inner(product, h).real)
        self.deferred[0] = gain if gain > 0 else 0.0
        return span(product, 0, self.diagonal.size), gain

    def add_variance(self, variance: float) -> None:
        added = variance / self.growth[0]
        for i in range(self.diagonal.size):
            self.tiles[np.uintp(self.diagonal[i])] += added

    def add_sparse(self, places: Array, values: Array, factor: float) -> None:
        """Add a multiple of the matrix that has these values at these places among the tiles."""
        added = factor / self.growth[0]
        for k in range(places.size):
            self.tiles[np.uintp(places[k])] += added * values[k]

    def lost_precision(self, noise: float) -> bool:
        """Whether the last measurement shrank a variance so far that little but rounding is left of it."""
        return self.deferred[0] * noise < 1e-12 * self.growth[0]

    def restart(self, variance: float) -> None:
        """Python calls this too."""
        self.tiles[:] = self.work[:] = 0
        self.growth[0], self.deferred[0] = 1, 0
        self.add_variance(variance)

    def settle(self) -> None:
        """Fold `growth` in, and remove the asymmetry of the diagonal tiles, which forgetting would amplify."""
        side = lanes(self.tiles)
        set_scaled(self.tiles, self.growth[0], self.tiles)
        self.deferred[0] *= self.growth[0]
        self.growth[0] = 1
        for i in range(self.diagonal.size):
            at = self.diagonal[i]
            self.tiles[at] = self.tiles[at].real
            for back in range(1, i % side + 1):
                self.tiles[at - back * side] = self.tiles[at - back].conjugate()

    def forget(self, inflation: float, most: float) -> None:
        """Inflate the matrix, but keep the variances near `most` at the worst.

        Forgetting inflates the directions that the input leaves unexcited, as under a tone. Measuring a
        weight as its own present value deflates them. Each is looked at in next_checked, about once for each doubling.
        """
        if inflation == 1:
            return
        self.growth[0] *= inflation
        if self.growth[0] > 2:
            self.settle()
        jacobian = self.jacobian_row()
        for _ in range(int(self.diagonal.size * (inflation - 1)) + 1):
            k = self.next_checked[0] = (
                self.next_checked[0] + 1 if 0 <= self.next_checked[0] < self.diagonal.size - 1 else 0
            )
            if self.growth[0] * (self.tiles[self.diagonal[k]].real - self.deferred[0] * square(self.work[2, k])) > most:
                fill(jacobian, 0)
                jacobian[k] = 1
                self.absorb(most / 4)

    def _state(self) -> State:
        return {"covariance": Repacked(self._whole(), self._set), "next_checked": self.next_checked.reshape(())}

    def _whole(self) -> Array:
        order, product, (matrix, tiles, kept) = self.diagonal.size, self.work[2], _tiled(self.work[0])
        tiles[kept] = self.tiles.reshape(-1, *tiles.shape[2:])
        true = self.growth[0] * (matrix - np.outer(self.deferred * product.conj(), product))[:order, :order]
        lower = np.tril(true, -1)
        return lower + lower.conj().T + np.diag(true.diagonal().real)

    def _set(self, whole: Array) -> None:
        matrix, tiles, kept = _tiled(self.work[0])
        matrix[: len(whole), : len(whole)] = whole
        self.tiles[:], self.work[2], self.deferred[0], self.growth[0] = tiles[kept].ravel(), 0, 0, 1


def _tiled(line: Array) -> tuple[Array, Array, tuple[Array, ...]]:
    """A matrix of zeros with rows like this one, a view of it as a grid of tiles, and which of them are kept."""
    side = lane_count(numba.from_dtype(line.dtype))
    matrix, count = np.zeros((line.size, line.size), line.dtype), line.size // side
    return matrix, matrix.reshape(count, side, count, side).swapaxes(1, 2), np.tril_indices(count)


def tiled_covariance(order: int, dtype: DTypeLike) -> Covariance:
    side = lane_count(numba.from_dtype(np.dtype(dtype)))
    size, (tile, within) = order + -order % side, np.divmod(np.arange(order), side)
    diagonal = tile * (tile + 3) // 2 * side**2 + within * (side + 1)
    tiles = aligned_zeros(size * (size + side) // 2, dtype)
    return Covariance(tiles, diagonal, aligned_rows(3, size, dtype), np.ones(1), np.zeros(1), np.zeros(1, int))
