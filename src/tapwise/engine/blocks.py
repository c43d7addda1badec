"""The frequency-domain driver: it cuts a stream into a filter's blocks, whatever the size of the calls."""

from typing import Protocol

from tapwise.engine.arrays import Array, State, record
from tapwise.engine.kernel import Kernel
from tapwise.engine.masks import next_run
from tapwise.engine.vectors import rows


class BlockProcess(Protocol):
    """A filter that works a block at a time. Either method may set `progress.halt` to hand control to Python."""

    @property
    def block(self) -> int: ...

    @property
    def progress(self) -> Array: ...

    def exchange(self, x: Array, d: Array, y: Array, e: Array, learning: bool) -> int:
        """Take samples that lie within one block, fill in their results, and return how many were taken."""

    def complete(self) -> None:
        """Do the work of a block that is full."""

    def _state(self) -> State: ...

    def _rest(self) -> None: ...

    def _verify(self) -> None: ...


def progress() -> Array:
    return record(samples=int, filled=int, halt=int)


@Kernel
def adapt_in_blocks(process: BlockProcess, x: Array, d: Array, y: Array, e: Array, learn: Array) -> int:
    """Run the stream, and return the number of samples taken. `learn` is a mask, or empty."""
    now = process.progress[0]
    start = 0
    while start < len(x) and not now.halt:
        learning, run = next_run(learn, start, min(len(x) - start, process.block - now.filled))
        taken = process.exchange(
            rows(x, start, run), rows(d, start, run), rows(y, start, run), rows(e, start, run), learning
        )
        start += taken
        now.samples += taken
        now.filled += taken
        if now.filled == process.block:
            now.filled = 0
            process.complete()
    return start
