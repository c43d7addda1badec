"""The model of the plant, from all the captures."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from tapwise.engine.arrays import Array, real_view
from tapwise.fitting.levenberg import minimise, successive_halving
from tapwise.predistortion.blocks import Convolution, bend, convolution, memory
from tapwise.predistortion.captures import Aligned
from tapwise.predistortion.cascade import Cascade, response_to
from tapwise.predistortion.linear import Response
from tapwise.predistortion.objectives import ModelError, Piece, pieces, window
from tapwise.predistortion.spectra import Band, density
from tapwise.signals.lags import MEDIAN_SQUARE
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
    def of(cls, captures: Sequence[Aligned], response: Response, channel: Band) -> Self:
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


class PlantModel(NamedTuple):
    model: Cascade
    flat: bool  # whether its response is nearly the same throughout the band
    error: float  # the share of the captures' power that it leaves unexplained, on pieces that it did not see
    residual: Array  # the power density of that error in the last capture, on the frequencies of a piece
    covariance: Array  # of its real parameters

    def doubt(self, drive: Array, sizes: Sizes) -> tuple[Array, Array]:
        """Frequencies, and the density of the error that it is likely to make in the response to this drive.

        That is what it could not explain, and what its parameters leave open where the captures did not drive it so.
        The second comes from one or two directions, so its median is well below its mean.
        """
        x, taper = drive[pieces(drive, sizes.length, sizes.margin, RACED_SAMPLES)], window(sizes.length, sizes.margin)
        variances, axes = np.linalg.eigh(self.covariance)
        spread = (axes * np.sqrt(np.maximum(variances, 0))).T.astype(np.float32)
        unknown = [np.sum(abs(transform(spread @ self.model.jacobian(each) * taper)) ** 2, axis=0) for each in x]
        return frequencies(x), self.residual + MEDIAN_SQUARE * np.mean(unknown, axis=0) / np.sum(taper**2)


def fit_plant(captures: Sequence[Aligned], response: Response, sizes: Sizes) -> tuple[PlantModel, list[Aligned]]:
    """The model, and the captures as it mends them. Bad samples that only it shows, or fills in, need another fit."""
    for _ in range(2):
        plant, expected = _fit(captures, response, sizes)
        captures = [capture.mended(y, sizes.margin) for capture, y in zip(captures, expected, strict=True)]
        if not any(capture.receiver.bad.any() for capture in captures):
            break
    return plant, list(captures)


def _fit(captures: Sequence[Aligned], response: Response, sizes: Sizes) -> tuple[PlantModel, list[Array]]:
    """The model, and what it expects of each capture."""
    drifts = [_drifts(capture, later=number > 0) for number, capture in enumerate(captures)]
    places, chosen = np.cumsum([0, *map(len, drifts)])[:-1], []
    for (sent, received, _, _, receiver), place, rows in zip(captures, places, drifts, strict=True):
        for at in pieces(sent, sizes.length, sizes.margin, SAMPLES // min(len(captures), 3)):
            part = receiver._replace(raw=receiver.raw[at], turns=receiver.turns[at], bad=receiver.bad[at])
            chosen.append(Piece(sent[at], received[at], place, rows[:, at], part))
    inputs, outputs = np.array([piece.sent for piece in chosen]), np.array([piece.received for piece in chosen])
    power, gains = density(captures[0].sent, frequencies(inputs))[1], abs(response.spectrum(inputs))
    low, high = np.quantile(gains, [0.02, 0.98], weights=power, method="inverted_cdf")
    flat = bool(high < FLAT * low)
    few = chosen[:: max(inputs.size // RACED_SAMPLES, 1)]
    rivals = [ModelError(start, few, sizes.margin) for start in _starts(inputs, response, sizes, flat)]
    best = successive_halving(rivals, lambda rival: minimise(rival, 4).error)
    objective = ModelError(best.cascade, chosen, sizes.margin)
    damping = minimise(objective, 4).damping
    # Each frequency counts by its own noise, or the misfit in the band would drown what lies beside it.
    noise = uniform_filter1d(np.mean(abs(objective.residuals()) ** 2, axis=0), sizes.length // 32, mode="wrap")
    objective.weight = (noise + 0.03 * noise.mean() + 1e-300) ** -0.5
    for iterations in (2, 4):
        objective.weigh_evidence()
        damping = minimise(objective, iterations, 0.03, damping / 100).damping

    model, (residuals, covariance) = objective.cascade, objective.held_out()
    # Medians over the pieces, since the first order fails for one that alone shows the highest peak.
    powers = abs(residuals) ** 2
    error = np.median(powers.mean(1)) / np.mean(abs(objective.weighted(outputs, np.ones_like(noise))) ** 2)
    latest = powers[[piece.place == places[-1] for piece in chosen]]
    residual = np.median(latest, axis=0) / np.log(2) / np.sum(objective.window**2)  # a bin's power is exponential
    own = slice(real_view(model.parameters).size)
    expected = [
        response_to(model, capture.sent, sizes.margin) + objective.drift(place, rows)
        for capture, place, rows in zip(captures, places, drifts, strict=True)
    ]
    return PlantModel(model, flat, float(error), residual, covariance[own, own]), expected


def _drifts(capture: Aligned, later: bool) -> Array:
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
