"""A smooth unit: the few parameters of a neuron, where a spline has many."""

import math
from dataclasses import dataclass

from tapwise.activations.base import Curve


@dataclass(frozen=True)
class Bend(Curve):
    """A mix of a sigmoid and a rounded |s|. With r = sqrt(1 + s^2) it is (1 - a) s / r + a (r - 1).

    A few of them add up to products, dead zones and limits, and they vary less from fit to fit than splines do.

    Args:
        a: The first share of the rounded |s|, from 0 to 1.
        adaptive: Whether `a` is learned.
    """

    a: float = 0.5
    limits = (0.0, 1.0)

    @staticmethod
    def curve(s: float, a: float) -> tuple[float, float, float]:
        root = math.sqrt(1 + s * s)
        inverse = 1 / root
        sigmoid, corner = s * inverse, root - 1
        return sigmoid + a * (corner - sigmoid), (1 - a) * inverse * inverse * inverse + a * sigmoid, corner - sigmoid
