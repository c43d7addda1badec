"""The best linear FIR model: its first lag, length and ridge, chosen by validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from tapwise.engine.arrays import Array
from tapwise.filters.linear import NLMS
from tapwise.fitting.linear import pooled_equations
from tapwise.fitting.records import Record, filled, joined
from tapwise.identification.folds import Folds
from tapwise.identification.members.base import complete_records, decided, finite_response
from tapwise.identification.options import Options
from tapwise.model.convolver import Convolver
from tapwise.signals.outliers import gross

RIDGES = (1e-10, 1e-7, 1e-5, 1e-3, 1e-2, 1e-1, 1.0)
# Huge taps can predict a band-limited input from its past, and then ring on any other signal or at a
# record's ends. So a unit of gain for white input counts as this share of the error.
GAIN_PRICE = 0.01
LONGEST = 2048
SLACK = 1.02  # a shorter window is preferred within this factor of the least error


class Window(NamedTuple):
    """A linear FIR model's lags and ridge, and its error power on held-out samples over the target's variance."""

    first: int
    taps: int
    ridge: float
    error: float


@dataclass(frozen=True, eq=False)
class LinearMember:
    window: Window
    folds: Folds
    fold: int | None
    models_disturbance = False

    @cached_property
    def weights(self) -> Array:
        """The bias, and then the taps."""
        first, taps, ridge, _ = self.window
        signals = self.folds.segments(~self.folds.held_out(self.fold), first, taps - 1).signals()
        return pooled_equations(signals, taps).solve(ridge=ridge)

    @property
    def size(self) -> int:
        return self.weights.size * (1 + np.iscomplexobj(self.weights))

    @property
    def first_lag(self) -> int:
        return self.window.first

    @property
    def choices(self) -> dict[str, Any]:
        return {"family": "fir", "taps": [self.window.taps], "branches": 0}

    @cached_property
    def response(self) -> Array:
        return decided(self, self.folds, self.window.taps - 1)

    def respond(self, x: Array) -> Array:
        def run(x: Array) -> Array:
            taps = self.weights[1:].reshape(self.window.taps, x.shape[1], -1)
            y = np.empty((len(x), self.weights.shape[1]), x.dtype)
            Convolver(taps.T.copy(), self.weights[0], 0.0).filter(x, y)
            return y

        return finite_response(x, self.first_lag, self.window.taps - 1, run)

    def refitted(self, folds: Folds, fold: int | None) -> Self:
        return replace(self, folds=folds, fold=fold)

    def as_filter(self, records: Sequence[Record], flat: bool, lookahead: int = 0) -> NLMS:
        """Its own prediction stands in for missing and gross targets, which leaves the least-squares fit as it is."""
        complete = []
        for x, d in records:
            if (missing := (np.isnan(d) | gross(d)).any(1, keepdims=True)).any():
                d = np.where(missing, self.respond(np.pad(x, ((lookahead, 0), (0, 0)), "edge"))[: len(x)], d)
            complete.append(Record(x, d))
        linear = NLMS(self.window.taps, step=0.1, bias=True, delay=self.first_lag + lookahead)
        return linear.fit(records=complete_records(complete, flat), ridge=self.window.ridge)


def ladder(most: int) -> list[int]:
    """Counts from 1 to `most`, about a fifth apart."""
    return sorted({*np.geomspace(1, most, int(5 * np.log(most)) + 2).round().astype(int).tolist()})


def steps(most: int) -> list[int]:
    """Counts from 1 to `most`, evenly spaced: all of them, if they are few."""
    return sorted({*np.linspace(1, most, min(most, 128)).round().astype(int).tolist()})


class Scan:
    """All windows within a span of lags. Nested windows share one Cholesky factor."""

    def __init__(self, folds: Folds, fold: int, first: int, taps: int) -> None:
        self.first, self.taps, self.inputs = first, taps, folds.records[0].x.shape[1]
        held_out = folds.held_out(fold)
        self.fitting, self.choosing = (
            pooled_equations(folds.segments(part, first, taps - 1).signals(), taps) for part in (~held_out, held_out)
        )
        self.powers, self.units = (filled(signal).var(0) + 1e-300 for signal in joined(folds.records))

    def nested(self, lags: Array, counts: list[int], ridge: float) -> list[Window]:
        """The windows made of the first so many of `lags`."""
        order = np.r_[0, 1 + (self.inputs * (lags - self.first)[:, None] + np.arange(self.inputs)).ravel()]
        upper = cholesky(self.fitting.regularised(ridge=ridge)[np.ix_(order, order)], check_finite=False)
        whitened = solve_triangular(upper, self.fitting.cross[order], trans="C", check_finite=False)
        within = np.arange(len(order))[:, None] <= self.inputs * np.array(counts)
        errors = np.zeros(len(counts))
        for output, column in enumerate(whitened.T):
            weights = np.zeros((len(self.fitting.gram), len(counts)), column.dtype)
            weights[order] = solve_triangular(upper, column[:, None] * within, check_finite=False)
            one = self.choosing._replace(cross=self.choosing.cross[:, [output]], energy=self.choosing.energy[output])
            gain = np.resize(self.powers, len(weights) - 1) @ abs(weights[1:]) ** 2 / self.units[output]
            errors += np.log(one.error(weights) / self.units[output] * (1 + GAIN_PRICE * gain) + 1e-12)
        errors = np.exp(errors / len(self.units))
        return [Window(int(lags[:n].min()), n, ridge, float(error)) for n, error in zip(counts, errors, strict=True)]

    def search(self, centre: int, pinned: bool) -> list[Window]:
        """Choose the end, then the start, then the end and the ridge, then both ends finely."""
        end = self.first + self.taps
        start = self.first if pinned else max(self.first, centre - max(self.taps // 16, 1))
        found = self._ends(start, centre, end, RIDGES[1::2])
        for fine in (False, True):
            if not pinned:
                best = smallest(found, 1.005)
                leads = steps(centre - best.first + 1) if fine else ladder(centre - self.first + 1)
                last = best.first + best.taps - 1
                counts = [last - centre + lead for lead in leads]
                found += self.nested(np.arange(last, last - counts[-1], -1), counts, best.ridge)
            best = smallest(found, 1.005)
            if fine:
                counts = [centre - best.first + tail for tail in steps(best.first + best.taps - centre)]
                found += self.nested(best.first + np.arange(best.taps), counts, best.ridge)
            else:
                found += self._ends(best.first, centre, min(end, best.first + 4 * best.taps + 16), RIDGES)
        return found

    def _ends(self, start: int, centre: int, end: int, ridges: tuple[float, ...]) -> list[Window]:
        counts = [centre - start + tail for tail in ladder(end - centre)]
        return [window for ridge in ridges for window in self.nested(np.arange(start, end), counts, ridge)]


def smallest(windows: list[Window], slack: float) -> Window:
    """The shortest window whose error is within a factor of the least."""
    least = min(window.error for window in windows)
    return min((window for window in windows if window.error <= slack * least), key=lambda w: (w.taps, w.error))


def best_window(folds: Folds, fold: int, centre: int, options: Options) -> Window | None:
    """Around a lag. It looks ahead only if that is clearly better. None if the records are too short."""
    windows = _windows(folds, fold, centre, options)
    if not windows:
        return None
    best = smallest(windows, SLACK)
    if best.first < 0 and options.lookahead is None and (options.delay or 0) >= 0:
        causal = _windows(folds, fold, max(centre, 0), replace(options, causal=True))
        if causal and (rival := smallest(causal, SLACK)).error < price_of_looking_ahead(folds) * best.error:
            return rival
    return best


def price_of_looking_ahead(folds: Folds) -> float:
    """The factor by which it must cut the error: more than chance would on the held-out samples."""
    return 1.05 + 100 / folds.values


def _windows(folds: Folds, fold: int, centre: int, options: Options) -> list[Window]:
    """In ever longer spans, while that pays."""
    inputs, held_out = folds.records[0].x.shape[1], folds.held_out(fold)
    usable = min(0.8 * folds.values / folds.d.shape[1], max(len(x) for x, _ in folds.records) - abs(centre))
    longest = max(min(int(usable) // (2 + 2 * inputs), LONGEST // inputs), 1)

    def has_room(first: int, taps: int) -> bool:
        known = ~np.isnan(folds.d).any(1)
        return all(folds.segments(part & known, first, taps - 1).samples for part in (~held_out, held_out))

    windows: list[Window] = []
    for taps in sorted({min(taps, longest) for taps in (64 // inputs + 1, 256 // inputs + 1, 1024 // inputs, longest)}):
        before = min((window.error for window in windows), default=np.inf)
        first = options.earliest(centre - min(taps // 4, 256))
        while not (room := has_room(first, taps)) and taps > 1:
            taps //= 2
            first = options.earliest(centre - taps // 4)
        if not room:
            break
        windows += Scan(folds, fold, first, taps).search(min(max(centre, first), first + taps - 1), options.pinned)
        if min(window.error for window in windows) > 0.97 * before and taps > 128 // inputs:
            break
    return windows
