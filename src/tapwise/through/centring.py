"""Learning that is blind to offsets.

A converter's offset in the error looks like a constant disturbance. A filter that tries to cancel it bends its response
near zero frequency, or winds up if the plant passes no constant. So the same running mean is taken from the target and
from what is fitted to it, which leaves the best weights as they would be without the offset.
"""

from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, State, fields_of, record
from tapwise.engine.compiler import part
from tapwise.engine.kernel import Kernel
from tapwise.engine.masks import learns
from tapwise.engine.vectors import row

HORIZON = 8192  # samples


@part
class RunningMean(NamedTuple):
    means: Array  # of the departures from `rest`
    rest: Array
    status: Array  # how many samples the means are of, and at most how many. With a horizon of zero it does nothing.

    def remove(self, values: Array, learning: bool) -> None:
        """From one sample, in place. Only those that are learned from count towards the means."""
        now = self.status[0]
        if not now.horizon:
            return
        if learning:
            now.count = min(now.count + 1, now.horizon)
            share = 1 / now.count
            for k in range(values.size):
                self.means[k] += share * (values[k] - self.rest[k] - self.means[k])
        for k in range(values.size):
            values[k] -= self.means[k]

    def _switch_on(self) -> None:
        self.status["horizon"] = HORIZON

    def _is_on(self) -> bool:
        return bool(self.status["horizon"][0])

    def _centred(self, signal: Array, learn: Array) -> Array:
        if self._is_on():
            _remove_from_all(self, signal := signal.copy(), learn)
        return signal

    def _state(self) -> State:
        return {"means": self.means, **fields_of(self.status)}


@Kernel
def _remove_from_all(mean: RunningMean, signal: Array, learn: Array) -> None:
    for n in range(len(signal)):
        mean.remove(row(signal, n), learns(learn, n))


def running_mean(size: int, dtype: np.dtype, rest: Array | float = 0.0) -> RunningMean:
    """Switched off."""
    return RunningMean(np.zeros(size, dtype), np.full(size, rest, dtype), record(count=int, horizon=int))
