"""How well one run is doing, as it goes."""

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_count
from tapwise.signals.checks import numbers


def windowed_nmse(error: ArrayLike, d: ArrayLike, window: int = 500) -> Array:
    """Error energy over target energy in a trailing window, in dB: Birkett and Goubran's equation (16).

    Args:
        error, d: (samples,) or (samples, channels), real or complex. Channels are pooled.
        window: In samples. Until that many have passed, the window holds all so far.

    Returns:
        (samples,). A window without error gives -inf, and one with error but no target +inf.
    """
    error, d = np.atleast_1d(numbers("error", error), numbers("d", d))
    if error.shape != d.shape:
        raise ValueError(f"error has shape {error.shape} but d has {d.shape}")
    check_count("window", window, 1, 1 << 62)
    for name, signal in (("error", error), ("d", d)):
        if not np.isfinite(signal).all():
            raise ValueError(f"{name}[{np.argwhere(~np.isfinite(signal))[0, 0]}] is not finite")
    return decibels(windowed_ratio(error, d, window))


def first_crossing(curve: ArrayLike, level: float, earliest: int = 1) -> float:
    """After how many samples a curve is first at or below `level`, or inf. None counts before `earliest`."""
    check_count("earliest", earliest, 1, 1 << 62)
    below = np.asarray(curve)[earliest - 1 :] <= level
    return float(earliest + below.argmax()) if below.any() else np.inf


def decibels(power: ArrayLike) -> Array:
    with np.errstate(divide="ignore"):
        return 10 * np.log10(power)


def windowed_ratio(error: Array, d: Array, window: int) -> Array:
    above, below = _trailing_energy(error, window), _trailing_energy(d, window)
    return np.divide(above, below, out=np.where(above > 0, np.inf, 0.0), where=below > 0)


def _trailing_energy(signal: Array, window: int) -> Array:
    """A window is the end of one block and the start of the next. Nothing is subtracted, as it is in a
    running sum, so a quiet stretch keeps its precision after a loud one."""
    samples = len(signal)
    window = max(min(window, samples), 1)
    blocks = np.zeros((-(-samples // window), window))
    power = abs(signal.astype(np.result_type(signal, float), copy=False)) ** 2
    blocks.flat[:samples] = power.sum(1) if power.ndim == 2 else power
    energy = blocks.cumsum(1)
    energy[1:, :-1] += blocks[:-1, :0:-1].cumsum(1)[:, ::-1]
    return energy.ravel()[:samples]
