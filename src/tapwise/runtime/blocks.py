"""The runner of filters that work a block at a time."""

from typing import Any, Generic, TypeVar, cast

import numpy as np

from tapwise.engine.arrays import Array, State, fields_of
from tapwise.engine.blocks import BlockProcess, adapt_in_blocks
from tapwise.engine.meter import RUNNING, Meter
from tapwise.engine.protocols import Update
from tapwise.runtime.runner import KernelRunner, Learner
from tapwise.structures.fir import FIR
from tapwise.structures.frequency.long_fir import LongFIR, long_fir

Process = TypeVar("Process", bound=BlockProcess)


class BlockRunner(KernelRunner, Generic[Process]):
    """Runs one process of `adapt_in_blocks`, which has one output."""

    def __init__(self, process: Process, size: int, cost: int) -> None:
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


class BlockLearner(BlockRunner[LongFIR], Learner):
    """An FIR structure whose rule is the frequency-domain process."""

    def __init__(self, structure: FIR, block: int, step: float, levels: Meter) -> None:
        process = long_fir(structure, block, step, levels, 0.0 if levels.guarding else 1e-3)
        cost = block * structure.line.channels + 64 * process.spectra.ring.size // block
        super().__init__(process, structure.weights.size, cost)
        self.structure, self.meter = structure, levels
        self.rule = cast(Update, process)  # for its Python methods: it updates the weights within its own kernel

    def attend(self, halt: int, x: Array, d: Array) -> None:
        self.meter.levels["halt"] = RUNNING
        Learner.attend(self, halt, x, d)

    def snapshot(self) -> Array:
        return self.structure.weights

    def set_step(self, step: float) -> None:
        self.process = self.process._replace(step=step)
