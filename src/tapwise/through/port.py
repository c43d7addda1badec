"""How a structure behind a plant meets the stream, beside the sample loop.

The loop deals in the plant's output. The drives leave here. And a linear filter's input enters here, since its
loop is given the input as the plant passes it: that is the level which the regulariser must follow.
"""

from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, Scalar, record
from tapwise.engine.compiler import part
from tapwise.engine.masks import ALWAYS, learns
from tapwise.engine.meter import BURST_RATIO, Meter
from tapwise.engine.scalars import like, square
from tapwise.engine.vectors import row

PROVEN = 64.0  # the credit from which weights may give any drive
UNLIMITED = 1e300  # which a model file can hold


@part
class Port(NamedTuple):
    inputs: Array  # of one call, or empty
    drives: Array  # likewise
    learn: Array  # its mask
    status: Array
    gain: float  # the plant's, in power

    def reference(self, x: Array) -> Array:
        """This sample's input, given the loop's."""
        return row(self.inputs, self.status[0].at) if len(self.inputs) else x

    def is_learning(self) -> bool:
        """From this sample, before its drive is sent."""
        return learns(self.learn, self.status[0].at)

    def allowed(self, drive: Scalar) -> Scalar:
        return drive if square(drive) <= self.status[0].ceiling else like(drive, 0)

    def send(self, drive: Array) -> None:
        now = self.status[0]
        for channel in range(drive.size if len(self.drives) else 0):
            self.drives[now.at, channel] = self.allowed(drive[channel])
        now.at += 1

    def follow(self, meter: Meter) -> None:
        """The error shows a burst only after the plant's delay. So weights that have explained nothing yet, and may
        have been learned from noise, give no drive that would exceed the target's peak."""
        now = meter.levels[0]
        if meter.guarding:
            self.status[0].ceiling = BURST_RATIO * now.target_peak / self.gain if now.credit < PROVEN else UNLIMITED


def port(dtype: np.dtype, gain: float, guarding: bool = False) -> Port:
    status, nothing = record(at=int, ceiling=float), np.zeros((0, 1), dtype)
    status["ceiling"] = 0 if guarding else UNLIMITED
    return Port(nothing, nothing, ALWAYS, status, gain * gain)
