"""Proportionate updates: IPNLMS (Benesty and Gay, 2002) and the many-tap log filter."""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from tapwise.engine.arrays import Array, aligned_zeros
from tapwise.engine.checks import check_count, check_number
from tapwise.engine.compiler import part_of
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.meter import Meter
from tapwise.engine.protocols import Differentiable, Update
from tapwise.engine.registers import Vector
from tapwise.engine.scalars import times
from tapwise.rules.base import PlainFIRRule, Problem


def _sums(sizes: Stretch, size: Vector, x: Vector) -> list[Vector]:
    """Keep the sizes. Returns the terms of their sum, of the input's power, and of that weighted by them."""
    sizes.store(size)
    return [size, x.squares(), size.scaled(x.squares())]


@lanewise(sums=3)
def _weigh_by_magnitude(sizes: Stretch, weights: Stretch, x: Stretch) -> list[Vector]:
    return _sums(sizes, weights.magnitudes(), x)


@lanewise(sums=3)
def _weigh_by_square(sizes: Stretch, weights: Stretch, x: Stretch) -> list[Vector]:
    return _sums(sizes, weights.squares(), x)


@lanewise()
def _move(weights: Stretch, even: Vector, proportional: Vector, sizes: Stretch, x: Stretch) -> None:
    weights.store(weights + (even + proportional.scaled(sizes)) * x.conjugate())


class _Fields(NamedTuple):
    sizes: Array  # scratch: |w| to the exponent
    step: float
    share: float
    squared: bool
    regulariser: float


@part_of(Update)
class ProportionateUpdate(_Fields, Update):
    def update(self, structure: Differentiable, errors: Array, meter: Meter) -> bool:
        weights, x, sizes = structure.weights, structure.jacobian(0), self.sizes
        sums = _weigh_by_square(sizes, weights, x) if self.squared else _weigh_by_magnitude(sizes, weights, x)
        total, power, weighted = sums[0].real, sums[1].real, sums[2].real
        share = self.share if total > 1e-30 else 0.0
        even, proportional = (1 - share) / weights.size, share / max(total, 1e-30)
        if power > 0:
            rate = self.step / (even * power + proportional * weighted + self.regulariser + meter.levels[0].floor)
            _move(weights, times(errors[0], rate * even), times(errors[0], rate * proportional), sizes, x)
        return True

    def _with_step(self, step: float) -> "ProportionateUpdate":
        return self._replace(step=step)


@dataclass(frozen=True)
class Proportionate(PlainFIRRule):
    """NLMS in which large taps take larger steps, so that sparse paths are found sooner.

    Tap k of N gets the gain (1 - share) / N + share |w_k|^exponent / sum |w|^exponent. The defaults
    are IPNLMS with alpha = 0 (share = (1 + alpha) / 2). `share=0.25, exponent=2` is the many-tap log
    filter, floored so that no tap can freeze.

    Args:
        step: In (0, 2).
        share: The part of the step that is proportionate, in [0, 1).
        exponent: 1 or 2.
        regulariser: Added to the gain-weighted input power. None follows the signals; with
            `scale=None` it is 0.001 / N.
    """

    step: float = 0.5
    _: KW_ONLY
    share: float = 0.5
    exponent: int = 1
    regulariser: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("share", self.share, 0, 1)
        check_count("exponent", self.exponent, 1, 2)

    def compiled(self, problem: Problem) -> Update:
        default = 0.0 if problem.scale_free else 1e-3 / problem.size
        regulariser = float(default if self.regulariser is None else self.regulariser)
        sizes = aligned_zeros(problem.size, problem.dtype)
        return ProportionateUpdate(sizes, float(self.step), float(self.share), self.exponent == 2, regulariser)
