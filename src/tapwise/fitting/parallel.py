"""Fits side by side. Kernels and BLAS release the interpreter's lock, so threads will do."""

import contextvars
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Found = TypeVar("Found")


def in_parallel(tasks: Iterable[Callable[[], Found]]) -> list[Found]:
    """The tasks' results, in order. It does not use joblib's pools, which a caller may have set to processes."""
    pool = ThreadPoolExecutor(cpu_count())
    try:
        futures = [pool.submit(contextvars.copy_context().run, task) for task in tasks]  # with NumPy's error state
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C is answered at once
