"""Choosing the lag, the linear model and, if it pays, the nonlinear one; then making filters of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tapwise.activations import Spline
from tapwise.engine.arrays import Array
from tapwise.filters.linear import NLMS
from tapwise.filters.network import WienerHammerstein
from tapwise.fitting.curves import curve_inputs, extent
from tapwise.identification.candidates import Candidate, Workshop
from tapwise.identification.delay import likely_lags
from tapwise.identification.linear import Window, search_windows, smallest
from tapwise.identification.options import Options
from tapwise.identification.parts import Parts
from tapwise.identification.search import SLACK, Search
from tapwise.identification.shapes import first_shapes

PIECES = 8  # of the choosing stretch, to tell a gain from chance


@dataclass(frozen=True)
class Choice:
    parts: Parts
    options: Options
    flat: bool  # the target has one axis
    peak: int  # the lag at which the response is strongest
    window: Window
    candidate: Candidate | None = None

    def fit(self, stop: int, last: bool) -> tuple[Any, NLMS]:
        """The chosen model and the linear one, fitted to the record up to `stop`."""
        signals = self.parts.x[:stop], self.parts.d[:stop, 0] if self.flat else self.parts.d[:stop]
        linear = NLMS(self.window.taps, step=0.1, bias=True, delay=self.window.first)
        linear._fit_by(partial(linear._fit, ridge=self.window.ridge), *signals)
        if not self.candidate:
            return linear, linear
        shape, trial, _ = self.candidate
        job = Workshop(self.parts, self.options).conclude(self.candidate, stop, 12 if last else 4)
        model = WienerHammerstein(
            shape.taps,
            branches=shape.branches,
            activation=Spline(shape.intervals),
            conjugate=shape.conjugate,
            delay=shape.delay,
        )
        model._fit_by(lambda x, d, layout: model._adopt(job, trial, x, layout), *signals)
        model.about["curve_ranges"] = extent(curve_inputs(trial.design, trial.network, job.record)[0]).tolist()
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
    peaks = _peaks(Parts.of(x, d, hold_out), options)
    parts = Parts.of(x, d, hold_out, lags=(min(peaks), max(peaks)))
    windows = {peak: search_windows(parts, peak, options.around(peak)) for peak in peaks}
    errors = {peak: smallest(found, 1.0).error for peak, found in windows.items()}
    peak = next(peak for peak in peaks if errors[peak] <= 1.1 * min(errors.values()))
    linear = Choice(parts, options.around(peak), flat, peak, smallest(windows[peak], SLACK))
    if options.branches == 0 or not parts.alive:
        return linear

    workshop, insisted = Workshop(parts, linear.options), bool(options.branches or options.taps)
    shapes = list(filter(workshop.allowed, first_shapes(linear.window, peak, linear.options, workshop.complex)))
    if not shapes and insisted:
        raise ValueError("the record is too short, or the model too large, for these taps and branches")
    if not shapes or (linear.window.error < 1e-11 and not insisted):
        return linear
    candidate = Search(workshop, report).run(shapes)
    return replace(linear, candidate=candidate) if insisted or _beats(workshop, candidate, linear) else linear


def _peaks(parts: Parts, options: Options) -> list[int]:
    """The lags around which to look, the likeliest first."""
    if options.delay is not None:
        if abs(options.delay) > len(parts.x) // 4:
            raise ValueError(f"delay must be within a quarter of the record's {len(parts.x)} samples")
        return [options.delay]
    peaks: list[int] = []
    for lag in [*likely_lags(parts.x[: parts.fitting[1]], parts.d[: parts.fitting[1]]), 0]:
        lag = max(lag, options.lookahead or 0) if options.causal else lag
        if all(abs(lag - peak) > 32 for peak in peaks):
            peaks.append(lag)
    return peaks


def _beats(workshop: Workshop, candidate: Candidate, linear: Choice) -> bool:
    """Whether the candidate is better by more than chance, or the best of many tries, would explain:
    by three standard errors overall, and by two piece by piece."""
    parts = linear.parts
    record = workshop.job(candidate.shape, parts.choosing).record
    ((start, stop),), shift = record.stretches, max(candidate.shape.delay, 0)
    y = record.respond(candidate.trial.network, record.x[start - record.memory : stop])[record.memory :]
    rival = predict(linear.fit(parts.fitting[1], last=False)[1], parts.x, start + shift, stop + shift)
    errors = [(record.d[start:stop] - each) / parts.levels[1].scale for each in (y, rival)]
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
