"""Runs the canceller's kernel, and does the rare work for which it halts."""

import numpy as np

from tapwise.echo import recovery
from tapwise.echo.canceller import LOOK, Canceller
from tapwise.echo.rooms import SLOW
from tapwise.engine.arrays import Array
from tapwise.runtime.blocks import BlockRunner


class EchoRunner(BlockRunner[Canceller]):
    """One microphone. It works in double precision, whatever the signals have."""

    def run(self, x: Array, d: Array, y: Array, e: Array, learn: Array) -> None:
        if x.itemsize == 8:
            super().run(x, d, y, e, learn)
        else:
            output, error = np.empty((2, *y.shape))
            super().run(x.astype(float), d.astype(float), output, error, learn)
            y[:], e[:] = output, error

    def attend(self, halt: int, x: Array, d: Array) -> None:
        (recovery.look_for_kept_room if halt == LOOK else recovery.make_room)(self.process)

    def taps(self) -> Array:
        """The response to small signals, (references, taps)."""
        slopes = self.process.playback.speakers.slopes[:, :1]
        return slopes * self.process._taps(self.process.rooms.pair[SLOW].weights)

    def snapshot(self) -> Array:
        return self.taps().ravel()

    def lags(self) -> Array:
        """The samples from each reference to its strongest echo, or NaN while none is cancelled."""
        process, playback = self.process, self.process.playback
        lags = playback.delay + playback.offsets + abs(self.taps()).argmax(1) - process.block // 2
        return np.where(process.rooms.status["engaged"] & self.taps().any(1), lags, np.nan)
