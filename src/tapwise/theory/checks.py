"""Argument checks shared by the predictions."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tapwise.engine.checks import check_count, check_number

MOST_SAMPLES, MOST_LAYERS = 10_000_000, 10**12


def check_positive(**values: float) -> None:
    for name, value in values.items():
        check_number(name, value, 0, ends="()")


def check_not_negative(**values: float) -> None:
    for name, value in values.items():
        check_number(name, value, 0)


def check_layers(**values: int) -> None:
    for name, value in values.items():
        check_count(name, value, 1, MOST_LAYERS)


def check_gain(gain: float) -> None:
    if not (isinstance(gain, Real) and 1e-50 <= abs(float(gain)) <= 1e50):
        raise ValueError(f"gain must be a real number of magnitude 1e-50 to 1e50, not {gain!r}")


def finite_array(name: str, values: ArrayLike) -> NDArray:
    """A double-precision copy of `values`, real or complex as they are."""
    array = np.asarray(values)
    if array.dtype.kind not in "iufc":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}")
    if not np.isfinite(array).all():
        position = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{name}{position or ''} is not finite")
    return array.astype(complex if array.dtype.kind == "c" else float)


def finite_vector(name: str, values: ArrayLike) -> NDArray:
    vector = np.atleast_1d(finite_array(name, values))
    if vector.ndim != 1 or not vector.size:
        raise ValueError(f"{name} must be one row of numbers, not of shape {vector.shape}")
    return vector
