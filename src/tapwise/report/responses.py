"""What the figure shows of a model with poles, with the half-width of a 90% band beside each response."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.model.playback import response
from tapwise.model.responses import frequency_responses, half_widths, main_poles, settling, step_responses
from tapwise.model.stages import Chain

MOST_CHANNELS, POINTS, LEVELS, LONGEST_HOLD = 4, 250, 21, 2000


class Responses(NamedTuple):
    """Each response is (2, points, outputs, inputs): its values, and then their half-widths."""

    poles: Array
    lags: Array
    steps: Array
    frequencies: Array  # in cycles a sample
    gains: Array
    levels: Array  # (points, inputs). There are none if the input's range is unknown, or nothing settles.
    steady: Array  # at each level of one input, while the others have their means

    @classmethod
    def of(
        cls,
        model: Chain,
        linear: Chain,
        samples: int,
        x: Array | None = None,
        rivals: Sequence[Sequence[Chain]] = ((), ()),
        shares: Array | Sequence[float] = (),
    ) -> Self:
        """`rivals` are those of the model and those of its linear form."""

        def with_band(chain: Chain, others: Sequence[Chain], measure: Callable[[Chain], Array]) -> Array:
            own = measure(chain)
            half = half_widths(own, np.array(list(map(measure, others))), np.array(shares)) if others else 0 * own
            return np.array([own, half])[..., :MOST_CHANNELS, :MOST_CHANNELS]

        poles, settled = main_poles(linear, samples), settling(linear, samples)
        lags = range(min(settled.start, 0) - 1, settled.stop)
        shown = slice(None, None, len(lags) // (4 * POINTS) + 1)
        steps = with_band(linear, rivals[1], lambda chain: step_responses(chain, lags)[shown])
        slowest = np.clip(abs(np.log(poles + 1e-9 + 0j)).min() / (2 * np.pi), 1e-4, 0.05)
        resonances = np.angle(poles[poles.imag > 0]) / (2 * np.pi)  # so that no sharp peak falls between points
        frequencies = np.unique(np.r_[np.geomspace(slowest / 10, 0.5, POINTS), resonances])
        gains = with_band(linear, rivals[1], lambda chain: frequency_responses(chain, frequencies))
        levels = steady = np.zeros(0)
        if x is not None and len(settled) <= min(samples, LONGEST_HOLD):
            levels, means = np.linspace(x.min(0), x.max(0), LEVELS)[:, :MOST_CHANNELS], x.mean(0)
            steady = with_band(model, rivals[0], lambda chain: _steady(chain, levels, means, lags.stop))
        return cls(poles, np.array(lags)[shown], steps, frequencies, gains, levels, steady)


def _steady(chain: Chain, levels: Array, means: Array, hold: int) -> Array:
    """The end of each tread of a rising staircase, whose first is held twice."""
    outputs = []
    for channel, own in enumerate(levels.T):
        x = np.tile(means, ((len(own) + 1) * hold, 1))
        x[:, channel] = np.r_[own[0], own].repeat(hold)
        outputs.append(response(chain, x)[2 * hold - 1 - chain.lookahead :: hold][: len(own)])
    return np.stack(outputs, axis=2)
