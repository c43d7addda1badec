"""Which method suits the signals."""

from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from tapwise.cancellation.hum import NEGLIGIBLE, without_hum
from tapwise.cancellation.inputs import Inputs
from tapwise.cancellation.lags import find_lags
from tapwise.cancellation.methods import SAMPLES_PER_WEIGHT, TAPS, Acoustic, Hum, LeastSquares, Method
from tapwise.engine.checks import check_number
from tapwise.filters.echo import EARLIEST, HIGHEST_RATE, LATEST, LONGEST_DELAY, LOWEST_RATE, TAILS

USUAL_RATE = 16000  # what the canceller takes an unknown rate to be
MARGIN = 0.05  # seconds by which an echo may begin before its strongest part
FEWEST_FOR_A_ROOM = 8192  # samples
SEARCHED_PIECES = 8
NOTICEABLE = 0.05  # a relative difference between what two fits leave


class Wishes(NamedTuple):
    """The user's options. `delay` is in seconds, or in samples if the rate is not known."""

    taps: int | None = None
    tail: float | None = None
    delay: float = 0.0
    suppress: bool = False


def choose_method(inputs: Inputs, wishes: Wishes) -> Method:
    check_number("--delay", wishes.delay, -1e6, 1e6)
    wants_room, wants_taps = wishes.tail is not None or wishes.suppress, wishes.taps is not None or inputs.is_complex
    if wants_room and wants_taps:
        raise ValueError(f"{'--suppress' if wishes.suppress else '--tail'} is for real signals, without --taps")
    if not (wants_room or wants_taps) and (hum := _hum(inputs)):
        return hum
    given = round(wishes.delay * (inputs.rate or 1))
    if abs(given) >= len(inputs.opening[1]) and abs(given) >= (length := sum(len(d) for _, d in inputs.blocks())):
        duration = f"{length / inputs.rate:.4g} seconds" if inputs.rate else f"{length:,} samples"
        raise ValueError(f"--delay {wishes.delay:g} is longer than the signal's {duration}")
    lag = None if given else _earliest_lag(inputs)
    if wants_taps:
        return _least_squares(inputs, wishes.taps, given, lag)
    room = partial(_room, inputs, wishes, given, lag)
    x, is_sound = inputs.opening[0], _working_rate(inputs) == inputs.rate
    nothing_to_fit = (lag is None and not given) or len(x) - abs(given) < SAMPLES_PER_WEIGHT * TAPS * x.shape[1]
    if wants_room or (is_sound and nothing_to_fit):
        return room()

    # A short filter should leave a trace of the reference in sound, and none in anything else. If not, try both.
    short = _least_squares(inputs, None, given, lag)
    leaves_a_trace = np.isfinite(find_lags(x[: len(short.left)], short.left, len(x))).any()
    if is_sound and leaves_a_trace:
        return room()
    if is_sound or (leaves_a_trace and len(x) >= FEWEST_FOR_A_ROOM):
        return min((room(), short), key=lambda method: method.energy_left(inputs))
    return short


def _working_rate(inputs: Inputs) -> float:
    """The canceller works in samples, so any rate can be taken as the nearest that it accepts."""
    return min(max(inputs.rate or USUAL_RATE, LOWEST_RATE), HIGHEST_RATE)


def _room(inputs: Inputs, wishes: Wishes, delay: int, lag: int | None) -> Acoustic:
    """With the delay given; or with the lag found, if the canceller's own search would miss that."""
    rate = _working_rate(inputs)
    stretch = rate / (inputs.rate or rate)  # the file's seconds in one of the canceller's
    if wishes.tail is not None:
        check_number("--tail", wishes.tail, TAILS[0] * stretch, TAILS[1] * stretch, "[]")
    if delay:
        unit = rate / (inputs.rate or 1)
        check_number("--delay", wishes.delay, -EARLIEST * unit, LATEST * unit, "[]")
    if lag is not None and not 0 <= lag < (LONGEST_DELAY - MARGIN) * rate:
        delay = max(lag - int(MARGIN * rate), -int(EARLIEST * rate))
    return Acoustic(inputs, rate, wishes.tail and wishes.tail / stretch, delay, wishes.suppress)


def _hum(inputs: Inputs) -> Method | None:
    """If the references are tones, and the little else that they hold leaves no trace in the signal."""
    x, d = inputs.opening
    rest, left, tones = without_hum(x, d)
    shares = rest.var(0) / (x.var(0) + 1e-300)
    if not tones or np.isfinite(find_lags(rest[:, shares > NEGLIGIBLE], left, len(x))).any():
        return None
    return Hum(x.shape[1], tones)


def _earliest_lag(inputs: Inputs) -> int | None:
    """From the first piece in which a reference shows, since a call may open with silence."""
    for x, d in islice(inputs.pieces(), SEARCHED_PIECES):
        if np.isfinite(lags := find_lags(x, d, int(EARLIEST * _working_rate(inputs)))).any():
            return int(np.nanmin(lags))
    return None


def _least_squares(inputs: Inputs, taps: int | None, given: int, lag: int | None) -> LeastSquares:
    """At the delay given; or at the lag found, if the taps miss that and it fits better."""
    method = _fitted(inputs, taps, given)
    if lag is None or 0 <= lag - method.model.delay < 3 * method.model.taps / 4:
        return method
    if len(inputs.opening[0]) - abs(lag) < SAMPLES_PER_WEIGHT * method.model.taps * len(method.gains):
        return method
    return min((method, _fitted(inputs, taps, lag)), key=lambda each: each.left.var(0).sum())


def _fitted(inputs: Inputs, taps: int | None, delay: int) -> LeastSquares:
    """The robust fit, if what it leaves is smoother and no larger. Glitches would dominate a mean square."""
    plain, robust = (LeastSquares(inputs, taps, delay, each) for each in (False, True))
    roughness = [abs(np.diff(fit.left, axis=0)).mean() for fit in (plain, robust)]
    size = [abs(fit.left - np.median(fit.left.real, 0)).mean() for fit in (plain, robust)]
    return robust if roughness[1] < (1 - NOTICEABLE) * roughness[0] and size[1] < (1 + NOTICEABLE) * size[0] else plain
