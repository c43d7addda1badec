"""Keeping poles inside the unit circle from within a kernel, where there is no eigenvalue solver."""

import math

from tapwise.engine.arrays import Array
from tapwise.engine.compiler import inline
from tapwise.engine.vectors import correlate, energy, row, set_scaled, span

SQUARINGS = 32


@inline
def spectral_radius(work: Array, size: int) -> float:
    """Of the matrix in the first row of `work`, or 1 if it is less. Both rows are overwritten.

    It is the limit of |A^N|^(1/N) (Gelfand), and it is below 1 as soon as any power's norm is.
    """
    power, square = span(row(work, 0), 0, size * size), span(row(work, 1), 0, size * size)
    logarithm, exponent, total = 0.0, 1.0, energy(power)  # A^exponent = exp(logarithm) power
    for _ in range(SQUARINGS):
        if total < 1 and logarithm == 0:
            return 1.0
        if logarithm != 0 or total > 1e50:
            if total == 0:
                return 1.0
            logarithm += math.log(total) / 2
            if logarithm < 0:
                return 1.0
            set_scaled(power, 1 / math.sqrt(total), power)
        total = 0.0
        for i in range(size):
            total += correlate(span(square, i * size, size), span(power, i * size, size), power, size)
        power, square, logarithm, exponent = square, power, 2 * logarithm, 2 * exponent
    return max(math.exp((logarithm + math.log(total) / 2) / exponent), 1.0)
