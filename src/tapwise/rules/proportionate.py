"""Proportionate updates: IPNLMS (Benesty and Gay, 2002) and the many-tap log filter."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, Part, State
from tapwise.engine.checks import check_count, check_number
from tapwise.engine.compiler import part
from tapwise.engine.meter import Meter
from tapwise.engine.scalars import like, square, times
from tapwise.rules.base import PlainFIRRule, Problem


@part
class Apportioner(NamedTuple):
    sizes: Array  # scratch: |w| to the exponent
    step: float
    share: float
    squared: bool
    regulariser: float

    def update(self, structure: Part, errors: Array, meter: Meter) -> bool:
        weights, x, sizes = structure.weights, structure.jacobian(0), self.sizes
        total = power = weighted = like(sizes, 0)
        for k in range(weights.size):
            size = square(weights[k]) if self.squared else abs(weights[k])
            sizes[k] = size
            total += size
            power += square(x[k])
            weighted += size * square(x[k])
        proportional = self.share / total if total > 1e-30 else 0.0
        even = (1 - proportional * total) / weights.size
        denominator = even * power + proportional * weighted + self.regulariser + meter.levels[0].floor
        if power > 0:
            gain = times(errors[0], self.step / denominator)
            base, slope = like(sizes, even), like(sizes, proportional)
            for k in range(weights.size):
                weights[k] += times(gain * x[k].conjugate(), base + slope * sizes[k])
        return True

    def _begin(self, meter: Meter) -> None:
        pass

    def _fitted(self, information: Callable[[], Array], noise: float, samples: int) -> None:
        pass

    def _state(self) -> State:
        return {}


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

    def compiled(self, problem: Problem) -> Apportioner:
        default = 0.0 if problem.scale_free else 1e-3 / problem.size
        regulariser = float(default if self.regulariser is None else self.regulariser)
        sizes = np.zeros(problem.size, np.finfo(problem.dtype).dtype)
        return Apportioner(sizes, float(self.step), float(self.share), self.exponent == 2, regulariser)
