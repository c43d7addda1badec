"""Which starts of the log filter identify which sign, and how soon.

For small steps h = exp(w) obeys dh/dn = step * input_power * |h|^2 (gain - h): it travels the straight
line to the gain, slowly where that line passes near 0.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tapwise.theory.checks import check_gain, check_layers, check_positive, finite_array
from tapwise.theory.log_steady import SAFE_EFFECTIVE_STEP


def log_transit_time(
    gain: float,
    step: float,
    initial_log: ArrayLike = 1j,
    *,
    layers: int = 1,
    input_power: float = 1.0,
    tolerance: float = 0.1,
) -> NDArray[np.float64]:
    """Samples until exp(w) is within `tolerance * |gain|` of the gain, along the mean flow.

    The result has the shape of `initial_log` (a float for one start). It is infinite for a start on the
    real axis with the wrong sign. `tolerance` lies between 0 and 1.

    >>> log_transit_time(gain=-7, step=0.003, initial_log=[1j, 0.1j, 0]).round().tolist()
    [159.0, 1685.0, inf]
    """
    check_gain(gain)
    check_positive(step=step, input_power=input_power, tolerance=tolerance)
    check_layers(layers=layers)
    if tolerance >= 1:
        raise ValueError(f"tolerance must be below 1, not {tolerance}")
    logs = finite_array("initial_log", initial_log)
    if (abs(logs.real) > 300).any():
        raise ValueError("initial_log is a logarithm: its real part must lie between -300 and 300")

    # A multiple of pi is meant to be on the real axis, though its sine rounds to 1e-16.
    sine = np.sin(logs.imag)
    sine = np.where(abs(sine) <= 2 * np.finfo(float).eps * abs(logs.imag), 0, sine)
    start = np.exp(logs.real) * (np.cos(logs.imag) + 1j * sine) / gain
    rate = step * layers * input_power * float(gain) ** 2
    return (_time_to_unit_gain(start, tolerance) / rate)[()]


def _time_to_unit_gain(start: NDArray, tolerance: float) -> NDArray:
    """The integral of dr / (r |h|^2), where r = |h - 1| falls from its start to `tolerance`."""
    time = np.zeros(np.shape(start))
    outside = abs(start - 1) > tolerance
    start = np.asarray(start)[outside]
    distance = abs(start - 1)
    heading = (start - 1) / distance
    end = 1 + tolerance * heading

    # The line passes 0 at a distance `miss`, when r = `nearest`. The angle that it sweeps, seen from 0,
    # over `miss` is the time spent crawling past; on the real axis that ratio has a limit, or is infinite.
    miss, nearest, length = abs(heading.imag), -heading.real, distance - tolerance
    alignment = (start * end.conjugate()).real
    crawl = np.divide(length, alignment, out=np.full_like(length, np.inf), where=alignment > 0)
    np.divide(np.arctan2(miss * length, alignment), miss, out=crawl, where=miss > 0)
    time[outside] = np.log(distance * abs(end) / (tolerance * abs(start))) + nearest * crawl
    return time


@dataclass(frozen=True, eq=False)
class Basins:
    """Transit times to both signs of a gain. Every array has the shape of `initial_log`."""

    initial_log: NDArray[np.complex128]
    positive_time: NDArray[np.float64]
    negative_time: NDArray[np.float64]
    may_overshoot: NDArray[np.bool_]
    """Starts so large that one update can collapse the filter, which the mean flow does not show."""

    def identifies(self, within: float = np.inf) -> NDArray[np.str_]:
        """Which signs each start reaches in under `within` samples: neither, positive, negative or both."""
        if not within > 0:
            raise ValueError(f"within must be above 0, not {within!r}")
        names = np.array(["neither", "positive", "negative", "both"])
        return names[(self.positive_time < within) + 2 * (self.negative_time < within)]


def log_basins(
    gain: float,
    step: float,
    initial_log: ArrayLike | None = None,
    *,
    layers: int = 1,
    input_power: float = 1.0,
    tolerance: float = 0.1,
) -> Basins:
    """Map the starts that identify +|gain| and -|gain|.

    By default `initial_log` is a (201, 361) grid. Down the rows |exp(w)| goes from |gain| / 100 to
    4 |gain|; along them the phase goes from -pi to pi.
    """
    check_gain(gain)
    if initial_log is None:
        magnitudes = abs(gain) * np.geomspace(0.01, 4, 201)
        initial_log = np.log(magnitudes)[:, None] + 1j * np.pi * (np.arange(-180, 181) / 180)
    logs = finite_array("initial_log", initial_log).astype(complex)
    positive, negative = (
        log_transit_time(signed, step, logs, layers=layers, input_power=input_power, tolerance=tolerance)
        for signed in (abs(gain), -abs(gain))
    )
    first_step = step * layers * input_power * np.exp(2 * logs.real)
    return Basins(logs, positive, negative, first_step > SAFE_EFFECTIVE_STEP)
