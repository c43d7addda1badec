"""What a control engineer reads off a linear model: gain, time constants, dead time and resonances, in samples."""

from typing import NamedTuple, Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.identification.low_order import LowOrder
from tapwise.model.responses import decay_times, frequency_responses, main_poles, settling, step_responses
from tapwise.model.stages import Chain

RAMP = 0.9  # an integrator's step response rises in its second half by this share of what it did in the first
INTEGRATING = 10  # a time constant of so many records is an integrator's
CREEP = 0.03  # a response that moves by less in its second half has settled


class Figures(NamedTuple):
    gain: Array  # (targets, inputs) in the steady state, and infinite behind an integrator
    slope: Array  # of the step response in the end, which is zero but for an integrator
    time_constants: Array  # the longest first, and one for each complex pair; none for a model of finite memory
    dead_time: float
    low_order: LowOrder | None  # of a model with poles, one input and one target
    poles: Array

    @classmethod
    def of(cls, chain: Chain, samples: int, like: Self | None = None) -> Self:
        """As far as a record of so many samples shows them. Those of a rival take the form of the figures `like`."""
        lags, poles = settling(chain, samples), main_poles(chain, samples)
        steps = step_responses(chain, lags)
        if chain.has_poles:  # straight lines in place of its curves may have made it unstable
            steps = np.nan_to_num(steps).clip(-1e100, 1e100)
        gain, slope = _gain_and_slope(chain, steps, samples)
        low_order, times = None, decay_times(poles)
        times[times > INTEGRATING * samples] = np.inf
        if steps[0].size == 1 and (like.low_order if like else chain.has_poles):
            # An integrator's slope is described in its place. Each difference stands between two samples.
            integrates = bool((like.slope if like else slope).any())
            at = np.arange(lags.start - 2, lags.stop) - integrates / 2
            step = np.diff(np.r_[0, 0, 0, steps.ravel()]) if integrates else np.r_[0, 0, steps.ravel()]
            low_order = like.low_order.refitted(at, step) if like and like.low_order else LowOrder.of(at, step)
            if low_order:
                times = np.r_[[np.inf] * integrates, low_order.time_constants]
        if like:  # its nearest to each of those, since it may have more or fewer
            known = np.r_[times, 1e-9].clip(1e-9, 1e300)
            times = known[abs(np.log(like.time_constants.clip(1e-9, 1e300))[:, None] - np.log(known)).argmin(1)]
        dead_time = low_order.dead_time if low_order else lags.start + _onset(np.diff(steps, axis=0, prepend=0))
        dead_time = max(dead_time, min(lags.start, 0))  # what passes at once is not early
        return cls(gain, slope, times, dead_time, low_order and low_order._replace(dead_time=dead_time), poles)

    def resonances(self) -> list[tuple[float, float]]:
        """The natural frequency of each, in cycles a sample, and its damping ratio."""
        poles = np.log(self.poles[self.poles.imag > 0])
        if self.low_order:
            poles = self.low_order.poles[:1] if self.low_order.rings else poles[:0]
        pairs = zip((abs(poles) / (2 * np.pi)).tolist(), (-poles.real / abs(poles)).tolist(), strict=True)
        return sorted(pair for pair in pairs if pair[1] < 0.7)


def _gain_and_slope(chain: Chain, steps: Array, samples: int) -> tuple[Array, Array]:
    if not chain.has_poles:
        return steps[-1], np.zeros(steps[-1].shape)
    middle, end = steps[len(steps) // 2], steps[-1]
    late, quarter = end - middle, end - steps[3 * len(steps) // 4]
    ramps = (late * np.sign(middle) > RAMP * abs(middle)) & (abs(2 * quarter - late) < 0.5 * abs(late))
    # A slow mode that adds next to nothing within the record says nothing of the gain after it.
    every_pole = [member.stages[0].linearised()[0] for member in chain.members if member.has_poles]  # type: ignore[union-attr]
    is_slow = max(decay_times(np.linalg.eigvals(a))[0] for a in every_pole) > samples / 3
    gain = np.where(is_slow & (abs(late) < CREEP * abs(end)), end, frequency_responses(chain, np.zeros(1))[0].real)
    return np.where(ramps, np.copysign(np.inf, late), gain), ramps * late / (len(steps) - 1 - len(steps) // 2)


def _onset(impulses: Array) -> float:
    """When a held input begins to act. It first shows a sample later, and a fraction of one shows in proportion."""
    sizes = np.r_[abs(impulses).sum((1, 2)), 0]
    first = int((sizes > 0.05 * sizes.max()).argmax())
    return first - 1 if first else -min(sizes[0] / (sizes[1] + 1e-300), 1.0)
