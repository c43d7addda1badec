"""Birkett and Goubran's second activation, their equation (15)."""

from dataclasses import dataclass

from tapwise.activations.base import Curve
from tapwise.engine.scalars import tanh


@dataclass(frozen=True)
class ScaledTanh(Curve):
    """tanh(a s) / a, which is a straight line at a = 0.

    Args:
        a: The first sharpness. Zero is a stationary point, so a learned `a` cannot start there.
        adaptive: Whether `a` is learned.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.adaptive and self.a == 0:
            raise ValueError("a must not start at 0, where its gradient vanishes, unless adaptive=False")

    @staticmethod
    def curve(s: float, a: float) -> tuple[float, float, float]:
        u = a * s
        t = tanh(u)
        slope = 1 - t * t
        if abs(u) < 1e-3:  # the series, where the quotients below would cancel
            return s * (1 - u * u / 3), slope, s * s * u * (8 * u * u / 15 - 2 / 3)
        return t / a, slope, (u * slope - t) / (a * a)
