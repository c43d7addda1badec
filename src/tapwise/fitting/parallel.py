"""Fits side by side. Kernels and BLAS release the interpreter's lock, so threads will do."""

import contextvars
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Found = TypeVar("Found")
FEWEST_SAMPLES = 3000  # in each task, below which threads only contend for the interpreter


def in_parallel(tasks: Iterable[Callable[[], Found]], samples: int = FEWEST_SAMPLES) -> list[Found]:
    """The tasks' results, in order. It does not use joblib's pools, which a caller may have set to processes."""
    if samples < FEWEST_SAMPLES:
        return [task() for task in tasks]
    pool = ThreadPoolExecutor(cpu_count())
    try:
        futures = [pool.submit(contextvars.copy_context().run, task) for task in tasks]  # with NumPy's error state
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C is answered at once
