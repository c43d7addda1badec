"""Stochastic gradient descent: the LMS family, and temporal backpropagation in networks."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, Scalar, State, record
from tapwise.engine.checks import check_choice, check_count, check_flag, check_number
from tapwise.engine.compiler import part_of
from tapwise.engine.meter import Meter
from tapwise.engine.protocols import Structure, Update
from tapwise.engine.scalars import square, times, widened
from tapwise.engine.vectors import set_scaled, span
from tapwise.rules.base import LARGEST_STEP, USUAL_STEP, Problem, Rule
from tapwise.rules.directions import AlongGradient, AlongSigns
from tapwise.rules.losses import LOSSES, Loss, Shaped, Square, loss_part
from tapwise.rules.step_sizes import FixedStep, VariableStep

# A move along the signs is oblique to the gradient. On speech the weights run away at steps from about 0.14.
LARGEST_SIGN_STEP = 0.1


@part_of(Update)
class GradientUpdate(NamedTuple):
    loss: Square | Shaped
    step_size: FixedStep | VariableStep
    direction: AlongGradient
    influences: Array
    boosted: Array  # the weights whose step is 1 + boost times the others'
    boost: float
    regulariser: float
    weight_count: float  # how many times the meter's floor is added to the regulariser
    leakage: float

    def update(self, structure: Structure, errors: Array, meter: Meter) -> bool:
        influences = span(self.influences, 0, errors.size)
        for channel in range(errors.size):
            influences[channel] = self.loss.influence(errors[channel], meter)
        amount, row, power = structure.backward(influences)
        rate, sound = self.rate_for(amount, power, self.step_size.last_overlap(structure), meter)
        if not sound:
            return False
        weights, gain = structure.weights, times(amount, rate)
        if self.leaks():
            set_scaled(weights, self.retention(power, meter), weights)
        self.direction.move(weights, gain, row)
        for k in range(self.boosted.size):
            weights[self.boosted[k]] += self.boost * gain * row[self.boosted[k]].conjugate()
        structure.constrain()
        return True

    def rate_for(self, amount: Scalar, power: float, overlap: Scalar, meter: Meter) -> tuple[float, bool]:
        """What multiplies `amount` and the conjugate row, and whether that is safe to apply."""
        regulariser = self.regulariser + self.weight_count * meter.levels[0].floor
        rate = self.step_size.rate(amount, power, overlap, regulariser, meter)
        rate *= self.direction.size_factor(power, meter.relative)
        return rate, square(widened(times(amount, rate))) * power < LARGEST_STEP

    def leaks(self) -> bool:
        return False

    def retention(self, power: float, meter: Meter) -> float:
        """The share of the weights that leakage leaves. With a floor, silence leaks nothing."""
        floor = self.weight_count * meter.levels[0].floor
        return 1 - self.leakage * (power / (power + floor) if floor > 0 else 1.0)

    def _with_step(self, step: float) -> "GradientUpdate":
        """For LMS and NLMS, in which nothing else depends on the step."""
        return self._replace(step_size=FixedStep(step, self.step_size.normalised))

    def _begin(self, meter: Meter) -> None:
        self.step_size._begin(meter)

    def _fitted(self, information: Callable[[], Array], noise: float, samples: int) -> None:
        pass

    def _state(self) -> State:
        return self.step_size._state()


class LeakyUpdate(GradientUpdate):
    def leaks(self) -> bool:
        return True


@dataclass(frozen=True)
class Gradient(Rule):
    """w += step * error * conj(gradient), divided by the gradient's power unless `normalised=False`.

    Args:
        step: In (0, 2) when normalised. Otherwise any positive number, in the signals' own units.
            With `through`, the default is at most 0.1.
        normalised: Divide by the power, as NLMS does.
        window: In a network, how many taps of each filter carry the error back (the paper's n_w).
            None is all of them.
        reading: How the error is carried back: "exact", "wan" (delayed, and cheaper) or "literal" (as
            the paper prints it).
        activation_step: The step for curve parameters, if not `step`.
        loss: What stands for the error e, with u = |e| / width: "square" e; "sign" e / u; "fourth"
            e u^2; "log-cosh" e tanh(u) / u; "correntropy" e u^(exponent - 2) exp(-u^exponent / exponent).
        width: In units of the recent rms error; with `scale=None`, in the target's units.
        exponent: The shape of the correntropy kernel; 2 is Gaussian.
        sign_data: Use the gradient's signs in place of the gradient. Unless `scale=None`, a normalised step then
            counts as at most 0.1, since larger ones are unstable on speech.
        leakage: The share of the weights lost at each sample, in [0, 1]. Linear filters only.
        vary: Let the step tune itself: "gngd" or "mathews". Linear filters only.
        vary_rate: How fast it does so.
        regulariser: Added to the power. None follows the signals; with `scale=None` it is 0.001 for a
            linear filter and 0 for a network, whose bias already adds 1.
    """

    step: float = USUAL_STEP
    _: KW_ONLY
    normalised: bool = True
    window: int | None = None
    reading: Literal["exact", "wan", "literal"] = "exact"
    activation_step: float | None = None
    loss: Loss = "square"
    width: float = 1.0
    exponent: float = 2.0
    sign_data: bool = False
    leakage: float = 0.0
    vary: Literal["gngd", "mathews"] | None = None
    vary_rate: float = 0.1
    regulariser: float | None = None

    def __post_init__(self) -> None:
        check_flag("normalised", self.normalised)
        check_number("step", self.step, 0, 2 if self.normalised else np.inf, "()")
        if self.window is not None:
            check_count("window", self.window, 1, 1 << 20)
        check_choice("reading", self.reading, ("exact", "wan", "literal"))
        check_choice("loss", self.loss, LOSSES)
        check_number("width", self.width, 0, ends="()")
        check_number("exponent", self.exponent, 1, 8, "[]")
        check_flag("sign_data", self.sign_data)
        check_number("leakage", self.leakage, 0, 1, "[]")
        check_choice("vary", self.vary, (None, "gngd", "mathews"))
        check_number("vary_rate", self.vary_rate, 0)
        for name in ("activation_step", "regulariser"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0)
        if self.vary == "gngd" and not self.normalised:
            raise ValueError('vary="gngd" tunes the regulariser, so it needs normalised=True')
        if self.sign_data and (self.reading != "exact" or self.activation_step is not None or self.vary):
            raise ValueError('sign_data needs reading="exact", and neither activation_step nor vary')

    @property
    def advice(self) -> str:  # type: ignore[override]
        return f"lower step (now {self.step:g})" + ("" if self.normalised else ", or normalise it as NLMS does")

    @property
    def absolute(self) -> bool:
        return not self.normalised or self.regulariser is not None

    def check(self, linear: bool, bias: bool, size: int, copies: int = 1) -> None:
        others = ("window", "reading", "activation_step") if linear else ("leakage", "vary")
        for name in others:
            if getattr(self, name) != getattr(Gradient, name):
                raise ValueError(f"{name} applies only to {'networks' if linear else 'linear filters'}")

    def compiled(self, problem: Problem) -> GradientUpdate:
        step_size: FixedStep | VariableStep = FixedStep(float(self.step), self.normalised)
        if self.vary:
            last = record(error=complex if problem.dtype.kind == "c" else float, power=float, change=float)
            step_size = VariableStep(
                float(self.step), self.normalised, self.vary == "gngd", float(self.vary_rate), last
            )
        regulariser = self.regulariser
        if regulariser is None:
            regulariser = 0.0 if problem.scale_free or not problem.linear else 1e-3
        share = min(LARGEST_SIGN_STEP / self.step, 1.0) if self.normalised else 1.0
        apart = self.activation_step is not None
        return (LeakyUpdate if self.leakage else GradientUpdate)(
            loss=loss_part(self.loss, self.width, self.exponent),
            step_size=step_size,
            direction=(AlongSigns if self.sign_data else AlongGradient)(problem.size, share),
            influences=np.zeros(problem.outputs, problem.dtype),
            boosted=problem.curves if apart else problem.curves[:0],
            boost=(self.activation_step or 0.0) / self.step - 1,
            regulariser=float(regulariser),
            weight_count=float(problem.size),
            leakage=float(self.leakage),
        )
