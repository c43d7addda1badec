"""One-tap filters in many layers: the log filter, and the linear network that it comes from.

Rakijas and Bershad, "Log adaptive filters - structures and analysis for the scalar case".
"""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array, State
from tapwise.engine.checks import check_count, check_number
from tapwise.engine.meter import meter
from tapwise.filters.base import Filter
from tapwise.filters.results import Traits
from tapwise.model.frozen import FrozenModel
from tapwise.model.stages import Stage, Taps
from tapwise.rules import Gradient
from tapwise.rules.base import Problem
from tapwise.runtime.migration import upgraded_learner
from tapwise.runtime.repetition import Repeater
from tapwise.runtime.runner import Learner, Runner
from tapwise.signals.checks import Layout, fixed_numbers
from tapwise.structures.scalar.log import log
from tapwise.structures.scalar.log_bank import log_bank
from tapwise.structures.scalar.one_tap import OneTap
from tapwise.structures.scalar.product import product
from tapwise.structures.scalar.reachability import STATUSES

MOST_LAYERS = 4096
LARGEST_START = 40.0  # of the gain's logarithm, so that single precision can hold the gain's square


class UnreachableGainWarning(RuntimeWarning):
    """A one-tap filter cannot get to the gain that least squares gives. Its `status` says why."""


@dataclass(eq=False)
class ScalarFilter(Filter):
    """What the one-tap filters share."""

    layers: int = 1
    step: float = 0.003
    _: KW_ONLY
    delay: int = 0
    tunable = ("step",)

    def _start(self) -> Array:
        raise NotImplementedError

    def _structure(self, dtype: np.dtype) -> OneTap:
        raise NotImplementedError

    def _remedy(self, status: str) -> str:
        raise NotImplementedError

    @property
    def weights(self) -> Array:
        """The gain, with shape (1,) like the taps of any other filter."""
        return self._live().weights[-1:].copy()

    @property
    def status(self) -> str:
        """How the filter stands to the least-squares gain of the last thousand samples or so.

        "learning" includes a plateau that will end. "wrong sign" means that zero bars the way, and
        "collapsed" that the updates have all but vanished. It is renewed at least every 256 samples.
        """
        return STATUSES[self._live().reachability.evidence["status"][0]]

    @property
    def traits(self) -> Traits:
        return Traits(channels=False, scale_free=False, batch_fit=False)

    def _adapt(self, x: ArrayLike, d: ArrayLike, *, learn: ArrayLike | None = None, history: int = 0) -> Any:
        """As `Filter.adapt`. Warns, once in the filter's life, when `status` first leaves "learning"."""
        before = self.samples
        result = super().adapt(x, d, learn=learn, history=history)
        evidence = self._live().reachability.evidence[0]
        if evidence["first_stuck"] > before:
            status, best = STATUSES[evidence["first_cause"]], np.real_if_close(evidence["first_best"])
            warnings.warn(
                f"after {evidence['first_stuck']} samples, {type(self).__name__} cannot reach the "
                f"least-squares gain {best:.3g} ({status}): {self._remedy(status)}",
                UnreachableGainWarning,
                stacklevel=2,
            )
        return result

    if not TYPE_CHECKING:  # which keeps the overloads of `Filter.adapt`
        adapt = _adapt

    def freeze(self) -> FrozenModel:
        return replace(super().freeze(), remarks={"gain": f"{self.weights[0]:.6g} ({self.status})"})

    def _stages(self) -> list[Stage]:
        return [Taps(np.array(self.weights, ndmin=3), np.zeros(1), self.delay)]

    def _live(self) -> OneTap:
        runner: Any = self._opened().runner
        return runner.structure

    def _advice(self) -> str:
        return f"lower step (now {self.step:g})"

    def _check(self) -> None:
        check_count("layers", self.layers, 1, MOST_LAYERS)
        check_number("step", self.step, 0, ends="()")

    def _layout(self, x: Array, d: Array | None) -> Layout:
        layout = super()._layout(x, d)
        return layout._replace(dtype=np.result_type(layout.dtype, 1j if np.iscomplexobj(self._start()) else 1))

    def _build(self, layout: Layout) -> Runner:
        return self._learner(self._structure(layout.dtype))

    def _learner(self, structure: Any, outputs: int = 1) -> Learner:
        rule, weights = Gradient(self.step, normalised=False), structure.weights
        return Learner(
            structure,
            rule.compiled(Problem(structure, outputs)),
            meter(False, False),
            8 * weights.size,
        )

    def _upgraded(self, state: State, version: int, layout: Layout) -> State:
        if version > 1:
            return state
        return {**state, "learned": upgraded_learner(state["learned"])}

    def _shape_history(self, history: Array, layout: Layout) -> Array:
        return history[:, -1:]


@dataclass(eq=False, kw_only=True)
class LogFilter(ScalarFilter):
    """The log filter: the gain is h = exp(w_1 + ... + w_L), and each w_l += step * error * conj(x h).

    Near the plant's gain a it is LMS with the step `step * layers * a^2`. `theory.log_safe_step` gives
    the largest step to use.

    Args:
        layers: How many weights make up the gain.
        step: Each layer's step, in the signals' units.
        delay: Samples by which the input is delayed. If negative, the filter looks ahead and its results
            come that much late.
        initial_log: The starting sum of the layers' weights. A complex start gives complex output and,
            off the real axis, reaches gains of either sign. A real one reaches only positive gains.

    >>> import numpy as np, tapwise as tw
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> f = tw.LogFilter(layers=2, step=0.01)
    >>> output, error = f.adapt(x, -0.7 * x)
    >>> f.weights.real.round(2)
    array([-0.7])
    """

    initial_log: complex = 1j

    @property
    def log(self) -> Any:
        """The sum of the layers' weights: the gain's logarithm, with its phase not wrapped."""
        return self._live().weights[0]

    def _check(self) -> None:
        super()._check()
        start = fixed_numbers("initial_log", self.initial_log)
        if start.ndim or start.real > LARGEST_START or abs(start) > 1e30:
            raise ValueError(
                f"initial_log must be one number, a logarithm with a real part of at most {LARGEST_START:g}, "
                f"not {self.initial_log!r}"
            )
        self.initial_log = start.item()

    def _start(self) -> Array:
        return np.array(self.initial_log)

    def _structure(self, dtype: np.dtype) -> OneTap:
        return log(self.initial_log, int(self.layers), dtype)

    def repeater(self, x: ArrayLike, d: ArrayLike) -> Repeater:
        repeater = super().repeater(x, d)
        gain = self.weights.astype(repeater.stream.layout.dtype)
        repeater.bank = lambda count: self._learner(log_bank(gain, count, self.layers, self.step), count)
        return repeater

    def _remedy(self, status: str) -> str:
        if status == "wrong sign":
            return "start again at another phase; initial_log=1j reaches every real gain"
        return "start again with a lower step, or with exp(initial_log) nearer that size"


@dataclass(eq=False)
class ProductFilter(ScalarFilter):
    """The linear multi-layer network: the gain is h = v_1 ... v_L, and all layers descend at once.

    Args:
        layers: How many weights make up the gain.
        step: Each layer's step, in the signals' units.
        delay: Samples by which the input is delayed. If negative, the filter looks ahead and its results
            come that much late.
        initial_factors: One for each layer. By default the first is 0 and the others are 1, which reaches
            gains of either sign. Equal factors cannot cross zero.

    >>> import numpy as np, tapwise as tw
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> f = tw.ProductFilter(layers=2, step=0.01)
    >>> output, error = f.adapt(x, -0.7 * x)
    >>> f.weights.real.round(2)
    array([-0.7])
    """

    layers: int = 2
    _: KW_ONLY
    initial_factors: ArrayLike | None = None

    @property
    def factors(self) -> Array:
        """A copy of the layers' weights, (layers,)."""
        return self._live().weights[:-1].copy()

    def _check(self) -> None:
        super()._check()
        if self.initial_factors is None:
            return
        factors = self.initial_factors = fixed_numbers("initial_factors", self.initial_factors)
        if factors.shape != (self.layers,):
            raise ValueError(f"initial_factors must have shape ({self.layers},), not {factors.shape}")
        if np.log(np.maximum(abs(factors), 1)).sum() > LARGEST_START:
            raise ValueError(f"initial_factors above 1 must multiply to at most exp({LARGEST_START:g})")

    def _start(self) -> Array:
        given = self.initial_factors
        return np.r_[0.0, np.ones(self.layers - 1)] if given is None else np.asarray(given)

    def _structure(self, dtype: np.dtype) -> OneTap:
        return product(self._start(), dtype)

    def _remedy(self, status: str) -> str:
        return "start again with one factor smaller than the rest, and no other near zero"
