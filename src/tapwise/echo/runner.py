"""Runs the canceller's kernel, which does all of the work and never halts."""

import numpy as np

from tapwise.echo.canceller import Canceller
from tapwise.echo.room import taps_of
from tapwise.echo.timing import SINC
from tapwise.engine.arrays import Array, State
from tapwise.runtime.blocks import BlockRunner

NO_TAPS: Array = np.zeros(0)


class EchoRunner(BlockRunner[Canceller]):
    """One microphone. It works in double precision, whatever the signals have."""

    def __init__(self, process: Canceller) -> None:
        weights = process.rooms.main.weights
        super().__init__(process, size=weights.size // 2, cost=60 * len(weights) + 500 * process.located.size)
        self.has_microphone = process.status["has_microphone"]
        self.wrapped_taps = NO_TAPS  # see `migration`

    def state(self) -> State:
        return {**super().state(), "wrapped_taps": self.wrapped_taps}

    def expect(self, saved: State) -> None:
        if "wrapped_taps" in saved:
            self.wrapped_taps = np.zeros((len(saved["wrapped_taps"]), 2 * self.process.block))

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        self.has_microphone[0], self.wrapped_taps = True, NO_TAPS
        super().adapt(x, d, y, e, learn, history, every)

    def filter(self, x: Array, y: Array) -> None:
        self.has_microphone[0] = False
        super().filter(x, y)

    def run(self, x: Array, d: Array, y: Array, e: Array, learn: Array) -> None:
        if x.itemsize == 8:
            super().run(x, d, y, e, learn)
        else:
            output, error = np.empty((2, *y.shape))
            super().run(x.astype(float), d.astype(float), output, error, learn)
            y[:], e[:] = output, error

    def offset(self) -> Array:
        biases = self.process.playback.biases
        return np.array([biases.clear_offset(channel) for channel in range(biases.means.size)])

    def taps(self) -> Array:
        """The response to small signals, (references, taps)."""
        process = self.process
        slopes = process.playback.speakers.slopes[:, :1]
        return slopes * taps_of(process.rooms.main.weights, len(slopes), process.transform)

    def snapshot(self) -> Array:
        return self.taps().ravel()

    def lags(self) -> Array:
        """The samples from each reference to its strongest echo, or NaN while none is cancelled."""
        process, playback, taps = self.process, self.process.playback, self.taps()
        lags = playback.delay + playback.offsets + abs(taps).argmax(1) - (process.microphone.wait - SINC)
        return np.where(process.rooms.status["engaged"] & taps.any(1), lags, np.nan)
