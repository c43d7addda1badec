"""The runner of filters that work a block at a time."""

from typing import Any

import numpy as np

from tapwise.engine.arrays import Array, Part, State, fields_of
from tapwise.engine.blocks import adapt_in_blocks
from tapwise.engine.meter import RUNNING
from tapwise.filters.runner import KernelRunner


class BlockRunner(KernelRunner):
    """Runs one process of `adapt_in_blocks`, which has one output."""

    def __init__(self, process: Part, size: int, cost: int) -> None:
        self.process, self.size, self.cost = process, size, cost
        self.count, self.halt = process.progress["samples"], process.progress["halt"]
        self.kernel: Any = None

    def attend(self, halt: int, x: Array, d: Array) -> None:
        """Do what the process stopped for. The signals are those that it has not yet taken."""
        raise NotImplementedError

    def snapshot(self) -> Array:
        """A row of history."""
        raise NotImplementedError

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        start = 0
        if every:
            for index, stop in enumerate(range(every - self.samples % every, len(x) + 1, every)):
                self.run(*(signal[start:stop] for signal in (x, d, y, e, learn)))
                history[index], start = self.snapshot(), stop
            x, d, y, e, learn = (signal[start:] for signal in (x, d, y, e, learn))
        self.run(x, d, y, e, learn)

    def run(self, x: Array, d: Array, y: Array, e: Array, learn: Array) -> None:
        if self.kernel is None:
            self.kernel = adapt_in_blocks.bind(self.process, x, d, y, e, learn)
        while True:
            done = self.kernel(self.process, x, d, y, e, learn)
            if not (halt := self.halt[0]):
                return
            self.halt[0] = RUNNING
            x, d, y, e, learn = (signal[done:] for signal in (x, d, y, e, learn))
            self.attend(halt, x, d)

    def filter(self, x: Array, y: Array) -> None:
        self.run(x, np.zeros_like(y), y, np.empty_like(y), np.zeros(len(x), bool))

    def drain(self, x: Array, d: Array) -> tuple[Array, Array]:
        y, e, samples = np.empty_like(d), np.empty_like(d), self.samples
        self.run(x, d, y, e, np.zeros(len(x), bool))
        self.samples = samples
        return y, e

    def rest(self) -> None:
        self.process._rest()

    def state(self) -> State:
        counts = fields_of(self.process.progress)
        return {**self.process._state(), "samples": counts["samples"], "filled": counts["filled"]}

    def verify(self) -> None:
        if self.samples < 0 or not 0 <= self.process.progress["filled"][0] <= self.process.block:
            raise ValueError("its sample counts are impossible")
        self.process._verify()
