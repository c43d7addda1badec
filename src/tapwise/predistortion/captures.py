"""Checking captures, and taking out what the bench added: delay, gain, phase, carrier offset and bad samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.model.stages import interleaved
from tapwise.predistortion.linear import SINC, Response, best_linear
from tapwise.predistortion.spectra import density, usual
from tapwise.signals.carrier import carrier_offset, turned_back
from tapwise.signals.checks import block, channels, check_finite, each_record, precision
from tapwise.signals.lags import fractional_lag, strongest_lag
from tapwise.signals.outliers import dropouts, gross, on_rails, unexplained

FEWEST = 1000  # samples that the two signals must share
MOST = 1 << 20  # of a signal that are looked at
RELATED = 0.3  # the least share of what came back that a linear filter must explain


class Alignment(NamedTuple):
    """What came back was about gain x sent[n - delay], turning by `carrier_offset` cycles a sample."""

    delay: float
    gain: complex
    carrier_offset: float


class Receiver(NamedTuple):
    """What it recorded over the samples that both signals have: turns[n] received[n - fraction], and a constant."""

    raw: Array
    fraction: float  # of a sample
    turns: Array  # the gain and the carrier's phase at each sample
    bad: Array  # (samples, real parts): which are left out


class Aligned(NamedTuple):
    """The samples of a capture that both signals have. `received` is in the units of `sent`, and in step with it.

    Where the receiver's samples are bad, it holds a guess.
    """

    sent: Array
    received: Array
    start: int  # in the signal that was sent
    alignment: Alignment
    receiver: Receiver

    @property
    def leak(self) -> Array:
        """What a constant at the receiver has become, now that the carrier offset is out."""
        turn = self.alignment.carrier_offset
        return np.exp(-2j * np.pi * turn * np.arange(len(self.sent))) if turn else np.ones_like(self.sent)

    def in_units_of(self, limit: float) -> "Aligned":
        receiver = self.receiver._replace(turns=self.receiver.turns * limit)
        return self._replace(sent=self.sent / limit, received=self.received / limit, receiver=receiver)

    def mended(self, expected: Array, margin: int) -> "Aligned":
        """With the bad samples found anew by a model's response, and filled in from it.

        Within `margin` of the ends that response lacks some of its input, and accuses no sample.
        """
        raw, fraction, turns, was_bad = self.receiver
        raw, seen = raw[:, None], (turns * Response.delay(fraction)(expected))[:, None]
        seen += np.nanmedian(interleaved(raw - seen), axis=0).view(raw.dtype)
        bad, inner = was_bad.copy(), slice(margin, -margin)
        bad[inner] = _bad_samples(raw[inner], seen[inner])
        if not (bad.any() or was_bad.any()):
            return self
        errors = np.where(bad, 0, interleaved(raw - seen)).view(raw.dtype)[:, 0]
        received = expected + Response.delay(-fraction)(errors / turns)
        return self._replace(received=received, receiver=self.receiver._replace(bad=bad))


def _bad_samples(raw: Array, seen: Array) -> Array:
    """As `Receiver.bad`. Of a sample that is clipped in I, the Q is still good, and shows the plant at its peaks."""
    parts = interleaved(raw)
    clipped = on_rails(parts)
    seen = np.where(clipped, interleaved(seen).clip(np.nanmin(parts, 0), np.nanmax(parts, 0)), interleaved(seen))
    seen = seen.view(raw.dtype)
    lost = np.isnan(raw) | dropouts(raw, seen)
    for _ in range(2):  # gross values hide the others
        lost |= unexplained(np.where(lost, np.nan, raw), seen)
    return lost | clipped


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
        if np.isinf(y).any():
            raise ValueError(f"y[{np.isinf(y).argmax()}] is infinite: give NaN for a sample that is missing")
        if np.isnan(y).mean() > 0.5:
            raise ValueError("over half of what came back is missing")
        if (x == x[0]).all():
            raise ValueError("what was sent is constant, so it shows nothing of the plant")
        if not np.nanstd(y) or np.nanmin(y) == np.nanmax(y):
            raise ValueError("what came back is constant: the path has no gain")
        return x[:MOST, 0], y[:MOST, 0]

    return each_record(check, given)


def aligned(records: Sequence[tuple[Array, Array]]) -> tuple[list[Aligned], Response]:
    """The captures, and the first one's linear response, to which the others are aligned."""
    response: Response | None = None

    def align(x: Array, y: Array) -> Aligned:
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


def _related(x: Array, y: Array, response: Response | None) -> tuple[Aligned, Response] | None:
    """The capture without its offset, and the linear response, if that explains enough. It is fitted if not given."""
    if not (capture := _capture(x, y, response)):
        return None
    lead, longest = (16, 96) if np.iscomplexobj(x) else (64, 1024)
    for _ in range(3):  # bad samples spoil the response by which they are found
        linear = response or best_linear(capture.sent, capture.received, lead, longest)
        capture = capture.mended(linear(capture.sent), min(len(linear.taps) + SINC, len(capture.sent) // 4))
        if not capture.receiver.bad.any():
            break
        capture = _at_unit_gain(capture, response)
    error, leak, good = capture.received - linear(capture.sent), capture.leak, ~capture.receiver.bad.any(1)
    if good.mean() < 0.5 or np.var(error[good]) > (1 - RELATED) * np.var(capture.received[good]):
        return None
    return capture._replace(received=capture.received - leak * np.vdot(leak, error) / len(leak)), linear


def _at_unit_gain(capture: Aligned, response: Response | None) -> Aligned:
    sent, received, _, alignment, receiver = capture
    reference = response(sent) if response else sent
    gain = (np.sign(np.vdot(reference - reference.mean(), received)) * received.std() / reference.std()).item()
    return capture._replace(
        received=received / gain,
        alignment=alignment._replace(gain=alignment.gain * gain),
        receiver=receiver._replace(turns=receiver.turns * gain),
    )


def _why_unrelated(x: Array, y: Array, response: Response | None) -> str:
    """A fault of the bench is named if the two are related without it."""
    if np.iscomplexobj(x) and _related(x, y.conj(), response):
        return "its spectrum is mirrored, as when I and Q are exchanged, so give its complex conjugate"
    if (bad := gross(x[:, None])[:, 0]).any() and _related(np.where(bad, 0, x), y, response):
        return f"what was sent has outliers, the first at sample {bad.argmax():,}"
    return "they are unrelated, or their rates differ"


def _capture(x: Array, y: Array, response: Response | None) -> Aligned | None:
    """In step and at unit gain, or None if the part that the two share has no gain."""
    reference, raw = response(x) if response else x, y
    doubtful = np.isnan(y) | gross(y[:, None])[:, 0]
    y, offset = np.where(doubtful, 0, y - y[~doubtful].mean()), 0.0
    turns = np.ones_like(y)
    if np.iscomplexobj(x):
        sent, received = _overlap(len(x), len(y), _lag(abs(x), abs(y)))  # magnitudes do not turn
        offset = carrier_offset(x[sent, None], y[received, None])
        y, turns = turned_back(y, offset), turned_back(turns, -offset)
    lag = _lag(reference, y)
    if response or np.iscomplexobj(x):  # whitening lets distortion beside the band move the peak by a sample or two
        lag = strongest_lag(reference, y, range(lag - 3, lag + 4), None).lag
    sent, received = _overlap(len(x), len(y), lag)
    x, reference, y = x[sent], reference[sent], y[received]
    # A real plant's own phase is as good as a delay, and is left to its linear response.
    fraction = fractional_lag(reference, y) if response or np.iscomplexobj(x) else 0.0
    signals = x, reference, Response.delay(-fraction)(y), raw[received], turns[received], doubtful[received]
    x, reference, y, raw, turns, doubtful = (signal[SINC:-SINC] for signal in signals)
    if not 0 < abs(np.vdot(reference - reference.mean(), y)) < np.inf:
        return None
    receiver = Receiver(raw, fraction, turns, np.tile(doubtful[:, None], 1 + np.iscomplexobj(x)))
    return _at_unit_gain(Aligned(x, y, sent.start + SINC, Alignment(lag + fraction, 1, offset), receiver), response)


def _lag(x: Array, y: Array) -> int:
    """By which y follows x, among all that leave them enough samples in common."""
    shared = FEWEST // 2
    return strongest_lag(x, y, range(shared - len(x), len(y) - shared)).lag


def _overlap(sent: int, received: int, lag: int) -> tuple[slice, slice]:
    start, stop = max(-lag, 0), min(sent, received - lag)
    return slice(start, stop), slice(start + lag, stop + lag)


def _swapped(capture: Aligned, response: Response) -> bool:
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
