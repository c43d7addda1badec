"""Linear filters: the FIR structure under each rule."""

import math
from dataclasses import KW_ONLY, dataclass, field

from tapwise.engine.checks import check_number
from tapwise.filters.base import PlantLike
from tapwise.filters.linear_base import LinearFilter
from tapwise.rules import Gradient, Kalman, Projection, Proportionate, Rule
from tapwise.rules.base import USUAL_STEP


@dataclass(eq=False)
class FIRFilter(LinearFilter):
    """An FIR filter under any rule.

    Args:
        taps: The length of each FIR filter.
        rule: Such as `Gradient`, `Kalman`, `Projection` or `Proportionate`.
        bias: Also learn a constant.
        delay: Samples by which the input is delayed. If negative, the filter looks ahead and its results
            come that much late.
        through: A plant behind the filter: FIR taps, or a model. The error is then `d` less the plant's response.
        initial_weights: In the shape of `weights`. They are zero by default.
        scale: "auto" works in any units. None gives the textbook equations, with a fixed regulariser.

    >>> import numpy as np, tapwise as tw
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> f = tw.FIRFilter(2, rule=tw.Gradient(0.1, loss="log-cosh"))
    >>> output, error = f.adapt(x, np.convolve(x, [1, 0.5])[:-1])
    >>> f.weights.round(2)
    array([1. , 0.5])
    """

    rule: Rule = field(default_factory=Gradient)
    _: KW_ONLY
    bias: bool = False
    through: PlantLike | None = None
    tunable = ("rule",)

    def _rule(self) -> Rule:
        if not isinstance(self.rule, Rule):
            raise ValueError(f"rule must be a rule such as Gradient() or Kalman(), not {self.rule!r}")
        return self.rule


@dataclass(eq=False)
class LMS(LinearFilter):
    """Least mean squares (Widrow and Hoff): w += step * error * conj(x).

    Args:
        taps: The length of each FIR filter.
        step: In the signals' units: it must stay well below 2 / (taps x input power). `NLMS` needs no such care.
        leakage: The share of the weights lost at each sample.
        bias: Also learn a constant.
        delay: Samples by which the input is delayed. If negative, the filter looks ahead and its results
            come that much late.
        through: A plant behind the filter: FIR taps, or a model. The error is then `d` less the plant's response.
        initial_weights: In the shape of `weights`. They are zero by default.
        scale: "auto" works in any units. None gives the textbook equations, with a fixed regulariser.

    >>> import numpy as np, tapwise as tw
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> f = tw.LMS(2, step=0.02)
    >>> output, error = f.adapt(x, np.convolve(x, [1, 0.5])[:-1])
    >>> f.weights.round(2)
    array([1. , 0.5])
    """

    step: float = 0.01
    _: KW_ONLY
    leakage: float = 0.0
    bias: bool = False
    through: PlantLike | None = None
    tunable = ("step", "leakage")
    _largest_step = (math.inf, "()")

    def _rule(self) -> Rule:
        return Gradient(self.step, normalised=False, leakage=self.leakage)


@dataclass(eq=False)
class NLMS(LinearFilter):
    """Normalised LMS: w += step * error * conj(x) / (regulariser + |x|^2).

    Args:
        taps: The length of each FIR filter.
        step: In (0, 2): 1 is fastest, and smaller steps settle lower. With `through`, the default is at most 0.1.
        leakage: The share of the weights lost at each sample.
        regulariser: Added to |x|^2. None follows the signals.
        bias: Also learn a constant.
        delay: Samples by which the input is delayed. If negative, the filter looks ahead and its results
            come that much late.
        through: A plant behind the filter: FIR taps, or a model. The error is then `d` less the plant's response.
        initial_weights: In the shape of `weights`. They are zero by default.
        scale: "auto" works in any units. None gives the textbook equations, with a fixed regulariser.

    >>> import numpy as np, tapwise as tw
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> f = tw.NLMS(2)
    >>> output, error = f.adapt(x, np.convolve(x, [1, 0.5])[:-1])
    >>> f.weights.round(2)
    array([1. , 0.5])
    """

    step: float = USUAL_STEP
    _: KW_ONLY
    leakage: float = 0.0
    regulariser: float | None = None
    bias: bool = False
    through: PlantLike | None = None
    tunable = ("step", "leakage")

    def _rule(self) -> Rule:
        return Gradient(self.step, leakage=self.leakage, regulariser=self.regulariser)


@dataclass(eq=False)
class RLS(LinearFilter):
    """Recursive least squares, with a covariance that stays bounded through silence and tones.

    Args:
        taps: The length of each FIR filter.
        forgetting: In [0.5, 1]. It remembers about 1 / (1 - forgetting) samples, which should be several times `taps`.
        regulariser: The inverse of the initial covariance. None follows the signals.
        bias: Also learn a constant.
        delay: Samples by which the input is delayed. If negative, the filter looks ahead and its results
            come that much late.
        through: A plant behind the filter: FIR taps, or a model. The error is then `d` less the plant's response.
        initial_weights: In the shape of `weights`. They are zero by default.
        scale: "auto" works in any units. None gives the textbook equations, with a fixed regulariser.

    >>> import numpy as np, tapwise as tw
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> f = tw.RLS(2)
    >>> output, error = f.adapt(x, np.convolve(x, [1, 0.5])[:-1])
    >>> f.weights.round(2)
    array([1. , 0.5])
    """

    forgetting: float = 0.999
    _: KW_ONLY
    regulariser: float | None = None
    bias: bool = False
    through: PlantLike | None = None
    tunable = ("forgetting",)
    _joint = True  # the covariance depends on the inputs alone

    def _rule(self) -> Rule:
        if self.regulariser is None:
            return Kalman(forgetting=self.forgetting)
        check_number("regulariser", self.regulariser, 0, ends="()")
        return Kalman(forgetting=self.forgetting, covariance=1 / self.regulariser)


@dataclass(eq=False)
class AffineProjection(LinearFilter):
    """The affine projection filter, which converges faster than `NLMS` on coloured input.

    Args:
        taps: The length of each FIR filter.
        step: In (0, 2): 1 is fastest, and smaller steps settle lower.
        order: How many samples each update satisfies, from 1 to 64. Order 1 is NLMS.
        regulariser: Added to the Gram matrix's diagonal. None follows the signals.
        delay: Samples by which the input is delayed. If negative, the filter looks ahead and its results
            come that much late.
        through: A plant behind the filter: FIR taps, or a model. The error is then `d` less the plant's response.
        initial_weights: In the shape of `weights`. They are zero by default.
        scale: "auto" works in any units. None gives the textbook equations, with a fixed regulariser.

    >>> import numpy as np, tapwise as tw
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> f = tw.AffineProjection(2)
    >>> output, error = f.adapt(x, np.convolve(x, [1, 0.5])[:-1])
    >>> f.weights.round(2)
    array([1. , 0.5])
    """

    step: float = 0.25
    _: KW_ONLY
    order: int = 4
    regulariser: float | None = None
    through: PlantLike | None = None
    tunable = ("step",)

    def _rule(self) -> Rule:
        return Projection(self.step, order=self.order, regulariser=self.regulariser)


@dataclass(eq=False)
class IPNLMS(LinearFilter):
    """Improved proportionate NLMS (Benesty and Gay), for sparse paths.

    Args:
        taps: The length of each FIR filter.
        step: In (0, 2): 1 is fastest, and smaller steps settle lower.
        alpha: How much larger a step the large taps take, in [-1, 1). -1 is NLMS.
        regulariser: Added to the gain-weighted input power. None follows the signals.
        delay: Samples by which the input is delayed. If negative, the filter looks ahead and its results
            come that much late.
        through: A plant behind the filter: FIR taps, or a model. The error is then `d` less the plant's response.
        initial_weights: In the shape of `weights`. They are zero by default.
        scale: "auto" works in any units. None gives the textbook equations, with a fixed regulariser.

    >>> import numpy as np, tapwise as tw
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> f = tw.IPNLMS(2)
    >>> output, error = f.adapt(x, np.convolve(x, [1, 0.5])[:-1])
    >>> f.weights.round(2)
    array([1. , 0.5])
    """

    step: float = 0.5
    _: KW_ONLY
    alpha: float = 0.0
    regulariser: float | None = None
    through: PlantLike | None = None
    tunable = ("step", "alpha")

    def _rule(self) -> Rule:
        check_number("alpha", self.alpha, -1, 1)
        return Proportionate(self.step, share=(1 + self.alpha) / 2, regulariser=self.regulariser)
