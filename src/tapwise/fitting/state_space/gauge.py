"""Choosing, among the many systems with one response, the one in which a fit is well conditioned."""

from dataclasses import replace

import numpy as np

from tapwise.activations import Spline
from tapwise.activations.warping import FILL, unwarped, warped
from tapwise.engine.arrays import Array
from tapwise.fitting.network.curves import extent, grid, through
from tapwise.fitting.state_space.data import Data
from tapwise.fitting.state_space.runs import signals
from tapwise.structures.state_space.system import System, block_size


def regauged(system: System, data: Data) -> System:
    """With white states, and knots where the data is."""
    v = signals(system, data)
    if not np.isfinite(np.vdot(v, v)):
        return system
    if system.has_splines:
        for curve, z in enumerate(system.matrix[: system.curves] @ v.T):
            system = _with_knots_placed(system, curve, z)
    states, basis = v[:, system.state_columns], np.zeros((system.order, system.order))
    mean = v[:, 0] @ states / len(v)
    swings = states - mean
    covariance = swings.T @ swings / len(v)
    for first in range(0, system.order, size := block_size(system.order)):
        block = slice(first, first + size)
        variances, axes = np.linalg.eigh(covariance[block, block])
        basis[block, block] = axes * np.sqrt(np.maximum(variances, 1e-10 * variances[-1] + 1e-20))
    return system.transformed(basis, mean)


def spanning(z: Array, steepness: float, span: float, centre: float = 0.0) -> tuple[float, float]:
    """The centre and the size that bring z to fill a spline. A steep one keeps its centre, where its knots crowd."""
    low, high = extent(z[:, None])[0]
    centre = centre if steepness else (low + high) / 2
    return centre, max(high - centre, centre - low) / float(unwarped(np.array(FILL * span), steepness, span))


def _with_knots_placed(system: System, curve: int, z: Array) -> System:
    spline, steepness, span = system.activation, system.steepness[curve], system.span
    assert isinstance(spline, Spline)
    centre, size = spanning(z, steepness, span)
    # New knots cannot follow the old curve exactly, so a fair placing is left alone.
    if size < 1e-9 or (abs(np.log(size)) < (1 if steepness else 0.2) and abs(centre) < 0.15 * span):
        return system
    matrix, shapes, points = system.matrix.copy(), system.shapes.copy(), grid(spline, False)
    before = warped(unwarped(points, steepness, span) * size + centre, steepness, span)
    shapes[curve] = through(spline, points, spline(before, shapes[curve]))
    matrix[curve, 0] -= centre
    matrix[curve] /= size
    return replace(system, matrix=matrix, shapes=shapes)


def with_safe_ends(system: System) -> System:
    """Beyond the data a spline goes on straight. Where that slope would make the loop unstable, it goes flat."""
    if not (isinstance(spline := system.activation, Spline) and system.curves and np.isfinite(system.matrix).all()):
        return system
    shapes, sizes = system.shapes.copy(), system.span * np.array([FILL, 1, 1.01])
    z = np.array([unwarped(sizes, steepness, system.span) for steepness in system.steepness])
    w = np.array([[spline(side * sizes, shape) for side in (-1, 1)] for shape in shapes])
    chords = (w[:, 1, 0] - w[:, 0, 0]) / (2 * z[:, 0])
    for curve, side in np.ndindex(system.curves, 2):
        slopes = chords.copy()
        slopes[curve] = (2 * side - 1) * (w[curve, side, 2] - w[curve, side, 1]) / (z[curve, 2] - z[curve, 1])
        if _radius(system, slopes) > max(_radius(system, chords), 1) + 1e-4:
            end = shapes[curve, :: 1 - 2 * side]
            end[:2] = end[2]
    return replace(system, shapes=shapes)


def _radius(system: System, slopes: Array) -> float:
    """The largest pole, with each curve replaced by a line."""
    heard = slopes[:, None] * system.matrix[: system.curves]
    w = np.linalg.solve(np.eye(system.curves) - heard[:, system.curve_columns], heard[:, system.state_columns])
    loop = system.transition + system.matrix[system.state_rows, system.curve_columns] @ w
    return max(abs(np.linalg.eigvals(loop)), default=0.0)
