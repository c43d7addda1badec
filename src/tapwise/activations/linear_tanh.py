"""Birkett and Goubran's activation, their equation (12)."""

import math
from dataclasses import dataclass

from tapwise.activations.base import Curve
from tapwise.engine.scalars import tanh


@dataclass(frozen=True)
class LinearTanh(Curve):
    """Straight for |s| <= a, then bending towards 1 as tanh does. a = 0 is tanh; a = 1 is a hard clip.

    Args:
        a: The first half-width of the straight part, in [0, 1].
        adaptive: Whether `a` is learned. It then stays in [0, 0.95], since it could never leave 1.
    """

    a: float = 0.0

    def _range(self) -> tuple[float, float]:
        return (0.0, 0.95 if self.adaptive else 1.0)

    @staticmethod
    def curve(s: float, a: float) -> tuple[float, float, float]:
        if abs(s) <= a:
            return s, 1.0, 0.0
        sign = math.copysign(1.0, s)
        if a >= 1:
            return sign, 0.0, 0.0
        u = (abs(s) - a) * (1 / (1 - a))
        t = tanh(u)
        slope = 1 - t * t
        return sign * (a + (1 - a) * t), slope, sign * (1 - t + (u - 1) * slope)
