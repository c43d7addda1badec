"""A spline as the polynomials that it is made of."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tapwise.activations import Spline
from tapwise.engine.arrays import Array, double

# From four neighbouring coefficients of a uniform cubic B-spline to those of 1, t, t^2 and t^3.
B_SPLINE = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6


class Pieces(NamedTuple):
    """Piece k is the sum over p of coefficients[k, p] t^p, where t = (s - knots[k]) / width.

    The first and last go on for ever. For complex signals, s is the amplitude and the pieces give the gain.
    """

    knots: Array  # (pieces + 1,)
    coefficients: Array  # (pieces, 4)

    @property
    def width(self) -> float:
        return float(self.knots[-1] - self.knots[0]) / len(self.coefficients)


def pieces(spline: Spline, parameters: Array) -> Pieces:
    is_complex = np.iscomplexobj(parameters)
    inner = sliding_window_view(parameters.astype(double(parameters.dtype)), 4) @ B_SPLINE
    # A real curve goes on straight, and a gain stays as it is.
    below, above = (0, 0) if is_complex else (inner[0, 1], inner[-1] @ np.arange(4))
    ends = [inner[0, 0] - below, below, 0, 0], [inner[-1].sum(), above, 0, 0]
    return Pieces(spline.centres(is_complex), np.vstack([ends[0], inner, ends[1]]))
