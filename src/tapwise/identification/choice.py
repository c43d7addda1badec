"""Choosing the lag, the linear model and, if it pays, the nonlinear one; then making filters of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tapwise.activations import Spline
from tapwise.engine.arrays import Array
from tapwise.filters.linear import NLMS
from tapwise.filters.network import WienerHammerstein
from tapwise.fitting.network.curves import curve_inputs, extent
from tapwise.fitting.simulation import response
from tapwise.identification.delay import likely_lags
from tapwise.identification.families.fir.candidates import Candidate, ShapeFitter
from tapwise.identification.families.fir.search import SLACK, Search
from tapwise.identification.families.fir.shapes import first_shapes
from tapwise.identification.families.linear import Window, search_windows, smallest
from tapwise.identification.options import Options
from tapwise.identification.split import Split

PIECES = 8  # of the choosing stretch, to tell a gain from chance


@dataclass(frozen=True)
class Choice:
    split: Split
    options: Options
    flat: bool  # the target has one axis
    peak: int  # the lag at which the response is strongest
    window: Window
    candidate: Candidate | None = None

    def fit(self, stop: int, last: bool) -> tuple[Any, NLMS]:
        """The chosen model and the linear one, fitted to the record up to `stop`."""
        signals = self.split.x[:stop], self.split.d[:stop, 0] if self.flat else self.split.d[:stop]
        linear = NLMS(self.window.taps, step=0.1, bias=True, delay=self.window.first)
        linear.fit(*signals, ridge=self.window.ridge)
        if not self.candidate:
            return linear, linear
        shape, fit, _ = self.candidate
        fitter = ShapeFitter(self.split, self.options).conclude(self.candidate, stop, 12 if last else 4)
        model = WienerHammerstein(
            shape.taps,
            branches=shape.branches,
            activation=Spline(shape.intervals),
            conjugate=shape.conjugate,
            delay=shape.delay,
        )
        model.adopt(fitter.estimate(fit), [signals])
        model.about["curve_ranges"] = extent(curve_inputs(fit.design, fit.network, fitter.records)[0]).tolist()
        return model, linear

    def scorable(self, start: int, length: int) -> tuple[int, int]:
        """The samples from `start` on for which both models have their inputs."""
        spans = [(self.window.first, self.window.taps)]
        if self.candidate:
            spans.append((self.candidate.shape.delay, self.candidate.shape.memory + 1))
        first, last = min(first for first, _ in spans), max(first + taps - 1 for first, taps in spans)
        start, stop = max(start, self.peak), length + min(self.peak, 0)
        if stop - start < PIECES:
            raise ValueError(f"the test record of {length} samples is too short for a delay of {self.peak}")
        spare = (stop - start) // 4  # on a short stretch, the ends of a long response may go without
        return int(np.clip(last, start, start + spare)), int(np.clip(length + first, stop - spare, stop))

    def settings(self) -> dict[str, Any]:
        shape = self.candidate.shape if self.candidate else None
        first = shape.delay if shape else self.window.first
        delay = max(first, min(self.peak, 0)) if self.options.delay is None else self.options.delay
        return {
            "delay": delay,
            "lookahead": delay - first,
            "taps": list(shape.taps) if shape else [self.window.taps],
            "branches": shape.branches if shape else 0,
            "intervals": shape.intervals if shape else None,
            "regularisation": shape.regularisation if shape else None,
            "conjugate": shape.conjugate if shape else False,
        }


def choose(x: Array, d: Array, options: Options, hold_out: bool, flat: bool, report: Callable[[float], None]) -> Choice:
    peaks = _peaks(Split.of(x, d, hold_out), options)
    split = Split.of(x, d, hold_out, lags=(min(peaks), max(peaks)))
    windows = {peak: search_windows(split, peak, options.around(peak)) for peak in peaks}
    errors = {peak: smallest(found, 1.0).error for peak, found in windows.items()}
    peak = next(peak for peak in peaks if errors[peak] <= 1.1 * min(errors.values()))
    linear = Choice(split, options.around(peak), flat, peak, smallest(windows[peak], SLACK))
    if options.branches == 0 or not split.alive:
        return linear

    fitting, insisted = ShapeFitter(split, linear.options), bool(options.branches or options.taps)
    shapes = list(filter(fitting.allowed, first_shapes(linear.window, peak, linear.options, fitting.complex)))
    if not shapes and insisted:
        raise ValueError("the record is too short, or the model too large, for these taps and branches")
    if not shapes or (linear.window.error < 1e-11 and not insisted):
        return linear
    candidate = Search(fitting, report).run(shapes)
    return replace(linear, candidate=candidate) if insisted or _beats(fitting, candidate, linear) else linear


def _peaks(split: Split, options: Options) -> list[int]:
    """The lags around which to look, the likeliest first."""
    if options.delay is not None:
        if abs(options.delay) > len(split.x) // 4:
            raise ValueError(f"delay must be within a quarter of the record's {len(split.x)} samples")
        return [options.delay]
    peaks: list[int] = []
    for lag in [*likely_lags(split.x[: split.fitting[1]], split.d[: split.fitting[1]]), 0]:
        lag = max(lag, options.lookahead or 0) if options.causal else lag
        if all(abs(lag - peak) > 32 for peak in peaks):
            peaks.append(lag)
    return peaks


def _beats(fitting: ShapeFitter, candidate: Candidate, linear: Choice) -> bool:
    """Whether the candidate is better by more than chance, or the best of many tries, would explain:
    by three standard errors overall, and by two piece by piece."""
    split = linear.split
    record = fitting.fitter(candidate.shape, split.choosing).records
    ((aligned, start, stop),), shift = record.segments, max(candidate.shape.delay, 0)
    y = response(candidate.fit.network, aligned.x[start - record.memory : stop], record.outputs)[record.memory :]
    rival = predict(linear.fit(split.fitting[1], last=False)[1], split.x, start + shift, stop + shift)
    errors = [(aligned.d[start:stop] - each) / split.levels[1].scale for each in (y, rival)]
    ours, theirs = (
        np.array([np.mean(abs(piece) ** 2, axis=0) + 1e-12 for piece in np.array_split(e, min(PIECES, len(e)))])
        for e in errors
    )
    gains = np.log(theirs / ours).mean(1)
    # A slowly wandering error holds few independent samples, however long it is.
    memory = abs(np.vdot(errors[0][1:], errors[0][:-1]) / (np.vdot(errors[0], errors[0]) + 1e-300)) ** 2
    chance = 3 * np.sqrt(2 * (1 + memory) / (1 - memory) / len(y))
    overall = np.log(theirs.sum(0) / ours.sum(0)).mean()
    return bool(overall > max(np.log(SLACK), chance) and gains.mean() > 2 * gains.std(ddof=1) / len(gains) ** 0.5)


def predict(model: Any, x: Array, start: int, stop: int) -> Array:
    """A stretch of the model's response to the whole of x."""
    lead = min(start, max(model.delay, 0) + int(np.sum(model.taps)))
    y = model.predict(x[start - lead : stop + model.latency])
    return y.reshape(len(y), -1)[lead:][: stop - start]
