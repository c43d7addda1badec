"""Turning what callers pass into the arrays that kernels take, or refusing it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.drivers import all_finite

MOST_CHANNELS = 256
PRECISIONS = {np.dtype(name): np.dtype(name) for name in ("float32", "float64", "complex64", "complex128")}
PRECISIONS[np.dtype("float16")] = np.dtype("float32")

_finite_checks: dict[np.dtype, Callable[[Array, Array], bool]] = {}

Checked = TypeVar("Checked")


class Layout(NamedTuple):
    """What a filter's first call fixes."""

    dtype: np.dtype
    inputs: int
    outputs: int
    flat: bool  # one output, as (samples,) rather than (samples, 1)


def numbers(name: str, value: Any) -> Array:
    """A signal as an array of numbers with at most two axes, not yet converted."""
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise ValueError(f"{name} has masked samples: fill them, and pause learning there with learn=")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers") from error
    if array.dtype not in PRECISIONS and (
        array.dtype.kind not in "iub" and array.dtype.newbyteorder() not in PRECISIONS
    ):
        raise ValueError(f"{name} must hold numbers of at most double precision, not {array.dtype}")
    if array.ndim > 1 and (array.ndim > 2 or not 1 <= array.shape[1] <= MOST_CHANNELS):
        raise ValueError(
            f"{name} must have shape (samples,) or (samples, channels), with at most {MOST_CHANNELS} channels, "
            f"not {array.shape}"
        )
    return array


def precision(*signals: Array) -> np.dtype:
    """The type to work in. Integers count as float64."""
    return np.result_type(*(PRECISIONS.get(signal.dtype.newbyteorder("="), float) for signal in signals))


def channels(signal: Array) -> int:
    return signal.shape[1] if signal.ndim == 2 else 1


def block(name: str, signal: Array, dtype: np.dtype, count: int) -> Array:
    """The signal as a contiguous (samples, count) array of `dtype`, if that loses nothing."""
    if channels(signal) != count:
        raise ValueError(f"{name} has {channels(signal)} channels, but this filter has {count}")
    if signal.dtype != dtype and signal.size and not np.can_cast(signal.dtype, dtype):
        raise ValueError(
            f"{name} is {signal.dtype}, but this filter's first call fixed it to {dtype}: "
            f"convert {name} yourself, or reset() the filter"
        )
    return np.ascontiguousarray(signal, dtype).reshape(-1, count)


def check_finite(x: Array, d: Array, names: tuple[str, str] = ("x", "d")) -> None:
    check = _finite_checks.get(x.dtype)
    if check is None:
        check = _finite_checks[x.dtype] = all_finite.bind(x, d)
    if check(x, d):
        return
    for name, signal in zip(names, (x, d), strict=True):
        with np.errstate(over="ignore"):
            sizes = np.nan_to_num(abs(signal), nan=np.inf, posinf=np.inf)
        if sizes.size and sizes.max() > np.finfo(x.dtype).max ** 0.5 / 1e4:
            sample, channel = np.unravel_index(sizes.argmax(), sizes.shape)
            place = f"{sample}, {channel}" if signal.shape[1] > 1 else f"{sample}"
            need = "finite" if np.isinf(sizes.max()) else f"small enough to square in {x.dtype}"
            raise ValueError(f"{name}[{place}] is {signal[sample, channel]}; every sample must be {need}")


def measured_targets(measured: Any, x: Array, outputs: int, name: str = "measured") -> Array:
    """The first few targets for the checked input x, in double precision. NaN is unknown."""
    d = numbers(name, np.ma.filled(measured * 1.0, np.nan) if np.ma.isMaskedArray(measured) else measured)
    if d.dtype.kind == "c" and x.dtype.kind != "c":
        raise ValueError(f"{name} is complex, but the model is real")
    d = block(name, d, np.result_type(x, float), outputs)
    if len(d) > len(x):
        raise ValueError(f"{name} has {len(d)} samples, but x has only {len(x)}")
    if np.isinf(d).any():
        raise ValueError(f"{name}[{np.argwhere(np.isinf(d))[0, 0]}] is infinite: give NaN for what is unknown")
    return d


def shaped(y: Array, flat: bool, input_axes: int) -> Any:
    """A result (samples, outputs) as the caller expects it, given how many axes its input had."""
    if not flat or y.shape[1] > 1:
        return y if input_axes else y[0]
    return y[:, 0] if input_axes else y[0, 0]


def given_records(x: Any, d: Any, records: Any) -> list[tuple[Array, Array]]:
    """The one pair of signals, or each pair of a list, as `numbers` gives them."""
    if (records is None) == (x is None) or (x is None) != (d is None):
        raise ValueError("give either the signals x and d, or records=[(x, d), ...]")
    if records is None:
        return [(numbers("x", x), numbers("d", d))]
    pairs = list(records) if isinstance(records, Iterable) else []
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise ValueError("records must be a list of one or more pairs of signals: [(x, d), ...]")
    return each_record(lambda x, d: (numbers("x", x), numbers("d", d)), pairs)


def each_record(check: Callable[[Any, Any], Checked], records: Sequence[Sequence[Any]]) -> list[Checked]:
    """Check each record, and say in which of several a fault lies."""
    results = []
    for index, (x, d) in enumerate(records):
        try:
            results.append(check(x, d))
        except ValueError as error:
            raise ValueError(f"records[{index}]: {error}" if len(records) > 1 else str(error)) from None
    return results


def learning_mask(learn: Any, samples: int) -> Array:
    mask = np.asarray(learn)
    if mask.dtype != bool or mask.shape not in ((), (samples,)):
        raise ValueError(f"learn must be True, False or {samples} booleans, not {mask.dtype} of shape {mask.shape}")
    return np.ascontiguousarray(np.broadcast_to(mask, samples))


def fixed_numbers(name: str, value: Any) -> Array:
    """A read-only copy of a setting that is an array."""
    try:
        array = np.array(value, complex if np.iscomplexobj(value) else float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers") from error
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    array.flags.writeable = False
    return array
