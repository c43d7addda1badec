"""Checking captures, and taking out what the bench added: delay, gain, phase and carrier offset."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.identification.outliers import gross
from tapwise.predistortion.linear import SINC, Response, best_linear
from tapwise.predistortion.spectra import density, usual
from tapwise.signals.carrier import carrier_offset, turned_back
from tapwise.signals.checks import block, channels, check_finite, each_record, precision
from tapwise.signals.lags import fractional_lag, strongest_lag

FEWEST = 1000  # samples that the two signals must share
MOST = 1 << 20  # of a signal that are looked at
RELATED = 0.3  # the least share of what came back that a linear filter must explain


class Alignment(NamedTuple):
    """What came back was about gain x sent[n - delay], turning by `carrier_offset` cycles a sample."""

    delay: float
    gain: complex
    carrier_offset: float


class Capture(NamedTuple):
    """The samples that both signals have. `received` is in the units of `sent`, and in step with it."""

    sent: Array
    received: Array
    start: int  # in the signal that was sent
    alignment: Alignment

    @property
    def leak(self) -> Array:
        """What a constant at the receiver has become, now that the carrier offset is out."""
        turn = self.alignment.carrier_offset
        return np.exp(-2j * np.pi * turn * np.arange(len(self.sent))) if turn else np.ones_like(self.sent)


def checked(given: Sequence[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
    """As flat signals in double precision."""
    dtype = np.result_type(precision(*given[0]), float)

    def check(x: Array, y: Array) -> tuple[Array, Array]:
        if channels(x) > 1 or channels(y) > 1:
            raise ValueError("a predistorter takes one signal: give I and Q as complex numbers, or with --iq")
        if {np.iscomplexobj(x), np.iscomplexobj(y)} != {dtype.kind == "c"}:
            raise ValueError("the signals must be all real or all complex")
        if (shortest := min(x.size, y.size)) < FEWEST:
            raise ValueError(f"a capture needs {FEWEST:,} samples or more, not {shortest:,}")
        x, y = block("x", x, dtype, 1), block("y", y, dtype, 1)
        check_finite(x, x[:0])
        if not np.isfinite(y).all():
            raise ValueError(f"y[{np.argmin(np.isfinite(y))}] is not finite")
        if (x == x[0]).all():
            raise ValueError("what was sent is constant, so it shows nothing of the plant")
        if (y == y[0]).all():
            raise ValueError("what came back is constant: the path has no gain")
        return x[:MOST, 0], y[:MOST, 0]

    return each_record(check, given)


def aligned(records: Sequence[tuple[Array, Array]]) -> tuple[list[Capture], Response]:
    """The captures, and the first one's linear response, to which the others are aligned."""
    response: Response | None = None

    def align(x: Array, y: Array) -> Capture:
        nonlocal response
        if not (found := _related(x, y, response)):
            raise ValueError(f"what came back does not follow what was sent: {_why_unrelated(x, y, response)}")
        capture, response = found
        return capture

    captures = each_record(align, records)
    assert response is not None
    if _swapped(captures[0], response):
        raise ValueError(
            "the signals seem swapped, since what was sent is the more distorted: give the drive first, "
            "and begin with a capture that was made without predistortion"
        )
    return captures, response


def _related(x: Array, y: Array, response: Response | None) -> tuple[Capture, Response] | None:
    """The capture without its offset, and the linear response, if that explains enough. It is fitted if not given."""
    if not (capture := _capture(x, y, response)):
        return None
    sent, received, leak = capture.sent, capture.received, capture.leak
    lead, longest = (16, 96) if np.iscomplexobj(x) else (64, 1024)
    response = response or best_linear(sent, received, lead, longest)
    error = received - response(sent)
    if np.var(error) > (1 - RELATED) * np.var(received):
        return None
    return capture._replace(received=received - leak * np.vdot(leak, error) / len(leak)), response


def _why_unrelated(x: Array, y: Array, response: Response | None) -> str:
    """A fault of the bench is named if the two are related without it."""
    if np.iscomplexobj(x) and _related(x, y.conj(), response):
        return "its spectrum is mirrored, as when I and Q are exchanged, so give its complex conjugate"
    bad_x, bad_y = (gross(signal[:, None])[:, 0] for signal in (x, y))
    if (bad_x.any() or bad_y.any()) and _related(np.where(bad_x, 0, x), np.where(bad_y, y[~bad_y].mean(), y), response):
        which, bad = ("came back", bad_y) if bad_y.any() else ("was sent", bad_x)
        return f"what {which} has outliers, the first at sample {bad.argmax():,}"
    return "they are unrelated, or their rates differ"


def _capture(x: Array, y: Array, response: Response | None) -> Capture | None:
    """In step and at unit gain, or None if the part that the two share has no gain."""
    reference = response(x) if response else x
    y, offset = y - y.mean(), 0.0
    if np.iscomplexobj(x):
        sent, received = _overlap(len(x), len(y), _lag(abs(x), abs(y)))  # magnitudes do not turn
        offset = carrier_offset(x[sent, None], y[received, None])
        y = turned_back(y, offset)
    lag = _lag(reference, y)
    sent, received = _overlap(len(x), len(y), lag)
    x, reference, y = x[sent], reference[sent], y[received]
    # A real plant's own phase is as good as a delay, and is left to its linear response.
    fraction = fractional_lag(reference, y) if response or np.iscomplexobj(x) else 0.0
    x, reference, y = (signal[SINC:-SINC] for signal in (x, reference, Response.delay(-fraction)(y)))
    gain = np.sign(np.vdot(reference - reference.mean(), y)) * y.std() / reference.std()
    if not 0 < abs(gain) < np.inf:
        return None
    return Capture(x, y / gain, sent.start + SINC, Alignment(lag + fraction, gain.item(), offset))


def _lag(x: Array, y: Array) -> int:
    """By which y follows x, among all that leave them enough samples in common."""
    shared = FEWEST // 2
    return strongest_lag(x, y, range(shared - len(x), len(y) - shared)).lag


def _overlap(sent: int, received: int, lag: int) -> tuple[slice, slice]:
    start, stop = max(-lag, 0), min(sent, received - lag)
    return slice(start, stop), slice(start + lag, stop + lag)


def _swapped(capture: Capture, response: Response) -> bool:
    """A plant spreads power into empty bands. Where there are none, it answers late or it compresses the peaks."""
    sent, received = (density(signal)[1] for signal in capture[:2])
    empty = (sent < 0.01 * usual(sent)) & (received < 0.01 * usual(received))
    linear = response(capture.sent)
    expands = _kurtosis(capture.received) > 1.01 * _kurtosis(linear)
    if empty.mean() > 0.1:
        regrowth = np.median(received[empty] / usual(received) / (sent[empty] / usual(sent) + 1e-300))
        leaks = received[empty].sum() / received.sum() / (sent[empty].sum() / sent.sum() + 1e-300)
        if min(regrowth, leaks) > 2:
            return False
        if expands and min(regrowth, leaks) < 0.5:
            return True
    return expands and capture.alignment.delay < 0.5


def _kurtosis(x: Array) -> float:
    power = abs(x - x.mean()) ** 2
    return float(np.mean(power**2) / np.mean(power) ** 2)
