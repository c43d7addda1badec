"""A uniform cubic B-spline, which can learn any smooth curve."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tapwise.activations.base import Activation
from tapwise.engine.arrays import Array, Scalar
from tapwise.engine.checks import check_count, check_flag, check_number
from tapwise.engine.compiler import inline, part_of
from tapwise.engine.protocols import Nonlinearity
from tapwise.engine.scalars import like, square
from tapwise.engine.vectors import span


@inline
def _basis(position: float, intervals: int) -> tuple[int, tuple[float, ...], tuple[float, ...], float]:
    """At a position in knots: the first of four B-splines, their values and slopes, and any overshoot."""
    inside = min(position, float(intervals)) if position > 0 else 0.0  # NaN lands inside too
    knot = min(np.floor(inside), intervals - 1.0)
    first, t = int(knot), inside - knot
    u = 1 - t
    values = (u * u * u * (1 / 6), 2 / 3 + t * t * (t / 2 - 1), 2 / 3 + u * u * (u / 2 - 1), t * t * t * (1 / 6))
    slopes = (-u * u / 2, t * (1.5 * t - 2), u * (2 - 1.5 * u), t * t / 2)
    return first, values, slopes, position - inside


@inline
def _combined(basis: tuple[float, ...], near: Array) -> float:
    """In pairs, since a feedback loop waits for this sum."""
    return (basis[0] * near[0] + basis[1] * near[1]) + (basis[2] * near[2] + basis[3] * near[3])


@part_of(Nonlinearity)
class RealSpline(NamedTuple):
    intervals: int
    density: float  # knots per unit of s

    def width(self) -> int:
        return 4

    def evaluate(self, s: Scalar, parameters: Array, partials: Array) -> tuple[Scalar, Scalar, Scalar, int]:
        first, values, slopes, beyond = _basis(s * self.density + self.intervals / 2, self.intervals)
        near = span(parameters, first, 4)
        value, slope = _combined(values, near), _combined(slopes, near)
        if beyond:  # a straight line outside the knots
            value += beyond * slope
        for k in range(4):
            partials[k] = values[k] + beyond * slopes[k]
        return like(parameters, value), like(parameters, slope * self.density), like(parameters, 0), first

    def clamp(self, parameters: Array) -> None:
        pass


class GainSpline(RealSpline):
    """z = s g(|s|), with the gain held constant beyond the last knot."""

    def evaluate(self, s: Scalar, parameters: Array, partials: Array) -> tuple[Scalar, Scalar, Scalar, int]:
        amplitude = square(s) ** 0.5
        first, values, slopes, beyond = _basis(amplitude * self.density, self.intervals)
        gain = bend = 0j
        for k in range(4):
            partials[k] = values[k] * s
            gain += values[k] * parameters[first + k]
            bend += slopes[k] * parameters[first + k]
        bend *= self.density / (2 * amplitude) if amplitude > 0 and beyond == 0 else 0.0
        slope, mirror = gain + bend * square(s), bend * s * s
        return like(parameters, gain * s), like(parameters, slope), like(parameters, mirror), first


@dataclass(frozen=True)
class Spline(Activation):
    """A learned curve of any smooth shape, which starts as tanh and goes on straight beyond its span.

    For complex signals it is a complex gain against amplitude, z = s g(|s|): AM/AM and AM/PM.
    Its parameters are the coefficients of a uniform cubic B-spline.

    Args:
        intervals: The number of cubic pieces; there are three more parameters than that.
        span: The pieces cover -span to span (amplitudes up to span). Networks keep s near unit rms.
        adaptive: Whether the curve is learned.
    """

    intervals: int = 24
    span: float = 4.0
    adaptive: bool = True

    def __post_init__(self) -> None:
        check_count("intervals", self.intervals, 1, 1000)
        check_number("span", self.span, 0, ends="()")
        check_flag("adaptive", self.adaptive)

    def centres(self, complex_signals: bool) -> Array:
        """Where each coefficient has its greatest effect."""
        low = 0.0 if complex_signals else -self.span
        return low + (self.span - low) / self.intervals * np.arange(-1, self.intervals + 2)

    def compiled(self, complex_signals: bool) -> Nonlinearity:
        if complex_signals:
            return GainSpline(int(self.intervals), self.intervals / self.span)
        return RealSpline(int(self.intervals), self.intervals / (2 * self.span))

    def initial(self, complex_signals: bool) -> Array:
        centres = self.centres(complex_signals)
        return 1 / np.sqrt(1 + centres**2 / 2) if complex_signals else np.tanh(centres)

    def prior(self, complex_signals: bool) -> Array:
        """Any line, more or less of the first curve's bend, and a second derivative that is smooth noise.

        That noise fades towards the ends. Few samples reach them, so they go on as the last visited piece does.
        """
        centres = self.centres(complex_signals)
        spacing, distances = centres[1] - centres[0], np.subtract.outer(centres, centres)
        bend = (1.0 if complex_signals else centres) - self.initial(complex_signals)
        hinges = np.maximum(distances * np.where(centres < 0, -1, 1), 0)  # a column for each centre, opening outwards
        hinges *= np.sqrt(0.3 * spacing * (np.exp(-(centres**2) / 2) + 0.07))
        correlation = 0.57 * spacing * np.exp(-(distances**2)) + 0.05 * np.eye(len(centres))
        return 0.1 + 0.03 * np.outer(centres, centres) + 0.1 * np.outer(bend, bend) + hinges @ correlation @ hinges.T

    def roughness(self, complex_signals: bool) -> Array:
        """The integral of the squared second derivative."""
        centres = self.centres(complex_signals)
        bends = np.diff(np.eye(len(centres)), 2, axis=0)
        return bends.T @ bends / (centres[1] - centres[0]) ** 3
