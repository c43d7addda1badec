"""The filter with poles and feedback."""

import copy
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np

from tapwise.activations import Activation, Spline
from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_choice, check_count
from tapwise.engine.meter import meter
from tapwise.filters.results import Traits
from tapwise.filters.structured import StructuredFilter
from tapwise.fitting.records import Record, require_samples
from tapwise.fitting.simulation import Estimate
from tapwise.fitting.threads import one_blas_thread
from tapwise.model.findings import Findings
from tapwise.model.first_state import state_covariance
from tapwise.model.stages import Curves, Stage, StateEquations
from tapwise.rules import Gradient
from tapwise.rules.base import Problem
from tapwise.runtime import model_file
from tapwise.runtime.runner import Learner
from tapwise.signals.checks import Layout
from tapwise.structures.levels import Level
from tapwise.structures.state_space.starts import live_start
from tapwise.structures.state_space.structure import Recursion, recursion
from tapwise.structures.state_space.system import System

MOST_STATES, MOST_CURVES, MOST_UNKNOWNS = 64, 16, 4096


@dataclass(eq=False)
class StateSpace(StructuredFilter):
    """Linear dynamics with learned curves in the loop, for systems that ring, integrate or feed back.

    With state s, input u and the curves' outputs w, one matrix maps (1, u, s, w) to the curves' inputs, the next
    state and the output. Signals are real, with any number of channels. `fit` needs no first guess.

    Args:
        order: The number of states, from 1 to 64.
        curves: How many, from 0 to 16. With 0 the model is linear.
        activation: The form of each curve.
        closed_loop: Whether the input was made from the target by a controller, so that `fit` needs a noise
            model to find the plant. None tests the data.
        rule: For `adapt`: `Kalman()`, or `Gradient()`, which is cheaper and far slower to converge.
        starts: How many random starts race when `adapt` begins from nothing, or the plant changes.
        delay: The dead time in samples. If negative, the filter looks ahead and its results come that much late.
        through: A plant behind the filter: FIR taps, or a model. The error is then `d` less the plant's response.
        scale: "auto" works in any units. With None, `adapt` takes the signals to be of order one.
        seed: Of the starts that are random.

    >>> import numpy as np, tapwise as tw
    >>> from scipy.signal import lfilter
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> f = tw.StateSpace(order=1, curves=0).fit(x, lfilter([0, 0.1], [1, -0.9], x))
    >>> f.poles.round(3)
    array([0.9])
    """

    order: int
    curves: int = 0
    _: KW_ONLY
    activation: Activation = field(default_factory=lambda: Spline(20))
    closed_loop: bool | None = None
    starts: int = 8
    scale: Literal["auto"] | None = "auto"
    seed: int = 0

    @property
    def traits(self) -> Traits:
        return Traits(complex=False, scale_free=self.scale == "auto")

    @property
    def weights(self) -> Array:
        """The matrix from (1, u, s, w) to (z, the next s, y), in the signals' units. `freeze` gives the rest."""
        return self._equations().matrix

    @property
    def poles(self) -> Array:
        """For small signals about rest."""
        return np.linalg.eigvals(self._equations().linearised()[0])

    @property
    def parameter_count(self) -> int:
        """How many real numbers describe the model."""
        return self._opened().runner.size - self.order

    def _check(self) -> None:
        super()._check()
        check_count("order", self.order, 1, MOST_STATES)
        check_count("curves", self.curves, 0, MOST_CURVES)
        check_choice("closed_loop", self.closed_loop, (None, False, True))
        if not isinstance(self.activation, Activation):
            raise ValueError(f"activation must be one such as Spline(), not {self.activation!r}")
        if isinstance(self.rule, Gradient):
            for name in ("window", "reading", "activation_step"):
                if getattr(self.rule, name) != getattr(Gradient, name):
                    raise ValueError(f"{name} applies only to networks")
        self.rule.check(False, True, self.order)

    def _system(self, layout: Layout, index: int = 0) -> System:
        blank = System.blank(layout.inputs, int(self.order), layout.outputs, self.activation)
        system = live_start(blank, int(self.curves), np.random.default_rng([self.seed, index]))
        check_count("the number of parameters (order, curves and channels)", len(system.vector()), 1, MOST_UNKNOWNS)
        return system

    def _structure(self, layout: Layout) -> Recursion:
        return recursion(self._system(layout))

    def _learner(self, layout: Layout) -> Learner:
        structure = self._structure(layout)
        size = structure.weights.size
        self.rule.check(False, True, size, self.starts + 1)
        rule = self.rule.compiled(Problem(structure, layout.outputs))
        cost = self.rule.cost(size) * layout.outputs + 10 * structure.slopes.size
        return Learner(structure, rule, meter(relative=bool(self.scale), guarding=False), cost)

    def _start(self, layout: Layout, index: int, levels: tuple[Level, Level] | None) -> Learner:
        learner = self._learner(layout)
        learner.structure.weights[:] = self._system(layout, index).vector()
        if levels:
            learner.structure._set_levels(*levels)
        return learner

    def _memory(self, layout: Layout) -> int:
        return int(self.order)

    def _estimate(self, records: list[Record], layout: Layout) -> Estimate:
        from tapwise.fitting.state_space.estimation import fit_system

        # A change of the state's basis leaves the response alone, so far fewer samples do than there are weights.
        order, inputs, outputs = self.order, layout.inputs, layout.outputs
        needed = (order + 1) * (inputs + outputs) + self.curves * (order + inputs + outputs + 4)
        require_samples(records, 0, 2 * needed // outputs, "this model", "lower order or curves")
        usable = [record for record in records if len(record.x) > 1]
        with one_blas_thread(), np.errstate(all="ignore"):  # a start may overflow, and then loses its race
            return fit_system(usable, order, self.curves, self.activation, self.seed, self.closed_loop)

    def _run_in(self, learner: Learner, estimate: Estimate, x: Array) -> Array:
        fitted: Any = estimate.structure
        learner.structure._start_at(fitted._state_view())
        learner.structure.status["input_power"] = 1
        return x[:0]

    def _found_by_fit(self, records: list[Record]) -> Findings:
        inputs = [x for x, _ in records]
        return {} if self._plant else {"state_covariance": state_covariance(self._equations(), inputs)}

    def _stages(self) -> list[Stage]:
        return [self._equations()]

    def _equations(self) -> StateEquations:
        stream = self._opened()
        structure = self._structure(stream.layout)
        model_file.restore(structure._model(), self._leader().structure._model())
        structure._rest()
        system = self._system(stream.layout).with_vector(structure.weights)
        matrix = system.matrix
        matrix[:, 1 : 1 + system.inputs] *= structure.input_gain
        matrix[system.output_rows] *= structure.scale[:, None]
        matrix[system.output_rows, 0] += structure.offset
        pole = float(structure.status["error_pole"][0])
        noise = np.sqrt(structure.status["noise"][0] * (1 - pole) / (1 + pole))
        return StateEquations(
            matrix=matrix,
            input_offset=structure.input_offset,
            resting_state=structure._state_view(),
            curves=Curves(self.activation, system.shapes),
            steepness=structure.steepness,
            span=system.span,
            first_lag=self.delay,
            state_covariance=copy.copy(self.findings.get("state_covariance")),
            noise=structure.scale * noise,
            noise_pole=pole,
        )
