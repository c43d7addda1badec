"""What a control engineer reads off a model: its gain, time constants and dead time, for small signals about rest."""

from typing import NamedTuple, Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.filters.base import Filter
from tapwise.model.ranges import without_range_warnings
from tapwise.model.stages import StateEquations, Taps

INTEGRATING = 10  # a time constant of so many records is an integrator's


class Dynamics(NamedTuple):
    gain: Array  # (targets, inputs) in the steady state; infinite behind an integrator
    time_constants: Array  # the longest first, and one for each complex pair; none for a model of finite memory
    dead_time: float

    @classmethod
    def of(cls, model: Filter, rate: float | None, steps: Array) -> Self:
        """Times are in seconds, or in samples without a rate. `steps` are small for each input."""
        frozen = model.freeze()
        if isinstance(stage := frozen.stages[0], StateEquations):
            a, b, c, d = stage.linearised()
            poles = np.linalg.eigvals(a)
            gain = d + c @ np.linalg.solve((1 + 1e-13) * np.eye(len(a)) - a, b)
            if abs(1 - poles).min() * INTEGRATING * frozen.samples < 1:
                gain = np.copysign(np.inf, gain)
            with np.errstate(divide="ignore"):
                times = np.sort(abs(1 / np.log(abs(poles[poles.imag >= 0]))))[::-1]
            times[times > INTEGRATING * frozen.samples] = np.inf
            early = np.array([d, c @ b, c @ a @ b])
        else:
            memory = sum(each.taps.shape[2] for each in frozen.stages if isinstance(each, Taps))
            lead, resting = abs(model.delay) + memory, frozen.resting_input
            after = (np.arange(3 * lead) >= lead)[:, None]
            with without_range_warnings():  # rest need not lie among the data
                rest, *moved = (
                    model.predict(resting + after * step).reshape(3 * lead, -1) for step in [0 * steps, *np.diag(steps)]
                )
            responses = np.stack([(y - rest)[lead + model.delay :][: memory + 1] for y in moved], axis=2) / steps
            gain, times, early = responses[-1], np.zeros(0), np.diff(responses, axis=0, prepend=0)
        return cls(gain, times / (rate or 1), max(model.delay + _onset(early), min(model.delay, 0)) / (rate or 1))


def _onset(impulses: Array) -> float:
    """When a held input begins to act. It first shows a sample later, and a fraction of one shows in proportion."""
    sizes = np.r_[abs(impulses).sum((1, 2)), 0]
    first = int((sizes > 0.05 * sizes.max()).argmax())
    return first - 1 if first else -min(sizes[0] / (sizes[1] + 1e-300), 1.0)
