"""The runner of a filter with `through=`: a learner, and the plant that its drives go through."""

from typing import Any

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.engine.masks import ALWAYS
from tapwise.fitting.records import Record
from tapwise.runtime.alignment import BulkDelay
from tapwise.runtime.playback import Playback
from tapwise.runtime.runner import Runner
from tapwise.signals.checks import Layout, block, check_finite
from tapwise.through.plant import Plant


class Loop(Runner):
    """Its error is d less the plant's response to the drives that were given, and not a learner's compensated one."""

    def __init__(self, core: Runner, twin: Any, plant: Plant, layout: Layout) -> None:
        """`twin` is a structure into which the learner's own can be copied."""
        self.core, self.plant, self.layout = core, Playback(plant.stages, plant.rest, layout.dtype), layout
        self.cost, self.size, self.targets = core.cost + 2 * plant.response.size, core.size, plant.targets
        # The plant's response comes late if it looks ahead, and the target waits for it.
        self.held = BulkDelay(-plant.ahead, layout._replace(outputs=plant.targets)) if plant.ahead else None
        self.twin = twin
        self._await(0)

    @property
    def samples(self) -> int:
        return self.core.samples + len(self.awaiting)

    @samples.setter
    def samples(self, count: int) -> None:
        self.core.samples = count - len(self.awaiting)

    def adapt(self, x: Array, d: Array, y: Array, e: Array, learn: Array, history: Array, every: int) -> None:
        self.hear(None)
        before = self.core.samples
        d, learn = self._late(x, d, learn)
        try:
            self.core.adapt(x, d, y, e, learn, history, every)
        finally:
            if done := self.core.samples - before:
                self.plant.filter(y[:done], e[:done])
        np.subtract(d, e, out=e)

    def filter(self, x: Array, y: Array) -> None:
        self.drain(x, np.zeros((len(x), self.targets), x.dtype), y)
        self.samples += len(x)

    def drain(self, x: Array, d: Array, y: Array | None = None) -> tuple[Array, Array]:
        """The drives and their errors, with nothing learned and no samples counted."""
        self.hear(None)
        y = np.empty((len(x), self.layout.outputs), x.dtype) if y is None else y
        e, samples = d.copy(), self.samples
        d = self._late(x, d, np.zeros(len(x), bool))[0]
        self.core.filter(x, y)
        self.plant.filter(y, e)
        self.samples = samples
        return y, d - e

    def drive(self, x: Array) -> Array:
        """The drives from the present weights, which then await their errors. The learner stays where it is."""
        leader: Any = getattr(self.core, "leader", self.core)
        drives = leader.drive(self.twin, x)
        self.awaiting, self.responses = x.copy(), np.empty((len(x), self.targets), x.dtype)
        if len(x):
            self.plant.filter(drives, self.responses)
        return drives

    def checked_error(self, error: Array) -> Array:
        """As a block, if it can be that of the drives that await theirs."""
        error = block("error", error, self.layout.dtype, self.targets)
        if len(self.awaiting) not in (0, len(error)):
            raise ValueError(f"error has {len(error)} samples, but the last drive had {len(self.awaiting)}")
        check_finite(error, error[:0], ("error", "error"))
        return error

    def hear(self, error: Array | None) -> None:
        """Let the learner catch up with the drives that await their errors. Without those it learns nothing.

        The error plus the model's response is the target, as far as it can be known (internal model control).
        """
        if not len(x := self.awaiting):
            return
        responses, y = self.responses, np.empty((len(x), self.layout.outputs), x.dtype)
        self._await(0)
        learn = np.zeros(len(x), bool) if error is None else ALWAYS
        error, learn = self._late(x, 0 * responses if error is None else error, learn)
        self.core.adapt(x, error + responses, y, responses, learn, np.zeros((0, self.size), x.dtype), 0)

    def _await(self, samples: int) -> None:
        self.awaiting = np.zeros((samples, self.layout.inputs), self.layout.dtype)
        self.responses = np.zeros((samples, self.targets), self.layout.dtype)

    def _late(self, x: Array, d: Array, learn: Array) -> tuple[Array, Array]:
        if not self.held:
            return d, learn
        arriving = x, d, learn if len(learn) else np.ones(len(x), bool)
        _, d, learn = self.held.peek(*arriving)
        self.held.push(*arriving)
        return d, learn

    def skip_to_end(self, record: Record) -> None:
        """After a fit: take the state that follows this record."""
        self.rest()
        self.drain(*map(np.ascontiguousarray, record))
        if self.held:
            self.held.push(*record, np.ones(len(record.x), bool))

    def rest(self) -> None:
        self.hear(None)
        self.core.rest()
        self.plant.rest()
        if self.held:
            self.held.rest(0)

    def offset(self) -> Array | float:
        return self.core.offset()

    def response(self) -> tuple[Array, Array]:
        return self.core.response()

    def begin_from(self, taps: Array, biases: Array) -> None:
        self.core.begin_from(taps, biases)

    def set_step(self, step: float) -> None:
        self.core.set_step(step)

    def state(self) -> State:
        awaiting = {"inputs": self.awaiting, "responses": self.responses}
        held = self.held.state() if self.held else {}
        return {"learner": self.core.state(), "plant": self.plant.state(), "held": held, "awaiting": awaiting}

    def expect(self, saved: State) -> None:
        self.core.expect(saved["learner"])
        self._await(len(saved["awaiting"]["inputs"]) if "awaiting" in saved else 0)

    def verify(self) -> None:
        self.core.verify()


def learner_of(runner: Runner) -> Any:
    """What learns, without any plant around it."""
    return runner.core if isinstance(runner, Loop) else runner
