"""The distortion of each loudspeaker: an odd, piecewise linear curve, learned by a small Kalman filter.

The curve is a sum of hinges, `x - clip(x, -knot, knot)`. The first knot is 0, which gives x itself, and
the others lie in geometric steps below the signal's peak.
"""

from typing import NamedTuple

import numpy as np

from tapwise.echo import TINY
from tapwise.engine.arrays import Array, State, aligned_rows
from tapwise.engine.compiler import inline, part
from tapwise.engine.fourier import Fourier, multiply
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import add_scaled, dot, fill, row, rows, set_scaled, span

KNOTS, KNOT_RATIO = 8, 1.3
SLOPE_PRIOR = 3e-3  # variances of a slope
SLOPE_NOISE = 2e-6
INDEPENDENT_SHARE = 0.25  # of the bins, since neighbours are correlated
RELEASE = 0.996  # of the peak at each update, so that one click does not leave the knots too high


@lanewise()
def _add_hinge(target: Stretch, slope: Vector, low: Vector, high: Vector, x: Stretch) -> None:
    target.store(target + slope * (x - x.at_least(low).at_most(high)))


@lanewise(sums=1)
def _beyond(x: Stretch, low: Vector, high: Vector) -> Vector:
    """The energy of a hinge, which is zero if no sample passes its knot."""
    hinge = x - x.at_least(low).at_most(high)
    return hinge * hinge


@inline
def _invert(matrix: Array) -> None:
    """Gauss-Jordan in place. A positive definite matrix needs no pivoting."""
    for k in range(KNOTS):
        pivot, scale = span(matrix, k * KNOTS, KNOTS), 1 / matrix[k, k]
        matrix[k, k] = 1
        set_scaled(pivot, scale, pivot)
        for i in range(KNOTS):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0
                add_scaled(span(matrix, i * KNOTS, KNOTS), -factor, pivot)


@part
class Loudspeakers(NamedTuple):
    peaks: Array
    knots: Array  # (channels, KNOTS)
    slopes: Array
    covariances: Array  # (channels x KNOTS, KNOTS)
    jacobian: Array  # the echo's derivative by each slope, as a spectrum

    def distort(self, channel: int, target: Array, x: Array) -> None:
        set_scaled(target, self.slopes[channel, 0], x)
        for k in range(1, KNOTS):
            slope = self.slopes[channel, k]
            if slope:
                _add_hinge(target, slope, -self.knots[channel, k], self.knots[channel, k], x)

    def place_knots(self, channel: int, x: Array) -> None:
        """As the peak grows, the lowest hinge joins the straight part and a new one opens on top."""
        knots, slopes = row(self.knots, channel), row(self.slopes, channel)
        covariance, peak = rows(self.covariances, channel * KNOTS, KNOTS), self.peaks[channel]
        if _beyond(x, -peak, peak):
            for n in range(x.size):
                peak = max(peak, abs(x[n]))
            self.peaks[channel] = peak
        if not knots[1] <= peak <= knots[KNOTS - 1] * KNOT_RATIO**KNOTS:
            fill(covariance, 0)
            for k in range(KNOTS):
                knots[k] = peak * KNOT_RATIO ** (k - KNOTS) if k else 0.0
                slopes[k], covariance[k, k] = k == 0, SLOPE_PRIOR
        while peak > knots[KNOTS - 1] * KNOT_RATIO**1.5 + TINY:
            set_scaled(knots, KNOT_RATIO, knots)
            _shift(slopes, 0, 1)
            for k in range(KNOTS):
                _shift(span(covariance, 0, KNOTS**2), k * KNOTS, 1)
            for k in range(KNOTS):
                _shift(span(covariance, 0, KNOTS**2), k, KNOTS)
            covariance[KNOTS - 1, KNOTS - 1] = SLOPE_PRIOR

    def learn_curve(self, channel: int, x: Array, path: Array, error: Array, transform: Fourier) -> None:
        """`x` is a frame, and `path` the spectrum from it to the error. Path and error are whitened."""
        active = 0
        while active < KNOTS:
            knot, hinge = self.knots[channel, active], row(self.jacobian, active)
            if not _beyond(x, -knot, knot):  # most frames stay below the upper knots
                break
            fill(hinge, 0)
            _add_hinge(hinge, 1, -knot, knot, x)
            transform.analyse(hinge, hinge)
            multiply(hinge, hinge, path)
            active += 1

        # The update in information form. The error fills half of the frame.
        covariance, slopes = rows(self.covariances, channel * KNOTS, KNOTS), row(self.slopes, channel)
        for k in range(KNOTS):
            covariance[k, k] += SLOPE_NOISE
        _invert(covariance)
        for i in range(active):
            for j in range(i + 1):
                covariance[i, j] += 0.5 * INDEPENDENT_SHARE * dot(row(self.jacobian, i), row(self.jacobian, j))
        for i in range(KNOTS):
            for j in range(i):
                covariance[j, i] = covariance[i, j]
        _invert(covariance)
        for k in range(active):
            add_scaled(slopes, INDEPENDENT_SHARE * dot(row(self.jacobian, k), error), row(covariance, k))
        self.peaks[channel] *= RELEASE

    def _state(self) -> State:
        return {name: getattr(self, name) for name in ("peaks", "knots", "slopes", "covariances")}


@inline
def _shift(values: Array, first: int, stride: int) -> None:
    """Add the second of KNOTS numbers to the first, and close the gap."""
    values[first] += values[first + stride]
    for k in range(1, KNOTS - 1):
        values[first + k * stride] = values[first + (k + 1) * stride]
    values[first + (KNOTS - 1) * stride] = 0


def loudspeakers(channels: int, frame: int) -> Loudspeakers:
    """Straight ones."""
    return Loudspeakers(
        peaks=np.zeros(channels),
        knots=np.zeros((channels, KNOTS)),
        slopes=np.tile(np.eye(KNOTS)[0], (channels, 1)),
        covariances=np.tile(SLOPE_PRIOR * np.eye(KNOTS), (channels, 1)),
        jacobian=aligned_rows(KNOTS, frame),
    )
