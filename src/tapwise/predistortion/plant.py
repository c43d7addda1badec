"""The model of the plant, from all the captures."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from tapwise.engine.arrays import Array
from tapwise.fitting.levenberg import minimise, successive_halving
from tapwise.predistortion.blocks import Convolution, bend, convolution, memory
from tapwise.predistortion.captures import Capture
from tapwise.predistortion.cascade import Cascade
from tapwise.predistortion.linear import Response
from tapwise.predistortion.objectives import ModelError, pieces
from tapwise.predistortion.spectra import Channel, density
from tapwise.signals.spectra import frequencies, inverse, minimum_phase, transform

SAMPLES = 20_000  # of all the captures, that the model is fitted to
RACED_SAMPLES = 8000  # of those, on which its starts are raced
FLAT = 2.0  # the greatest ratio of gains within the band, of a response that counts as flat
SHORTEST_TAIL = 64  # of the filters, since distortion hides a faint echo from the linear response
SLOPE = Response(np.array([1, -9, 45, 0, -45, 9, -1]) / 60, -3)  # the derivative by time


class Sizes(NamedTuple):
    """How far in time the filters reach, and how long the pieces are that they are fitted on."""

    is_complex: bool
    stride: int  # samples in which the envelope changes
    lags: Array
    margin: int
    length: int

    @classmethod
    def of(cls, captures: Sequence[Capture], response: Response, channel: Channel) -> Self:
        is_complex, shortest = np.iscomplexobj(captures[0].sent), min(len(capture.sent) for capture in captures)
        stride = int(np.clip(min(round(0.2 / channel.width), shortest // 1000), 1, 4))
        lags = np.arange(response.first, min(max(response.lags[-1], SHORTEST_TAIL), shortest // 16) + 1)
        margin = min(len(lags) + 40 * stride, shortest // 4)
        length = max(2 ** (6 * margin).bit_length(), 1024)
        return cls(is_complex, stride, lags, margin, min(length, shortest - shortest % 2))

    def filter(self, start: Response) -> Convolution:
        """For the branch. An amplifier's filters are brief, and a loudspeaker's ring."""
        dense, reach = (6, 1.0) if self.is_complex else (24, 6.0)
        return convolution(start, self.lags, dense, 0.2 * abs(start.taps).max(), reach * self.stride)

    def bypass(self, start: Response) -> Convolution:
        """Small, but long enough for ripple and echoes."""
        dense, reach = (20, 32.0) if self.is_complex else (68, 64.0)
        return convolution(start, self.lags, dense, 0.003, reach * self.stride)


class Plant(NamedTuple):
    model: Cascade
    flat: bool  # whether its response is nearly the same throughout the band
    error: float  # the share of the captures' power that it leaves unexplained


def fit_plant(captures: Sequence[Capture], response: Response, sizes: Sizes) -> Plant:
    x, y, drifts, place = [], [], [], 0
    for capture in captures:
        sent, received, rows = capture.sent, capture.received, _drifts(capture, later=place > 0)
        for chosen in pieces(sent, sizes.length, sizes.margin, SAMPLES // min(len(captures), 3)):
            x.append(sent[chosen])
            y.append(received[chosen])
            drifts.append((place, rows[:, chosen]))
        place += len(rows)
    inputs, outputs = np.array(x), np.array(y)
    power, gains = density(captures[0].sent, frequencies(inputs))[1], abs(response.spectrum(inputs))
    low, high = np.quantile(gains, [0.02, 0.98], weights=power, method="inverted_cdf")
    flat = bool(high < FLAT * low)
    few = slice(None, None, max(inputs.size // RACED_SAMPLES, 1))
    rivals = [
        ModelError(start, inputs[few], outputs[few], drifts[few], sizes.margin)
        for start in _starts(inputs, response, sizes, flat)
    ]
    best = successive_halving(rivals, lambda rival: minimise(rival, 4).error)
    objective = ModelError(best.cascade, inputs, outputs, drifts, sizes.margin)
    damping = minimise(objective, 4).damping
    # Each frequency counts by its own noise, or the misfit in the band would drown what lies beside it.
    noise = uniform_filter1d(np.mean(abs(objective.residuals()) ** 2, axis=0), sizes.length // 32, mode="wrap")
    objective.weight = (noise + 0.03 * noise.mean() + 1e-300) ** -0.5
    for iterations in (2, 4):
        objective.weigh_evidence()
        damping = minimise(objective, iterations, 0.03, damping / 100).damping
    objective.weight = np.ones_like(noise)
    total = np.sum(abs(objective.weighted(outputs, objective.weight)) ** 2)
    return Plant(objective.cascade, flat, objective.error() / total)


def _drifts(capture: Capture, later: bool) -> Array:
    """What small errors of offset and carrier add to a capture. Later ones also have their own gain and delay."""
    y = capture.received
    rows = [capture.leak]
    if np.iscomplexobj(y):
        rows.append(y * np.linspace(-1, 1, len(y)))
    if later:
        rows += [y, SLOPE(y)]
    return np.array(rows)


def _starts(x: Array, response: Response, sizes: Sizes, flat: bool) -> Iterator[Cascade]:
    """Models with the plant's linear response, which differ in how much of it comes before the curve."""
    whole = response.spectrum(x)
    one, root = np.ones_like(whole), minimum_phase(np.sqrt(abs(whole) + 1e-2 * abs(whole).max()), x)
    no_filters = flat and sizes.is_complex
    splits = [(one, one)] if no_filters else [(one, whole), (whole, one), (root, whole / root)]
    if not sizes.is_complex:  # a cone bends with its displacement, which only low frequencies make large
        delay = np.exp(-2j * np.pi * frequencies(x))
        lowest, low = (corner / (1 - (1 - corner) * delay) for corner in (0.01, 0.05))  # one-pole low-passes
        splits += [(whole * lowest**2, whole / abs(whole).max()), (low, whole)]
    for before, after in splits:
        entering = inverse(before * transform(x), x)
        peak = abs(entering).max()
        rest = 0 * whole if no_filters else whole - before * after
        first, second, bypass = (Response.of(each, x, sizes.lags) for each in (before / peak, after * peak, rest))
        yield Cascade.starting(
            sizes.filter(first),
            (bend(sizes.is_complex), memory(entering / peak, sizes.stride)),
            sizes.filter(second),
            sizes.bypass(bypass),
            x.dtype,
        )
