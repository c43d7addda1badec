"""Statistics across trials, in memory that does not grow with their number."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array
from tapwise.engine.statistics import BIN_SHIFT, BINS, LOWEST_BIN, central_moments, count_bins, mean_squares
from tapwise.experiments.scores import decibels, windowed_ratio
from tapwise.experiments.trials import Trial
from tapwise.signals.checks import precision

LARGEST_COVARIANCE = 1 << 24  # numbers, over all the points of the curve


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Curves across trials. Means leave out the trials that diverged, and are inf if all did."""

    settings: dict[str, Any]
    """This point of the grid; empty without one."""
    trials: int
    diverged: int
    samples: Array = field(repr=False)
    """(points,) how many samples had been consumed at each point."""
    mean: Array = field(repr=False)
    """(points,) the mean square error since the point before; with `window`, the mean NMSE as a ratio."""
    excess_mse: Array | None = field(repr=False)
    """(points,) the mean square of `clean - output`, if the plant gives a clean target."""
    mean_weights: Array | None = field(repr=False)
    """(points, ...) in the shape of the filter's history, if weights were kept."""
    weight_covariance: Array | None = field(repr=False)
    """(points, n, n) of the flattened weights. A complex weight counts as its real, then imaginary part."""
    scores: Array | None = field(repr=False)
    """(trials, ...) what `score` returned; inf for a trial that diverged."""
    _edges: Array = field(repr=False)
    _counts: Array = field(repr=False)

    @property
    def mean_db(self) -> Array:
        return decibels(self.mean)

    def quantile_db(self, shares: ArrayLike = 0.5) -> Array:
        """Quantiles of the curve that `mean` averages: (points,), or (len(shares), points).

        They come from histograms whose bins are about 0.4 dB wide, from -480 to +290 dB. A trial that
        diverged ranks above all others, as inf.
        """
        wanted = np.asarray(shares)
        if wanted.dtype.kind not in "fiu" or not ((wanted >= 0) & (wanted <= 1)).all():
            raise ValueError(f"shares must lie in [0, 1], not {shares!r}")
        curves = np.full((wanted.size, len(self.samples)), np.inf)
        ranks, points = self._counts.cumsum(1), np.arange(len(self.samples))
        for curve, rank in zip(curves, np.maximum(wanted.ravel() * self.trials, 1e-9), strict=True):
            if rank <= self.trials - self.diverged:
                bins = (ranks < rank).sum(1)
                above = (ranks[points, bins] - rank) / self._counts[points, bins]
                curve[:] = self._edges[bins + 1] - above * np.diff(self._edges)[bins]
        return curves.reshape(*wanted.shape, -1)


class Moments:
    """The mean and scatter of the weights, with the points on the last axis."""

    def __init__(self, weights: Array) -> None:
        self.count, self.shape, self.complex = len(weights), weights.shape[1:], np.iscomplexobj(weights)
        points, size = self.shape[0], weights[0, 0].size * (1 + self.complex)
        if points * size**2 > LARGEST_COVARIANCE:
            raise ValueError(
                f"a covariance of {size} weights at {points} points is over {LARGEST_COVARIANCE:,} numbers: "
                "raise every, or give as weights a function that picks some"
            )
        flat = weights.reshape(self.count, points, -1).transpose(1, 2, 0)
        values = np.empty((points, size, self.count))
        if self.complex:
            values[:, ::2], values[:, 1::2] = flat.real, flat.imag
        else:
            values[:] = flat
        self.mean, self.scatter = np.empty((size, points)), np.empty((size, size, points))
        central_moments(values, self.mean, self.scatter)

    def merge(self, other: "Moments") -> None:
        """Chan's formula for two groups."""
        gap, share = other.mean - self.mean, other.count / (self.count + other.count)
        self.scatter = self.scatter + other.scatter + self.count * share * gap[:, None] * gap
        self.mean, self.count = self.mean + share * gap, self.count + other.count

    def results(self) -> tuple[Array, Array]:
        mean = self.mean.T.copy().view(complex if self.complex else float).reshape(self.shape)
        return mean, self.scatter.transpose(2, 0, 1) / max(self.count - 1, 1)


class Accumulator:
    """Sums over some of the trials, which `merge` with those over others."""

    def __init__(self, samples: int, every: int, window: int | None) -> None:
        self.every, self.window, self.points = every, window, samples // every
        self.trials = self.finished = 0
        self.total = np.zeros(self.points)
        self.excess: Array | None = None
        self.counts = np.zeros((self.points, BINS), np.uint32)
        self.moments: Moments | None = None
        self.scores: list[Array | None] = []

    def add(self, runs: Trial, clean: Array | None) -> None:
        """Count a batch of finished trials."""
        if self.window:
            ratios = [windowed_ratio(error, d, self.window) for error, d in zip(runs.error, runs.d, strict=True)]
            curves = np.array(ratios).T[self.every - 1 :: self.every].copy()
        else:
            curves = self._mean_squares(runs.d, runs.output)
        self.finished += curves.shape[1]
        self.total += np.einsum("pt->p", curves)  # faster than sum along a short axis
        count_bins(curves.view(np.int64), self.counts)
        self._absorb(
            None if clean is None else np.einsum("pt->p", self._mean_squares(clean, runs.output)),
            None if runs.weights is None else Moments(runs.weights),
        )

    def _mean_squares(self, target: Array, output: Array) -> Array:
        trials, channels = len(target), target[0, 0].size
        target, output = (
            np.ascontiguousarray(np.moveaxis(signals, 0, -1), precision(signals)).reshape(-1, trials)
            for signals in (target, output)
        )
        curves = np.zeros((self.points, trials))
        mean_squares(target, output, self.every * channels, curves)
        return curves

    def _absorb(self, excess: Array | None, moments: Moments | None) -> None:
        if excess is not None:
            self.excess = excess if self.excess is None else self.excess + excess
        if self.moments and moments:
            self.moments.merge(moments)
        self.moments = self.moments or moments

    def merge(self, other: "Accumulator") -> None:
        self.trials += other.trials
        self.finished += other.finished
        self.total += other.total
        self.counts += other.counts
        self.scores += other.scores
        self._absorb(other.excess, other.moments)

    def close(self, settings: dict[str, Any]) -> Ensemble:
        used = np.flatnonzero(self.counts.any(0))
        first, last = (used[0], used[-1] + 1) if len(used) else (0, 0)
        bits = (LOWEST_BIN + np.arange(first, last + 1, dtype=np.int64)) << BIN_SHIFT
        mean_weights, covariance = self.moments.results() if self.moments else (None, None)
        scores = None
        if self.scores:
            lost = np.full(next((score.shape for score in self.scores if score is not None), ()), np.inf)
            scores = np.array([lost if score is None else score for score in self.scores])
        return Ensemble(
            settings=settings,
            trials=self.trials,
            diverged=self.trials - self.finished,
            samples=self.every * np.arange(1, self.points + 1),
            mean=self.total / self.finished if self.finished else np.full(self.points, np.inf),
            excess_mse=None if self.excess is None else self.excess / self.finished,
            mean_weights=mean_weights,
            weight_covariance=covariance,
            scores=scores,
            _edges=decibels(bits.view(float)),
            _counts=self.counts[:, first:last].copy(),
        )
