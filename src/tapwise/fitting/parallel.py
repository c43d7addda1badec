"""Fits side by side. Kernels and BLAS release the interpreter's lock, so threads will do."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Found = TypeVar("Found")


def in_parallel(tasks: Iterable[Callable[[], Found]]) -> list[Found]:
    """The tasks' results, in order. It does not use joblib's pools, which a caller may have set to processes."""
    pool = ThreadPoolExecutor(cpu_count())
    try:
        return list(pool.map(lambda task: task(), tasks))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C is answered at once
