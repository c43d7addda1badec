"""One thread for each fit."""

from contextlib import AbstractContextManager
from typing import Any


def one_blas_thread() -> AbstractContextManager[Any]:
    """NumPy and SciPy each bring a pool of BLAS threads. On the small products of a fit, taken in turn,
    the two fight over the cores and take several times as long as one thread does."""
    import scipy.linalg  # noqa: F401  (only a library that is loaded can be limited)
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)
