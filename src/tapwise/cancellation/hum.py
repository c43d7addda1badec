"""Hum: a tone of the reference and its harmonics, in a record that is held in memory.

The reference gives the tone's phase phi[n], wander included. Harmonic k of the hum is the real part of
c_k[n] exp(j k phi[n]), where the envelope c_k changes slowly. Each envelope is found by demodulating the
signal and smoothing the result, over as long a time as cross-validation favours. The smoother looks both
ways and fits lines, so the ends of a record need no time to settle.
"""

import math

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import fftconvolve, periodogram

from tapwise.cancellation.conditioning import limited
from tapwise.engine.arrays import Array

MAINS = 50, 60  # hertz
MAINS_RANGE = 0.02  # the share by which it may be off
MAINS_HARMONICS = 8  # in which it is sought
MAINS_CLEAR = 4.0  # its power over that of nine tenths of the frequencies around it
FEWEST_CYCLES = 24
LINE_WIDTH = 0.02  # of its frequency, on each side: a tone may wander this far
LINE_SHARE = 0.25  # of the power, that a tone holds at least
MOST_TONES, MOST_HARMONICS, ALIASED_HARMONICS = 4, 64, 7
LONGEST_GAP = 8  # after so many absent harmonics, no more are sought
NEGLIGIBLE = 1e-3  # share of a reference's power
FRAME_CYCLES = 4  # between points of an envelope
NARROWEST = 1.5  # the smoother's standard deviation, in frames


def without_hum(x: Array, d: Array) -> tuple[Array, list[float]]:
    """The signal without the hum of the references' tones, and their frequencies in radians a sample."""
    found: list[float] = []
    for tones, reference, _ in map(tones_of, x.T):
        for tone in tones:
            if not np.isclose(found, tone, rtol=0.01, atol=0).any():  # three phases of one supply are one tone
                d = d - hum_in(d, reference, tone)
                found.append(tone)
    return d, found


def without_mains(d: Array, rate: float) -> tuple[Array, list[float]]:
    """The same without a reference. A steady sine stands in for it, at the frequency that the signal shows."""
    frequencies, powers = periodogram(limited(d), 2 * np.pi, ("tukey", 0.25), axis=0)
    power = (powers / (powers.mean(0) + 1e-300)).sum(1)
    nominal = 2 * np.pi * np.array(MAINS) / rate
    resolved = [tone for tone in nominal if len(d) * _clearance(tone) >= 2 * np.pi * FEWEST_CYCLES]
    lines = [_mains_line(frequencies, power, tone) for tone in resolved]
    evidence, tone = max(lines, default=(0, 0))
    if not evidence:
        return d, []
    return d - hum_in(d, np.cos(tone * np.arange(len(d))), tone), [tone]


def _mains_line(frequencies: Array, power: Array, nominal: float) -> tuple[float, float]:
    """How far the harmonics near those of `nominal` stand out, and the fundamental that the clearest one gives."""
    width, lines = max(MAINS_RANGE * nominal, frequencies[1]), [(1.0, nominal)]
    smooth = uniform_filter1d(power, math.ceil(width / 4 / frequencies[1]))
    for k in range(1, min(math.ceil(np.pi / nominal), MAINS_HARMONICS + 1)):
        distance = abs(frequencies - k * nominal)
        inside, around = distance <= width, (distance > 2 * width) & (distance <= 8 * width)
        background = np.quantile(smooth[around], 0.9) + 1e-12 * power.mean()
        if smooth[inside].max() > MAINS_CLEAR * background:
            centre = np.average(frequencies[inside], weights=np.maximum(power[inside] - background, 0))
            lines.append((smooth[inside].max() / background, centre / k))
    return sum(math.log(height) for height, _ in lines), max(lines)[1]


def tones_of(reference: Array) -> tuple[list[float], Array, Array]:
    """A channel's tones, the channel without glitches, and what it holds besides the tones."""
    for channel in (limited(reference[:, None])[:, 0], reference):  # what seem glitches may be the tone's own pulses
        tones, rest = _find_tones(channel)
        if tones:
            break
    return tones, channel, rest * (rest.var() > NEGLIGIBLE * channel.var())


def _find_tones(reference: Array) -> tuple[list[float], Array]:
    """The fundamentals that dominate one channel, and the channel without them."""
    tones: list[float] = []
    rest = reference - reference.mean()
    while len(tones) < MOST_TONES and rest.var() > NEGLIGIBLE * reference.var() and (tone := _strongest_tone(rest)):
        tones.append(tone)
        rest = rest - hum_in(rest[:, None], rest, tone)[:, 0]
    return tones, rest


def _strongest_tone(samples: Array) -> float | None:
    frequencies, power = periodogram(samples, 2 * np.pi, ("tukey", 0.25))

    def around(centre: float, widths: float = 1) -> Array:
        return power * (abs(frequencies - centre) <= widths * max(LINE_WIDTH * centre, 2 * frequencies[1]))

    def is_line(centre: float, share: float) -> bool:
        inside = around(centre).sum()
        cycles = len(samples) * _clearance(centre) / (2 * np.pi)
        return cycles >= FEWEST_CYCLES and inside > max(share * power.sum(), 0.8 * around(centre, 4).sum())

    peak = frequencies[power.argmax()]
    if len(samples) < 2 * FEWEST_CYCLES or not is_line(peak, LINE_SHARE):
        return None
    # A rectifier's current may be strongest at its second or third harmonic.
    lowest = next((peak / k for k in (3, 2) if is_line(peak / k, 0.01)), peak)
    return float(np.average(frequencies, weights=around(lowest)))


def _clearance(tone: float) -> float:
    """How far a tone lies from zero and from its own image."""
    return min(tone, 2 * (np.pi - tone))


def hum_in(signal: Array, reference: Array, tone: float) -> Array:
    """The part of a signal, (samples, channels), that is locked to a tone of the reference. It has no offset."""
    frames = _Frames(len(signal), math.ceil(FRAME_CYCLES * 2 * np.pi / _clearance(tone)))
    phase = tone * np.arange(len(signal))
    envelope = frames.average((reference - reference.mean()) * np.exp(-1j * phase))
    size = abs(envelope) / (abs(envelope).max() or 1.0)
    wander, _ = _smooth(np.unwrap(np.angle(envelope)), frames.times, frames.weights * (size**2 + 1e-9), freely=True)
    carrier = np.exp(1j * (phase + frames.curve(wander)))
    return np.column_stack([_harmonics(each - each.mean(), carrier, size, tone, frames) for each in signal.T])


def _harmonics(samples: Array, carrier: Array, size: Array, tone: float, frames: "_Frames") -> Array:
    """Subtracted in turn, so that two which alias to one frequency are not both counted."""
    rest, harmonic, slip = samples.copy(), np.ones_like(carrier), np.zeros_like(size)
    last_found = 0
    for k in range(1, min(max(int(np.pi / tone), ALIASED_HARMONICS), MOST_HARMONICS) + 1):
        if k > last_found + LONGEST_GAP:
            break
        harmonic *= carrier
        if abs(math.remainder(k * tone, 2 * np.pi)) < tone / 2:  # it aliases to where an offset would be
            continue
        # An envelope may be steady, follow the reference's size, or turn as the fundamental slips against it.
        shapes = [np.ones_like(size), size + 1e-6, np.exp(1j * k * slip)]
        envelope = _envelope(2 * frames.average(rest * harmonic.conj()), shapes, frames)
        if envelope.any():
            is_own_image = abs(math.sin(k * tone)) <= 0.01 * tone  # at half the rate, where it was counted twice
            rest -= (frames.curve(envelope) * harmonic).real / (2 if is_own_image else 1)
            last_found = k
            if k == 1:
                slip = np.unwrap(np.angle(envelope))
    return samples - rest


def _envelope(values: Array, shapes: list[Array], frames: "_Frames") -> Array:
    """The best fit of a shape times a smooth curve, or zero. Frames count by how quiet the wanted signal is."""
    rough = _local_line(values, frames.times, frames.weights, 4 * NARROWEST)
    noise = uniform_filter1d(abs(values - rough) ** 2, 7, mode="reflect")
    if not noise.any():
        return values
    weights = frames.weights / (np.maximum(noise, 0) + np.median(noise) + 1e-6 * noise.mean())
    fits = [_smooth(values / shape, frames.times, weights * abs(shape) ** 2) for shape in shapes]
    best = np.argmin([error for _, error in fits])
    curve, error = fits[best]
    return shapes[best] * curve if error < weights @ abs(values) ** 2 else np.zeros_like(values)


def _smooth(values: Array, times: Array, weights: Array, freely: bool = False) -> tuple[Array, float]:
    """A smooth curve, and its weighted error in predicting each frame from all but its neighbours.

    Unless `freely`, a narrow smoother must win by a margin, since the wanted signal is a little predictable too.
    """
    widths = NARROWEST * 2.0 ** np.arange(math.ceil(math.log2(len(values))) + 1)
    errors = np.array([weights @ abs(values - _local_line(values, times, weights, w, gap=True)) ** 2 for w in widths])
    errors *= 1 if freely else 1 + 1 / widths + 4 / len(values)
    return _local_line(values, times, weights, widths[errors.argmin()]), errors.min()


def _local_line(values: Array, times: Array, weights: Array, width: float, gap: bool = False) -> Array:
    """At each time, the value of a line fitted by least squares under a Gaussian window."""
    half = min(math.ceil(4 * width), len(values))
    window = np.exp(-0.5 * (np.arange(-half, half + 1) / width) ** 2)
    if gap:
        window[half - 1 : half + 2] = 0
    terms = weights * np.array([np.ones_like(times), times, times**2, values, values * times])
    count, *sums = fftconvolve(terms, window[None], "same", axes=1)
    time, square, value, product = sums / (abs(count) + 1e-12 * weights.max())
    time, variance = time.real, abs(square - time**2)
    fitted = value + (times - time) * (product - value * time) / (variance + 1e-3)
    return fitted if np.iscomplexobj(values) else fitted.real


class _Frames:
    """Triangular windows, `hop` samples apart. The record's ends are tapered, or other frequencies would leak in."""

    def __init__(self, samples: int, hop: int) -> None:
        self.hop, self.places = hop, (np.arange(samples) + 0.5) / hop
        self.taper = np.sin(np.pi / 2 * np.minimum(np.minimum(self.places, self.places[::-1]), 1)) ** 2
        self.count = math.ceil(samples / hop)
        self.weights = self._sums(np.ones(samples))
        self.times = self._sums(self.places) / self.weights  # each window's centre, in hops

    def _sums(self, values: Array) -> Array:
        pieces = np.zeros((self.count, self.hop), values.dtype)
        pieces.ravel()[: len(values)] = self.taper * values
        rising = pieces @ ((np.arange(self.hop) + 0.5) / self.hop)
        return (np.append(pieces.sum(1) - rising, 0) + np.append(0, rising))[: round(len(values) / self.hop) + 1]

    def average(self, values: Array) -> Array:
        return self._sums(values) / self.weights

    def curve(self, points: Array) -> Array:
        """Straight lines through a value for each frame, at every sample."""
        slopes = np.diff(points) / np.diff(self.times)  # the first and last lines run on for two hops
        times = np.r_[self.times[0] - 2, self.times, self.times[-1] + 2]
        return np.interp(self.places, times, np.r_[points[0] - 2 * slopes[0], points, points[-1] + 2 * slopes[-1]])
