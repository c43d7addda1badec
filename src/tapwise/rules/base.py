"""What every rule offers, and what it is told about the structure that it will train."""

from dataclasses import dataclass, field

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_number
from tapwise.engine.protocols import Structure, Update
from tapwise.engine.settings import Settings

LARGEST_STEP = 1e60  # of an update's energy: beyond it single-precision weights could overflow


class Usual(float):
    """A step that the user left at its default, which a filter lowers if a plant delays its error."""


USUAL_STEP = Usual(0.5)


@dataclass(frozen=True)
class Problem:
    structure: Structure
    outputs: int = 1
    scale_free: bool = False  # the meter supplies a regulariser in the signals' own units
    curves: Array = field(default_factory=lambda: np.zeros(0, int))  # which weights shape activations
    copies: int = 1  # outputs that each have weights of their own, and all the same Jacobian

    @property
    def size(self) -> int:
        return self.structure.weights.size // self.copies

    @property
    def linear(self) -> bool:
        return self.structure._linear()

    @property
    def dtype(self) -> np.dtype:
        return self.structure.weights.dtype


class Rule(Settings):
    """Settings that compile to an `Update`."""

    advice = "lower step"  # for the message on divergence
    exact = False  # it solves least squares, and so leaves wrong weights as fast as it would leave zero

    def compiled(self, problem: Problem) -> Update:
        raise NotImplementedError

    def check(self, linear: bool, bias: bool, size: int, copies: int = 1) -> None:
        """Refuse a structure that this rule cannot train. It has `size` unknowns, in each of so many copies."""

    def cost(self, size: int) -> int:
        """Roughly the multiplications in one update."""
        return 2 * size

    @property
    def absolute(self) -> bool:
        """Whether a setting is in the signals' units, so that a linear filter cannot be scale-free."""
        return False


class PlainFIRRule(Rule):
    """A normalised rule for FIR filters without a bias."""

    step: float
    regulariser: float | None

    def __post_init__(self) -> None:
        check_number("step", self.step, 0, 2, "()")
        if self.regulariser is not None:
            check_number("regulariser", self.regulariser, 0)

    @property
    def absolute(self) -> bool:
        return self.regulariser is not None

    def check(self, linear: bool, bias: bool, size: int, copies: int = 1) -> None:
        if bias or not linear:
            raise ValueError(f"rule={type(self).__name__} needs a linear filter without a bias")
