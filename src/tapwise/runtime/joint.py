"""Several outputs in one learner, which then share RLS's covariance."""

from typing import Any

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.engine.kernel import Kernel
from tapwise.engine.masks import learns
from tapwise.engine.meter import BURST_RATIO, Meter
from tapwise.engine.protocols import Update
from tapwise.engine.scalars import square, widened
from tapwise.runtime.runner import Learner


@Kernel
def _withhold_bursts(d: Array, y: Array, e: Array, learn: Array, peaks: Array) -> None:
    for n in range(len(d)):
        for output in range(peaks.size if learns(learn, n) else 0):
            peaks[output] = max(peaks[output], square(widened(d[n, output])))
            if square(widened(e[n, output])) > BURST_RATIO * peaks[output]:
                y[n, output], e[n, output] = 0, d[n, output]


class JointLearner(Learner):
    """Its meter hears mostly the loudest output, so each output's bursts are also judged by its own target's peak."""

    def __init__(self, structure: Any, rule: Update, meter: Meter, cost: int) -> None:
        super().__init__(structure, rule, meter, cost + 2 * structure.weights.size)
        self.peaks = np.zeros(structure.outputs)  # powers
        self.withhold: Any = None

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        super().adapt(x, d, y, e, learn, history, every)
        if self.meter.relative:
            self.withhold = self.withhold or _withhold_bursts.bind(d, y, e, learn, self.peaks)
            self.withhold(d, y, e, learn, self.peaks)

    def state(self) -> State:
        return {**super().state(), "peaks": self.peaks}
