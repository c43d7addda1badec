"""The best linear FIR model: its first lag, length and ridge, chosen by validation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from tapwise.engine.arrays import Array
from tapwise.filters.linear import NLMS
from tapwise.fitting.linear import pooled_equations
from tapwise.fitting.records import Record
from tapwise.identification.families.base import Window, complete_records, finite_response
from tapwise.identification.options import Options
from tapwise.identification.split import Split
from tapwise.model.convolver import Convolver

RIDGES = (1e-10, 1e-7, 1e-5, 1e-3, 1e-2, 1e-1, 1.0)
# Huge taps can predict a band-limited input from its past, and then ring on any other signal or at a
# record's ends. So a unit of gain for white input counts as this share of the error.
GAIN_PRICE = 0.01
LONGEST, MOST_SAMPLES = 2048, 1 << 19


@dataclass(frozen=True, eq=False)
class LinearCandidate:
    split: Split
    window: Window
    part: Array

    @cached_property
    def solution(self) -> tuple[Array, Array]:
        """The bias and taps, and each target's error power."""
        first, taps, ridge, _ = self.window
        equations = pooled_equations(self.split.segments(self.part, first, taps - 1).signals(), taps)
        return (weights := equations.solve(ridge=ridge)), equations.error(weights)

    @property
    def weights(self) -> Array:
        return self.solution[0]

    @property
    def fitted_error(self) -> float:
        return float(np.exp(np.log(self.solution[1] / self.split.levels[1].scale ** 2 + 1e-14).mean()))

    @property
    def size(self) -> int:
        return self.weights.size * (1 + np.iscomplexobj(self.weights))

    @property
    def first_lag(self) -> int:
        return self.window.first

    def response(self, part: Array) -> Array:
        def run(x: Array) -> Array:
            taps, y = (
                self.weights[1:].reshape(self.window.taps, x.shape[1], -1),
                np.empty((len(x), self.weights.shape[1]), x.dtype),
            )
            Convolver(taps.T.copy(), self.weights[0], 0.0).filter(x, y)
            return y

        return finite_response(self.split, part, self.first_lag, self.window.taps - 1, run)

    def refitted(self, part: Array, effort: float) -> "LinearCandidate":
        return replace(self, part=part)

    def as_filter(self, flat: bool) -> NLMS:
        """Where a target is missing its own prediction stands in, which leaves the least-squares fit as it is."""
        records = list(self.split.records)
        if any(np.isnan(d).any() for _, d in records):
            predictions = self.split.by_record(self.response(self.split.everything))
            records = [
                Record(x, np.where(np.isnan(d).any(1, keepdims=True), y, d))
                for (x, d), y in zip(records, predictions, strict=True)
            ]
        linear = NLMS(self.window.taps, step=0.1, bias=True, delay=self.first_lag)
        return linear.fit(records=complete_records(replace(self.split, records=records), flat), ridge=self.window.ridge)

    def choices(self) -> dict[str, Any]:
        return {"family": "fir", "taps": [self.window.taps], "branches": 0}


def ladder(most: int) -> list[int]:
    """Counts from 1 to `most`, about a fifth apart."""
    return sorted({*np.geomspace(1, most, int(5 * np.log(most)) + 2).round().astype(int).tolist()})


def steps(most: int) -> list[int]:
    """Counts from 1 to `most`, evenly spaced: all of them, if they are few."""
    return sorted({*np.linspace(1, most, min(most, 128)).round().astype(int).tolist()})


class Scan:
    """All windows within a span of lags. Nested windows share one Cholesky factor."""

    def __init__(self, split: Split, first: int, taps: int) -> None:
        self.first, self.taps, self.inputs = first, taps, split.records[0].x.shape[1]
        self.fitting, self.choosing = (
            pooled_equations(split.segments(part, first, taps - 1).excerpt(MOST_SAMPLES).signals(), taps)
            for part in (split.fitting, split.choosing)
        )
        self.split = split
        self.powers, self.units = (level.scale**2 for level in split.levels)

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
        sizes = (1 + np.iscomplexobj(upper)) * len(self.units) * (1 + self.inputs * np.array(counts))
        errors = np.exp(errors / len(self.units)) * self.split.penalty(sizes)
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


def _has_room(split: Split, first: int, taps: int) -> bool:
    return all(split.segments(part, first, taps - 1).samples for part in (split.fitting, split.choosing))


def search_windows(split: Split, centre: int, options: Options) -> list[Window]:
    """Windows around a lag, in ever longer spans while that pays."""
    inputs = split.records[0].x.shape[1]
    fitted, chosen = (
        split.segments(part, centre).samples * split.novel_share for part in (split.fitting, split.choosing)
    )
    usable = min(fitted, 4 * chosen, max(len(x) for x, _ in split.records) - abs(centre))
    longest = max(min(int(usable) // (2 + 2 * inputs), LONGEST // inputs), 1)
    windows: list[Window] = []
    for taps in sorted({min(taps, longest) for taps in (256 // inputs + 1, 1024 // inputs + 1, longest)}):
        before = min((window.error for window in windows), default=np.inf)
        first = options.earliest(centre - min(taps // 4, 256))
        while not (room := _has_room(split, first, taps)) and taps > 1:
            taps //= 2
            first = options.earliest(centre - taps // 4)
        if not room:
            break
        windows += Scan(split, first, taps).search(min(max(centre, first), first + taps - 1), options.pinned)
        if min(window.error for window in windows) > 0.97 * before:
            break
    return windows
