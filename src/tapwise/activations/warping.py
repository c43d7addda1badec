"""What stands before a curve in a feedback loop: a limit, and knots that crowd round zero."""

import math

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.compiler import inline

# In spans. A curve is flat beyond this, so what it feeds back is bounded and cannot make a stable system run away.
LIMIT = 3.0
FILL = 0.8  # the share of the span that a fit lets its data cover. Beyond the data the prior shapes the curve.


@inline
def warp(z: float, steepness: float, span: float) -> tuple[float, float]:
    """span asinh(steepness z / span) / asinh(steepness) for z within the limit, and its derivative by z."""
    slope = 1.0
    if abs(z) > LIMIT * span:
        z, slope = math.copysign(LIMIT * span, z), 0.0
    if steepness == 0:
        return z, slope
    a, gain = steepness * z / span, 1 / math.log(steepness + math.sqrt(1 + steepness * steepness))
    root = math.sqrt(1 + a * a)
    return math.copysign(span * gain * math.log(abs(a) + root), z), slope * gain * steepness / root


def warped(z: Array, steepness: float, span: float) -> Array:
    """`warp` for arrays."""
    z = np.clip(z, -LIMIT * span, LIMIT * span)
    return span * np.arcsinh(steepness * z / span) / np.arcsinh(steepness) if steepness else z


def unwarped(u: Array, steepness: float, span: float) -> Array:
    return span * np.sinh(u / span * np.arcsinh(steepness)) / steepness if steepness else u
