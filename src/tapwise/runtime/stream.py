"""Feeding a runner: in slices short enough for Ctrl-C, and through the bulk delay."""

import cmath
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.engine.masks import ALWAYS
from tapwise.runtime import model_file
from tapwise.runtime.alignment import BulkDelay
from tapwise.runtime.runner import Runner, later_rows
from tapwise.signals.checks import Layout, block, check_finite, shaped

SLICE_WORK = 1 << 28  # multiplications in one call of a kernel


class Stream:
    def __init__(self, runner: Runner, layout: Layout, delay: int) -> None:
        self.runner, self.layout = runner, layout
        self.targets = runner.targets or layout.outputs
        self.alignment = BulkDelay(delay, layout._replace(outputs=self.targets)) if delay else None
        self.slice = max(SLICE_WORK // runner.cost, 1)
        self.adapting = np.array(False)  # whether the last call had a target
        self.no_history = np.zeros((0, runner.size), layout.dtype)

        # Calls that need no conversion, and so can take the short way.
        direct = not delay and self.targets == layout.outputs
        plain, item = direct and layout.inputs == layout.outputs == 1, layout.dtype.itemsize
        x, d = ((count * item, item) if count > 1 else (item,) for count in (layout.inputs, layout.outputs))
        self.strides = (x, d) if direct else None
        exact: dict[str, set[type]] = {"d": {float}, "D": {float, complex, np.float64}}
        self.scalars = {layout.dtype.type, *exact.get(layout.dtype.char, ())} if plain else set()
        self.one = np.zeros(4, layout.dtype)
        self.one_call: Any = (*self.one.reshape(4, 1, 1), ALWAYS, self.no_history, 0)

    def checked(self, x: Array, d: Array | None) -> tuple[Array, Array]:
        """A call's signals as the runner takes them. Without a target, d is empty."""
        x = block("x", x, self.layout.dtype, self.layout.inputs)
        d = x[:0] if d is None else block("d", d, self.layout.dtype, self.targets)
        check_finite(x, d)
        return x, d

    def adapt_quickly(self, x: Any, d: Any) -> tuple[Any, Any] | None:
        """`adapt` for one sample or a short block with nothing to convert. None for any other call."""
        if type(x) in self.scalars and type(d) in self.scalars and cmath.isfinite(x * x + d * d):
            one = self.one
            one[0], one[1], self.adapting[()] = x, d, True
            self.runner.adapt(*self.one_call)
            return one[2], one[3]
        dtype, inputs, outputs, _ = self.layout
        if (
            type(x) is type(d) is np.ndarray
            and x.dtype is d.dtype is dtype
            and (x.strides, d.strides) == self.strides
            and (samples := len(x)) == len(d) <= self.slice
            and (x.size, d.size) == (samples * inputs, samples * outputs)
        ):
            x, d, results = x.reshape(-1, inputs), d.reshape(-1, outputs), np.empty((2, samples, outputs), dtype)
            check_finite(x, d)
            self.adapting[()] = True
            self.runner.adapt(x, d, y := results[0], e := results[1], ALWAYS, self.no_history, 0)
            return (y, e) if outputs > 1 else (y.ravel(), e.ravel())
        return None

    def adapt(self, x: Array, d: Array, learn: Array, every: int) -> tuple[Array, Array, Array]:
        runner, first = self.runner, self.runner.samples
        y, e = np.empty((2, *d.shape), d.dtype)  # the allocator keeps one block for the next call, but not two
        if self.targets != self.layout.outputs:
            y = np.empty((len(x), self.layout.outputs), x.dtype)
        history = self.no_history
        if every:
            history = np.empty(((first + len(x)) // every - first // every, runner.size), x.dtype)
        if self.alignment and not len(learn):
            learn = np.ones(len(x), bool)
        self.adapting[()] = True
        for start in range(0, len(x), self.slice):
            part = slice(start, start + self.slice)
            arriving = x[part], d[part], learn[part]
            x_now, d_now, learn_now = self.alignment.peek(*arriving) if self.alignment else arriving
            rows = later_rows(history, every, first, first + start)
            try:
                runner.adapt(x_now, d_now, y[part], e[part], learn_now, rows, every)
            finally:
                if self.alignment:
                    self.alignment.push(*(signal[: runner.samples - first - start] for signal in arriving))
        return y, e, history

    def filter(self, x: Array) -> Array:
        y = np.empty((len(x), self.layout.outputs), x.dtype)
        self.adapting[()] = False
        for start in range(0, len(x), self.slice):
            self.runner.filter(self.delayed(x[start : start + self.slice]), y[start : start + self.slice])
        return y

    def delayed(self, x: Array) -> Array:
        """Pass an input that has no target through the bulk delay."""
        if self.alignment:
            arriving = x, np.zeros((len(x), self.targets), x.dtype), np.zeros(len(x), bool)
            x = self.alignment.peek(*arriving)[0]
            self.alignment.push(*arriving)
        return x

    def flush(self, latency: int) -> tuple[Array, Array]:
        """The outputs and errors still owed, with the input at rest and nothing learned."""
        layout = self.layout
        x = np.full((latency, layout.inputs), self.runner.offset(), layout.dtype)
        d = np.zeros((latency, self.targets), layout.dtype)
        if not latency:
            return np.zeros((0, layout.outputs), layout.dtype), d
        if self.alignment:
            x, d, _ = self.alignment.peek(x, d, np.zeros(latency, bool))
        y, e = self.runner.drain(x, d)
        self.rest()
        return y, e

    def response(self, x: Array, latency: int) -> Array:
        """To a whole recording from rest, aligned with its target."""
        self.rest()
        y = self.filter(x)
        return np.concatenate([y, self.flush(latency)[0]])[latency:] if latency else y

    def rest(self) -> None:
        self.runner.rest()
        if self.alignment:
            self.alignment.rest(self.runner.offset())

    def skip_to_end(self, records: Sequence[tuple[Array, Array]]) -> None:
        """After a fit: hold back the samples of the last record that the runner has not seen."""
        self.runner.samples, (x, d) = sum(len(x) for x, _ in records), records[-1]
        if self.alignment:
            self.alignment.push(x, d, np.ones(len(x), bool))

    def shaped(self, y: Array, input_axes: int) -> Any:
        return shaped(y, self.layout.flat, input_axes)

    def state(self) -> State:
        held = self.alignment.state() if self.alignment else {}
        return {"learned": self.runner.state(), "held": held, "adapting": self.adapting}

    def restore(self, saved: State) -> None:
        self.runner.expect(saved.get("learned", {}))
        model_file.restore(self.state(), saved)
        self.runner.verify()
