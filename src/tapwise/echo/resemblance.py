"""How much the cancelled signal still resembles the reference, at each block of lag.

This needs no model of the room, so it knows echo from a call's first frames, and where the path moves too fast
to be cancelled. It compares two things that a room leaves alone:

- the loudness of each band over time, by regressing the error's on the reference's;
- the harmonics: the fine structure of the two spectra, which a near-end talker at another pitch does not share.
"""

import math
from typing import NamedTuple

import numpy as np

from tapwise.echo import TINY
from tapwise.echo.bands import BANDS, HARMONIC_BINS
from tapwise.engine.arrays import Array, State, aligned_rows, aligned_zeros, fields_of, record
from tapwise.engine.compiler import inline, part
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import dot, row, span
from tapwise.structures.frequency.partitioned import Partitions, partitions

SILENT = TINY**0.5  # far above the squared loudness of a reference of zeros
REVERBERATION = 0.69  # the share of its power that the reference keeps from block to block
DISTORTION = 0.00075  # and the share of it that reaches every band
LOUDNESS_RATE = 0.005
CENTRING = 0.43  # how much of the means is taken out: with less than all, a steady echo counts too
HARMONICS_RATE = 0.067
TONE_BANDS = (4, 19)  # about 300 to 4,200 Hz
TONE_SHARE = 0.94  # of the power in three bands; speech has less
TONE_BLOCKS = 32  # for which a tone may come back

# The log odds that the error is echo are a weighted sum of the two measures.
LOUDNESS_WEIGHT = 7.9
HARMONICS_WEIGHT = 19.0
ODDS_AGAINST = 13.5


@inline
def loudness(power: float) -> float:
    return (power + TINY) ** (1 / 3)


@lanewise()
def _average(mean: Stretch, square: Stretch, value: Stretch, rate: Vector) -> None:
    mean.store(mean + rate * (value - mean))
    square.store(square + rate * (value * value - square))


@lanewise()
def _average_product(product: Stretch, a: Stretch, b: Stretch, rate: Vector) -> None:
    product.store(product + rate * (a * b - product))


@lanewise(sums=1)
def _total_variance(mean: Stretch, square: Stretch, weights: Stretch, centring: Vector) -> Vector:
    return weights * (square - centring * mean * mean)


@lanewise(sums=1)
def _explained(
    mean: Stretch, square: Stretch, product: Stretch, error_mean: Stretch, weights: Stretch, constants: list[Vector]
) -> Vector:
    """The part of the error's variance that a positive slope explains: covariance^2 / variance."""
    centring, zero, silent = constants
    covariance = (product - centring * mean * error_mean).at_least(zero)
    return weights * covariance * covariance / (square - centring * mean * mean + silent)


@part
class Resemblance(NamedTuple):
    references: Partitions  # for each lag, the loudness of the bands and then the harmonics
    reverberant: Array  # the reference's power in each band
    means: Array  # (lags + 1, BANDS): of the reference's loudness at each lag, and last of the error's
    squares: Array
    products: Array  # of the two
    harmonics: Array  # for each lag, their correlation, weighted by the error's level
    error: Array  # its loudness
    speech: Array  # 1 for the bands that count
    status: Array
    pace: float  # the length of a block, relative to the usual one

    def add_reference(self, power: Array) -> Array:
        """Take a frame's band powers. Returns the place for its harmonics."""
        self.references.rotate()
        newest, leaked = self.references.facing(0), DISTORTION * dot(power, self.speech) + TINY
        kept = REVERBERATION**self.pace
        for band in range(BANDS):
            self.reverberant[band] = power[band] + leaked + kept * self.reverberant[band]
            newest[band] = loudness(self.reverberant[band])
        return span(newest, BANDS, HARMONIC_BINS)

    def add_error(self, power: Array, harmonics: Array) -> None:
        """Take a frame's band powers above the background, and find the lag that it resembles most."""
        now, lags, level = self.status[0], self.harmonics.size, 0.0
        for band in range(BANDS):
            self.error[band] = loudness(power[band])
            level += self.speech[band] * self.error[band] ** 2
        slow, fast = LOUDNESS_RATE * self.pace, HARMONICS_RATE * self.pace
        now.weight += slow * (1 - now.weight)  # the averages began at zero
        now.level += fast * (level - now.level)
        centring, error_mean, error_square = CENTRING / now.weight, row(self.means, lags), row(self.squares, lags)
        _average(error_mean, error_square, self.error, slow)
        variance, best = _total_variance(error_mean, error_square, self.speech, centring) + TINY, -math.inf
        for lag in range(lags):
            reference, mean, square = self.references.facing(lag), row(self.means, lag), row(self.squares, lag)
            _average(mean, square, reference, slow)
            _average_product(row(self.products, lag), reference, self.error, slow)
            shared = level * dot(harmonics, span(reference, BANDS, HARMONIC_BINS)) + TINY
            self.harmonics[lag] += fast * (shared - self.harmonics[lag])
            explained = _explained(
                mean, square, row(self.products, lag), error_mean, self.speech, (centring, 0.0, SILENT)
            )
            odds = LOUDNESS_WEIGHT * explained / variance + HARMONICS_WEIGHT * self.harmonics[lag] / now.level
            if odds > best:
                best, now.lag = odds, lag
        now.probability = 1 / (1 + math.exp(ODDS_AGAINST - best))

    def tone_band(self) -> int:
        """If the reference has long held only a tone or two, and they have just sounded, their band. Otherwise 0."""
        means, peak, whole = row(self.means, 0), TONE_BANDS[0], 0.0
        for band in range(BANDS):
            whole += means[band] ** 3
            if TONE_BANDS[0] <= band < TONE_BANDS[1] and means[band] > means[peak]:
                peak = band
        if means[peak - 1] ** 3 + means[peak] ** 3 + means[peak + 1] ** 3 > TONE_SHARE * whole:
            for lag in range(round(TONE_BLOCKS / self.pace)):
                if self.references.facing(lag)[peak] > means[peak]:
                    return peak
        return 0

    def likely_echo(self, band: int) -> float:
        """The power that the regression predicts at the best lag, times the probability that the error is echo."""
        now = self.status[0]
        slope = self.products[now.lag, band] / (self.squares[now.lag, band] + SILENT)
        return now.probability * (slope * self.references.facing(now.lag)[band]) ** 3

    def _state(self) -> State:
        own = {name: getattr(self, name) for name in ("reverberant", "means", "squares", "products", "harmonics")}
        return {"references": self.references._state(), **own, **fields_of(self.status)}


def resemblance(lags: int, speech: Array, pace: float) -> Resemblance:
    return Resemblance(
        references=partitions(lags, 1, (BANDS + HARMONIC_BINS) // 2),
        reverberant=aligned_zeros(BANDS, float),
        means=aligned_rows(lags + 1, BANDS),
        squares=aligned_rows(lags + 1, BANDS),
        products=aligned_rows(lags, BANDS),
        harmonics=np.zeros(lags),
        error=aligned_zeros(BANDS, float),
        speech=speech,
        status=record(weight=float, level=float, lag=int, probability=float),
        pace=pace,
    )
