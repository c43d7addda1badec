"""Taking large offsets out of the signals of a linear filter with a bias.

An offset that dwarfs the swing would set the filter's levels, and so its regulariser and its steps.
"""

from collections.abc import Callable

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.runtime.runner import ALWAYS, Runner, Wrapper, later_rows
from tapwise.runtime.signals import Layout

OPENING = 256  # samples that decide the offsets, from the first input that is not zero
DWARFING = 3.0  # times the swing


def large_offset(signal: Array) -> Array:
    mean = signal.mean(0, dtype=np.result_type(signal, float))
    return np.where(abs(mean) > DWARFING * signal.std(0), mean, 0)


class Centring(Wrapper):
    def __init__(self, build: Callable[[], Runner], layout: Layout) -> None:
        self.build, self.inner = build, build()
        self.cost, self.size = self.inner.cost, self.inner.size
        self.x, self.d = (np.zeros((OPENING, count), layout.dtype) for count in (layout.inputs, layout.outputs))
        self.input_offset, self.target_offset = self.x[0].copy(), self.d[0].copy()
        self.heard = np.array(0)
        self.shifted = False

    def settle(self, x: Array, d: Array) -> None:
        """Fix the offsets from these signals."""
        self.input_offset[:], self.target_offset[:], self.heard[()] = large_offset(x), large_offset(d), OPENING
        self.shifted = bool(self.input_offset.any() or self.target_offset.any())

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        if self.heard < OPENING:
            usable = np.logical_or.accumulate(x.any(1)) | (self.heard > 0)
            places = np.flatnonzero(usable & learn if len(learn) else usable)[: OPENING - self.heard]
            first, stop = self.samples, places[-1] + 1 if self.heard + len(places) == OPENING else len(x)
            self.inner.adapt(x[:stop], d[:stop], y[:stop], e[:stop], learn[:stop], history, every)
            kept = slice(self.heard, self.heard + len(places))
            self.x[kept], self.d[kept], self.heard[()] = x[places], d[places], kept.stop
            if self.heard == OPENING:
                self._begin_again()
            history = later_rows(history, every, first, self.samples)
            x, d, y, e, learn = (signal[stop:] for signal in (x, d, y, e, learn))
        if self.shifted:
            self.inner.adapt(x - self.input_offset, d - self.target_offset, y, e, learn, history, every)
            y += self.target_offset
        else:
            self.inner.adapt(x, d, y, e, learn, history, every)

    def _begin_again(self) -> None:
        """If there are offsets, learn the opening once more without them. Its first half may hold a transient."""
        self.settle(self.x[OPENING // 2 :], self.d[OPENING // 2 :])
        if self.shifted:
            samples, self.inner = self.samples, self.build()
            x, d = self.x - self.input_offset, self.d - self.target_offset
            (y, e), half = np.empty((2, *d.shape), d.dtype), OPENING // 2
            self.inner.filter(x[:half], y[:half])
            self.inner.adapt(x[half:], d[half:], y[half:], e[half:], ALWAYS, np.zeros((0, self.size), d.dtype), 0)
            self.samples = samples

    def filter(self, x: Array, y: Array) -> None:
        self.inner.filter(x - self.input_offset, y)
        y += self.target_offset

    def rest(self) -> None:
        self.inner.rest()

    def offset(self) -> Array:
        return self.input_offset

    def state(self) -> State:
        opening = slice(self.heard % OPENING)
        own = {"input_offset": self.input_offset, "target_offset": self.target_offset, "heard": self.heard}
        return {**own, "x": self.x[opening], "d": self.d[opening], "centred": self.inner.state()}

    def expect(self, saved: State) -> None:
        self.heard[()] = saved["heard"]
        self.shifted = bool(np.any(saved["input_offset"]) or np.any(saved["target_offset"]))
        self.inner.expect(saved["centred"])

    def verify(self) -> None:
        if not 0 <= self.heard <= OPENING:
            raise ValueError("its sample counts are impossible")
        self.inner.verify()
