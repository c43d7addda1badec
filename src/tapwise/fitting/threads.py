"""One thread for each fit."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.Lock()
_limits: list[Any] = []  # One for each fit that is running, undone in reverse whichever fit ends.


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy and SciPy each bring a pool of BLAS threads. On the small products of a fit, taken in turn,
    the two fight over the cores and take several times as long as one thread does.

    The limit is the whole process's. A fit that begins during another finds one thread, so the last to end
    restores what the first found.
    """
    import scipy.linalg  # noqa: F401  (only a library that is loaded can be limited)
    from threadpoolctl import threadpool_limits

    with _lock:
        _limits.append(threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _lock, _limits.pop():  # Leaving a limit restores what it found.
            pass
