"""Which method suits the signals.

They are tried on the opening of the record, the simplest first, until one leaves no trace of the references.
Of those tried, the one that leaves the least power is taken.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from tapwise.cancellation.conditioning import limited
from tapwise.cancellation.hum import tones_of
from tapwise.cancellation.inputs import Inputs
from tapwise.cancellation.methods import Acoustic, Hum, Method
from tapwise.cancellation.sensors import SAMPLES_PER_WEIGHT, TAPS, LeastSquares, best_fit
from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_number
from tapwise.filters.echo import EARLIEST, HIGHEST_RATE, LATEST, LONGEST_DELAY, LOWEST_RATE, TAILS
from tapwise.signals.lags import strongest_lag

USUAL_RATE = 16000  # what the canceller takes an unknown rate to be
MARGIN = 0.05  # seconds by which an echo may begin before its strongest part
FEWEST_FOR_A_ROOM = 8192  # samples, unless the rate is that of sound
SEARCHED_PIECES = 8
DEPTH_DB, CLEAR = 120, 8.0  # a trace is sought at all frequencies alike, and must stand above a tone's leakage


class Options(NamedTuple):
    """The user's. `delay` is in seconds, or in samples if the rate is not known."""

    taps: int | None = None
    tail: float | None = None
    delay: float = 0.0
    suppress: bool = False


def choose_method(inputs: Inputs, options: Options) -> Method:
    tried = []
    for method, x in _candidates(inputs, options):
        left = method.rehearse(inputs.opening)
        tried.append((left.var(0).sum(), method))
        if _earliest_trace(x, left, len(x)) is None:
            break
    return min(tried, key=lambda trial: trial[0])[1]


def _candidates(inputs: Inputs, options: Options) -> Iterator[tuple[Method, Array]]:
    """Those that the options allow, and that the record is long enough for. There is at least one.

    Each comes with the references whose trace would show that it falls short.
    """
    x = inputs.opening[0]
    if not inputs.pairs:
        if options != Options():
            raise ValueError("--suppress, --tail, --taps and --delay need a reference")
        if not inputs.rate or inputs.is_complex:
            raise ValueError("without a reference only mains hum is removed, which needs a real signal and its --rate")
        yield Hum(0, inputs.rate), x
        return
    wants_room, wants_taps = options.tail is not None or options.suppress, options.taps is not None or inputs.is_complex
    if wants_room and wants_taps:
        raise ValueError(f"{'--suppress' if options.suppress else '--tail'} is for real signals, without --taps")
    given = _given_delay(inputs, options)
    if not (wants_room or wants_taps):
        tones, _, rests = zip(*map(tones_of, x.T), strict=True)
        if any(tones):
            yield Hum(x.shape[1], inputs.rate), np.column_stack(rests)
    lag = None if given else _earliest_lag(inputs)
    is_sound = _working_rate(inputs) == inputs.rate
    # Sound with nothing to fit is left to the canceller, which passes it untouched until an echo shows.
    can_fit = (given or lag is not None) and len(x) - abs(given) >= SAMPLES_PER_WEIGHT * TAPS * x.shape[1]
    if wants_taps or not (wants_room or (is_sound and not can_fit)):
        yield _least_squares(inputs, options.taps, given, lag), x
    if wants_room or (not wants_taps and (is_sound or len(x) >= FEWEST_FOR_A_ROOM)):
        yield _room(inputs, options, given, lag), x


def _given_delay(inputs: Inputs, options: Options) -> int:
    check_number("--delay", options.delay, -1e6, 1e6)
    given, length = round(options.delay * (inputs.rate or 1)), inputs.signal.length
    if abs(given) >= length:
        duration = f"{length / inputs.rate:.4g} seconds" if inputs.rate else f"{length:,} samples"
        raise ValueError(f"--delay {options.delay:g} is longer than the signal's {duration}")
    return given


def _working_rate(inputs: Inputs) -> float:
    """The canceller works in samples, so any rate can be taken as the nearest that it accepts."""
    return min(max(inputs.rate or USUAL_RATE, LOWEST_RATE), HIGHEST_RATE)


def _earliest_trace(x: Array, d: Array, farthest: int) -> int | None:
    """The least of the lags at which a reference shows clearly in the signal. It is negative for a late reference."""
    farthest, d = min(farthest, len(x) // 2), limited(d)
    peaks = (strongest_lag(reference, d, range(-farthest, farthest + 1), DEPTH_DB) for reference in limited(x).T)
    return min((peak.lag for peak in peaks if peak.clarity > CLEAR), default=None)


def _earliest_lag(inputs: Inputs) -> int | None:
    """From the first piece in which a reference shows, since a call may open with silence."""
    farthest = int(EARLIEST * _working_rate(inputs))
    lags = (_earliest_trace(x, d, farthest) for x, d in islice(inputs.pieces(), SEARCHED_PIECES))
    return next((lag for lag in lags if lag is not None), None)


def _room(inputs: Inputs, options: Options, delay: int, lag: int | None) -> Acoustic:
    """With the delay given; or with the lag found, if the canceller's own search would miss that."""
    rate = _working_rate(inputs)
    stretch = rate / (inputs.rate or rate)  # the file's seconds in one of the canceller's
    if options.tail is not None:
        check_number("--tail", options.tail, TAILS[0] * stretch, TAILS[1] * stretch, "[]")
    if delay:
        unit = rate / (inputs.rate or 1)
        check_number("--delay", options.delay, -EARLIEST * unit, LATEST * unit, "[]")
    if lag is not None and not 0 <= lag < (LONGEST_DELAY - MARGIN) * rate:
        delay = max(lag - int(MARGIN * rate), -int(EARLIEST * rate))
    return Acoustic(inputs, rate, options.tail and options.tail / stretch, delay, options.suppress)


def _least_squares(inputs: Inputs, taps: int | None, given: int, lag: int | None) -> LeastSquares:
    """At the delay given; or at the lag found, if the taps miss that and it fits better."""
    method = best_fit(inputs, taps, given)
    if lag is None or 0 <= lag - method.model.delay < 3 * method.model.taps / 4:
        return method
    if len(inputs.opening[0]) - abs(lag) < SAMPLES_PER_WEIGHT * method.model.taps * len(method.gains):
        return method
    return min((method, best_fit(inputs, taps, lag)), key=lambda each: each.left.var(0).sum())
