"""How errors move the weights."""

from tapwise.rules.base import Rule
from tapwise.rules.gradient import Gradient
from tapwise.rules.kalman import Kalman
from tapwise.rules.projection import Projection
from tapwise.rules.proportionate import Proportionate

__all__ = ["Gradient", "Kalman", "Projection", "Proportionate", "Rule"]
