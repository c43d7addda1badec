"""The frequency-domain driver: it cuts a stream into a filter's blocks, whatever the size of the calls.

It runs a process, which has `block`, a `progress` record, and two methods:

- `exchange(x, d, y, e, learning)` takes samples that lie within one block, fills in their results, and
  returns how many it took.
- `complete()` does the work of a block once it is full.

Either may set `halt` to hand control back to Python.
"""

from tapwise.engine.arrays import Array, Part, record
from tapwise.engine.compiler import Kernel
from tapwise.engine.drivers import next_run
from tapwise.engine.vectors import rows


def progress() -> Array:
    return record(samples=int, filled=int, halt=int)


@Kernel
def adapt_in_blocks(process: Part, x: Array, d: Array, y: Array, e: Array, learn: Array) -> int:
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
