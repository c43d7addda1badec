"""Any curve as polynomial pieces, each halved until it is close enough. So they crowd round corners and jumps."""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1
from numpy.polynomial.polynomial import polyvander

from tapwise.activations import Curve
from tapwise.engine.arrays import Array

DEGREE, MOST_PIECES = 7, 8192
TOLERANCES = {32: 1e-7, 64: 1e-12}  # by the bits of a number
LARGEST = 1e30  # beyond which a curve counts as undefined
NODES, CHECKS = chebpts1(DEGREE + 1), np.linspace(-1, 1, 65)


class Table(NamedTuple):
    edges: Array  # between the pieces. The first and last pieces are straight, and go on for ever.
    pieces: Array  # rows of centre, scale, and the coefficients of 1, t, t^2 ... for t = scale (s - centre)
    tolerance: float  # of the curve's value there, or of its size near zero if that is more


def tabulated(curve: Curve, parameters: Array, reach: float, limits: np.finfo) -> Table:
    """From -reach to reach at least, or from zero for the amplitudes of complex signals."""

    def values(s: Array) -> Array:
        found = curve(s, parameters.real)
        return np.where(abs(found) < LARGEST, found, np.nan)

    tolerance, name = TOLERANCES[limits.bits], type(curve).__name__
    top = math.ceil(math.log2(reach or 1))
    edges = np.r_[0, 2.0 ** np.arange(min(top - 8, -2), top + 1)]  # powers of two, so that halving is exact
    near = min(edges[-1] / 16, 1)
    edges = edges if np.iscomplexobj(parameters) else np.r_[-edges[:0:-1], edges]
    size = np.nan_to_num(abs(values(near * CHECKS))).max()

    centres, radii, kept = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2, np.zeros((0, DEGREE + 3))
    while len(centres):
        if len(kept) + len(centres) > MOST_PIECES:
            raise ValueError(f"the curve {name} is too rough to tabulate to {tolerance:g} in {MOST_PIECES:,} pieces")
        at_nodes, truth = (values(centres[:, None] + radii[:, None] * t) for t in (NODES, CHECKS))
        coefficients = np.linalg.solve(polyvander(NODES, DEGREE), at_nodes.T).T
        error = abs(coefficients @ polyvander(CHECKS, DEGREE).T - truth)
        # The formula itself is only as good as the rounding of s allows.
        coarseness = np.maximum(abs(centres), near) / radii
        noise = 4 * np.finfo(float).eps * coarseness * np.ptp(truth, axis=1)
        close = (error <= tolerance / 2 * np.maximum(abs(truth), size) + noise[:, None]).all(1)
        narrowest = limits.eps * coarseness > 0.5  # a few numbers wide, as at a jump
        good = close | (narrowest & np.isfinite(error).all(1))
        kept = np.vstack([kept, np.c_[centres, 1 / radii, coefficients][good]])
        split = ~good & ~narrowest & np.isfinite(truth).any(1)
        centres, radii = centres[split], radii[split] / 2
        centres, radii = np.r_[centres - radii, centres + radii], np.r_[radii, radii]
    if not len(kept):
        raise ValueError(f"the curve {name} is nowhere finite")

    kept = kept[kept[:, 0].argsort()]
    edges = np.r_[kept[:, 0] - 1 / kept[:, 1], kept[-1, 0] + 1 / kept[-1, 1]]
    ends, tangents = edges[[0, -1]], np.zeros((2, DEGREE + 3))
    slopes = np.nan_to_num(curve.derivatives(ends, parameters.real)[0]).clip(-LARGEST, LARGEST)
    tangents[:, :4] = np.c_[ends, [1, 1], values(ends), slopes]
    return Table(edges, np.vstack([tangents[0], kept, tangents[1]]), tolerance)
