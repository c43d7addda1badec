"""A bulk delay between input and target, of either sign."""

import numpy as np

from tapwise.engine.arrays import Array, State
from tapwise.signals.checks import Layout


class Queue:
    """Holds back a fixed number of samples."""

    def __init__(self, waiting: Array) -> None:
        self.ring, self.oldest = waiting, 0

    def _places(self, count: int) -> Array:
        return np.arange(self.oldest, self.oldest + count) % max(len(self.ring), 1)

    def peek(self, arriving: Array) -> Array:
        """What would leave if these samples arrived."""
        if not len(self.ring):
            return arriving
        count = min(len(arriving), len(self.ring))
        return np.concatenate([self.ring[self._places(count)], arriving[: len(arriving) - count]])

    def push(self, arriving: Array) -> None:
        if count := min(len(arriving), len(self.ring)):
            self.ring[self._places(count)] = arriving[-count:]
            self.oldest = (self.oldest + count) % len(self.ring)

    def state(self) -> Array:
        self.ring[:], self.oldest = np.roll(self.ring, -self.oldest, axis=0), 0
        return self.ring


class BulkDelay:
    """A positive delay holds back the input. A negative one looks ahead, by holding back the target."""

    def __init__(self, delay: int, layout: Layout) -> None:
        late, early = max(delay, 0), max(-delay, 0)
        self.queues = (
            Queue(np.zeros((late, layout.inputs), layout.dtype)),
            Queue(np.zeros((early, layout.outputs), layout.dtype)),
            Queue(np.zeros(early, bool)),
        )

    def peek(self, x: Array, d: Array, learn: Array) -> list[Array]:
        return [queue.peek(signal) for queue, signal in zip(self.queues, (x, d, learn), strict=True)]

    def push(self, x: Array, d: Array, learn: Array) -> None:
        for queue, signal in zip(self.queues, (x, d, learn), strict=True):
            queue.push(signal)

    def rest(self, offset: Array | float) -> None:
        for queue, value in zip(self.queues, (offset, 0, False), strict=True):
            queue.ring[:] = value

    def state(self) -> State:
        return {name: queue.state() for name, queue in zip(("x", "d", "learn"), self.queues, strict=True)}
