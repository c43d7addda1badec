"""Whether a one-tap filter can still reach the gain that least squares would give."""

from typing import NamedTuple

from tapwise.engine.arrays import Array, Scalar, State, fields_of, record
from tapwise.engine.compiler import part
from tapwise.engine.meter import Meter
from tapwise.engine.scalars import square, widened

STATUSES = ("learning", "wrong sign", "collapsed")
LEARNING, WRONG_SIGN, COLLAPSED = range(3)

MEMORY = 1000  # samples, roughly, so that a later change of sign is noticed
STANDARD_ERRORS = 5.5  # the evidence needed that there is a gain to reach
ON_AXIS = 1e-4  # radians: a path this near the negative axis runs into zero
STALLED = 1e-6  # of the effective step at the least-squares gain


@part
class Reachability(NamedTuple):
    """Running least squares, and a verdict that changes only at the end of the meter's epochs."""

    evidence: Array

    def observe_sample(self, x: Scalar, d: Scalar) -> None:
        now, term = self.evidence[0], widened(d * x.conjugate())
        now.count += 1
        now.input_energy += square(widened(x))
        now.correlation += term
        now.uncertainty += square(term)

    def best_gain(self) -> Scalar:
        """The least-squares gain, or 0 while chance could explain it. Silence adds no evidence."""
        now = self.evidence[0]
        if square(now.correlation) > STANDARD_ERRORS**2 * now.uncertainty:
            return now.correlation * (1 / now.input_energy)
        return 0j

    def renew_status(self, gain: Scalar, can_cross_zero: bool, relative_step: float, meter: Meter) -> None:
        """`relative_step` is the effective step, as a share of what it would be at the least-squares gain."""
        now, best = self.evidence[0], self.best_gain()
        alignment, status = gain * best.conjugate(), LEARNING
        if not can_cross_zero and abs(alignment.imag) < -ON_AXIS * alignment.real:
            status = WRONG_SIGN
        elif best != 0 and relative_step < STALLED:
            status = COLLAPSED
        if status != LEARNING and not now.first_stuck:
            now.first_stuck, now.first_cause, now.first_best = meter.levels[0].samples, status, best
        now.status = status
        if now.count > MEMORY:
            kept = MEMORY / now.count
            now.count, now.correlation = MEMORY, now.correlation * kept
            now.input_energy, now.uncertainty = now.input_energy * kept, now.uncertainty * kept**2

    def _verify(self) -> None:
        if not all(0 <= self.evidence[name][0] < len(STATUSES) for name in ("status", "first_cause")):
            raise ValueError("its status is unknown")

    def _state(self) -> State:
        return fields_of(self.evidence)


def reachability() -> Reachability:
    return Reachability(
        record(
            count=int,
            input_energy=float,
            correlation=complex,
            uncertainty=float,  # the correlation's variance, if the target had nothing to do with the input
            status=int,
            first_stuck=int,  # after how many samples, or 0; then why, and the least-squares gain there
            first_cause=int,
            first_best=complex,
        )
    )
