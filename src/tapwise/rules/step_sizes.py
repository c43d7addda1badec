"""How `Gradient` sets its step: fixed, or by descending on the step itself."""

from typing import Any, NamedTuple

from tapwise.engine.arrays import Array, Scalar, State, fields_of
from tapwise.engine.compiler import part
from tapwise.engine.meter import Meter
from tapwise.engine.scalars import times


@part
class FixedStep(NamedTuple):
    step: float
    normalised: bool

    def last_overlap(self, structure: Any) -> Scalar:
        return 0.0

    def rate(self, error: Scalar, power: float, overlap: Scalar, regulariser: float, meter: Meter) -> float:
        if not self.normalised:
            return self.step
        return self.step / (regulariser + power) if power > 0 else 0.0

    def _begin(self, meter: Meter) -> None:
        pass

    def _state(self) -> State:
        return {}


@part
class VariableStep(NamedTuple):
    """When successive updates agree the step was too small, and when they oppose it was too large.

    GNGD (Mandic, 2004) acts on that through the regulariser; Mathews and Xie (1993) through the step.
    """

    step: float
    normalised: bool
    through_regulariser: bool
    speed: float
    last: Array  # the previous error and denominator, and the change to the setting so far

    def last_overlap(self, structure: Any) -> Scalar:
        """x[n]' conj(x[n - 1]), which only the FIR structure offers."""
        return structure.overlap()

    def rate(self, error: Scalar, power: float, overlap: Scalar, regulariser: float, meter: Meter) -> float:
        last, levels = self.last[0], meter.levels[0]
        speed = self.speed
        if meter.guarding:
            speed = speed / levels.target if levels.target > 0 else 0.0
        agreement = (error * times(last.error * overlap, speed).conjugate()).real
        denominator = last.power + regulariser + (last.change if self.through_regulariser else 0.0)
        last.error, last.power = error, power
        if self.through_regulariser:
            if denominator > 0:
                last.change -= agreement * (self.step * (levels.input / denominator) ** 2)
            if meter.guarding:  # never below the regulariser, nor so high that learning stops
                last.change = min(max(last.change, 0.0), 100 * power)
            denominator = power + regulariser + last.change
            return self.step / denominator if denominator > 0 else 0.0
        if power <= 0:
            return 0.0
        if not self.normalised:
            step = min(max(self.step + last.change + agreement, 0.0), max(1 / power, self.step))
            last.change = step - self.step
            return step
        step = self.step + last.change + (agreement / denominator if denominator > 0 else 0.0)
        step = min(max(step, self.step / 100), max(self.step, 1.0))
        last.change = step - self.step
        return step / (regulariser + power)

    def _begin(self, meter: Meter) -> None:
        last = self.last[0]
        last["error"] = last["power"] = last["change"] = 0.0

    def _state(self) -> State:
        return fields_of(self.last)
