"""A step response in the words of process control: K exp(-L s) / ((T1 s + 1)(T2 s + 1)), or a damped resonance."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from tapwise.engine.arrays import Array

POINTS = 200
# Rms misfits, as shares of the response's peak: at which a form serves, and at which it needs no second pole.
GOOD, EXACT = 0.03, 0.003


class LowOrder(NamedTuple):
    """Times are in samples."""

    gain: float
    dead_time: float
    lag: float  # the one time constant, or the inverse of the natural frequency
    damping: float | None  # of two poles, which are real from 1 up
    misfit: float

    @classmethod
    def of(cls, times: Array, step: Array) -> "LowOrder | None":
        """The simplest form that is near enough, if either is."""
        if not (np.isfinite(step).all() and step.any()):
            return None
        risen = abs(step) / abs(step).max()
        onset, most = (float(times[np.argmax(risen >= share)]) for share in (0.05, 0.6))
        first = cls(1.0, onset - 1, most - onset + 1, None, 0.0).refitted(times, step)
        starts = (cls(1.0, onset - 1, (most - onset + 1) / 1.5, damping, 0.0) for damping in (0.1, 1.1))
        second = min((start.refitted(times, step) for start in starts), key=lambda each: each.misfit)
        needs_two = first.misfit > EXACT and second.misfit < first.misfit / (4 if first.misfit < GOOD else 1)
        best = second if needs_two else first
        return best if best.misfit < GOOD else None

    def refitted(self, times: Array, step: Array) -> "LowOrder":
        """The same form, from here to the nearest fit."""
        chosen = np.unique(np.r_[np.linspace(0, 1, POINTS), np.linspace(0, 1, POINTS) ** 3] * (len(times) - 1) // 1)
        times, step = times[chosen.astype(int)], step[chosen.astype(int)]
        peak = abs(step).max() + 1e-300

        def form(unknowns: Array) -> "LowOrder":
            lag, *damping = np.exp(unknowns[1:].clip(-8, 20)).tolist()
            return self._replace(dead_time=float(unknowns[0]), lag=lag, damping=damping[0] if damping else None)

        def gain_and_errors(unknowns: Array) -> tuple[float, Array]:
            shape = form(unknowns).shape(times)
            gain = shape @ step / (shape @ shape + 1e-300)
            return float(gain), (gain * shape - step) / peak

        start = np.r_[self.dead_time, np.log([self.lag, *filter(None, [self.damping])])]
        found = least_squares(lambda unknowns: gain_and_errors(unknowns)[1], start, method="lm", max_nfev=200).x
        gain, errors = gain_and_errors(found)
        return form(found)._replace(gain=gain, misfit=float(np.sqrt(np.mean(errors**2))))

    @property
    def poles(self) -> Array:
        """In continuous time, the slower first."""
        if self.damping is None:
            return np.array([-1 / self.lag])
        root = self.damping + np.sqrt(self.damping**2 - 1 + 1e-9j)  # never quite a double pole
        return -np.array([1 / root, root]) / self.lag

    @property
    def rings(self) -> bool:
        return self.damping is not None and self.damping < 0.95

    @property
    def time_constants(self) -> Array:
        """One for a pair that rings."""
        return -1 / self.poles.real[: 1 if self.rings else 2]

    def shape(self, times: Array) -> Array:
        """The step response at unit gain."""
        poles, since = self.poles, np.maximum(times - self.dead_time, 0)
        shares = np.ones(1) if len(poles) == 1 else poles[::-1] / (poles[::-1] - poles)
        return 1 - (np.exp(np.outer(since, poles)) @ shares).real

    def formula(self, rate: float, integrates: bool) -> str:
        """With `integrates`, the response that was fitted is the slope of the plant's."""
        times = self.time_constants[self.time_constants > 0.2] / rate  # a shorter one is lost between two samples
        factors = ["s"] * integrates + [f"({time:.3g} s + 1)" for time in times]
        if self.rings and self.damping:
            factors[integrates:] = [
                f"({(self.lag / rate) ** 2:.3g} s^2 + {2 * self.damping * self.lag / rate:.3g} s + 1)"
            ]
        delay = f" exp({-self.dead_time / rate:.3g} s)" * (abs(self.dead_time) > 0.05)
        below = "".join(factors) if len(factors) == 1 else f"({''.join(factors)})"
        return f"{self.gain * rate**integrates:.3g}{delay}" + f" / {below}" * bool(factors)
