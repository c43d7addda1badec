"""The curves between a network's FIR filters."""

from tapwise.activations.base import Activation, Curve
from tapwise.activations.bend import Bend
from tapwise.activations.linear_tanh import LinearTanh
from tapwise.activations.scaled_tanh import ScaledTanh
from tapwise.activations.spline import Spline

__all__ = ["Activation", "Bend", "Curve", "LinearTanh", "ScaledTanh", "Spline"]
