"""`identify`: from a record to a model, with every choice made by validation."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from tapwise.activations import Spline
from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_flag
from tapwise.filters.linear import NLMS
from tapwise.filters.network import WienerHammerstein
from tapwise.filters.signals import block, channels, check_finite, numbers, precision
from tapwise.fitting.curves import curve_inputs, extent
from tapwise.identification.delay import likely_lags
from tapwise.identification.linear import Window, search_windows, smallest
from tapwise.identification.options import Options
from tapwise.identification.parts import Parts
from tapwise.identification.result import Identification
from tapwise.identification.search import SLACK, Candidate, Search
from tapwise.identification.shapes import first_shapes
from tapwise.identification.verdict import clearly_better, nmse_db, why_nothing

FEWEST_SAMPLES, MOST_CHANNELS = 64, 16


def identify(
    x: ArrayLike,
    d: ArrayLike,
    *,
    test: tuple[ArrayLike, ArrayLike] | None = None,
    delay: int | None = None,
    lookahead: int | None = None,
    taps: Sequence[int] | None = None,
    branches: int | None = None,
    intervals: int | None = None,
    regularisation: float | None = None,
    conjugate: bool | None = None,
    causal: bool = False,
    effort: float = 1.0,
    progress: bool = True,
) -> Identification:
    """Find a model of the system that turned `x` into `d`, and score it on data that it has not seen.

    About the first 68% of the record fits candidates and the next 17% chooses the smallest within 0.1 dB
    of the best. The last 15% gives the score. The model is then refitted on everything.

    Args:
        x, d: Input and target, real or complex, (samples,) or (samples, channels), in any units.
        test: Another record (x, d) to score on. Then all of the first is fitted.
        delay: The samples by which the target follows the input, of either sign.
        lookahead: How many samples before that delay the model also uses.
        taps: The lengths of the filters before and after the curve.
        branches: How many filter-curve-filter chains are summed. 0 asks for the linear model.
        intervals: The number of cubic pieces in each curve.
        regularisation: The strength of the prior for small taps and smooth curves; 1 is mild.
        conjugate: For complex signals, whether the input's conjugate is filtered too (I/Q imbalance).
        causal: Never use an input sample later than the target's.
        effort: Scales the work that the search may do, from 0.01 to 100.
        progress: Show a progress bar, if standard error is a terminal.

    Each of `delay` to `conjugate` is chosen if it is None.
    """
    options = Options(
        delay=delay,
        lookahead=lookahead,
        taps=taps,
        branches=branches,
        intervals=intervals,
        regularisation=regularisation,
        conjugate=conjugate,
        causal=causal,
        effort=effort,
    )
    check_flag("progress", progress)
    flat = np.ndim(d := numbers("d", d)) < 2
    x, d = _checked(numbers("x", x), d)
    if conjugate and not np.iscomplexobj(x):
        raise ValueError("conjugate=True needs complex signals")
    other = None if test is None else _checked(numbers("test x", test[0]), numbers("test d", test[1]), (x, d))
    parts = Parts.of(x, d, hold_out=other is None)
    with _progress_bar(progress) as report:
        return _Identifier(parts, options, flat, report).run(other)


def _checked(x: Array, d: Array, like: tuple[Array, Array] | None = None) -> tuple[Array, Array]:
    prefix = "test " if like else ""
    dtype = np.result_type(precision(x, d, *(like or ())[:1]), np.float64)
    x = block(prefix + "x", x, like[0].dtype if like else dtype, channels(like[0] if like else x))
    d = block(prefix + "d", d, x.dtype, channels(like[1] if like else d))
    if len(x) != len(d):
        raise ValueError(f"{prefix}x has {len(x)} samples but {prefix}d has {len(d)}")
    if len(x) < FEWEST_SAMPLES:
        raise ValueError(f"{prefix}x has {len(x)} samples, but identify needs at least {FEWEST_SAMPLES}")
    if max(x.shape[1], d.shape[1]) > MOST_CHANNELS:
        raise ValueError(f"identify takes at most {MOST_CHANNELS} inputs and {MOST_CHANNELS} targets")
    check_finite(x, d)
    return x, d


@contextlib.contextmanager
def _progress_bar(wanted: bool) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not (wanted and console.is_terminal)) as bar:
        task = bar.add_task("Trying models", total=1.1)
        yield lambda share: bar.update(task, completed=share)


class _Identifier:
    def __init__(self, parts: Parts, options: Options, flat: bool, report: Callable[[float], None]) -> None:
        self.parts, self.options, self.flat = parts, options, flat
        self.search = Search(parts, options, report)

    def run(self, test: tuple[Array, Array] | None) -> Identification:
        parts = self.parts
        with threadpool_limits(1):  # candidates run side by side instead
            peak, window = self._choose_linear()
            candidate = self._choose_nonlinear(peak, window)

        linear = self._linear(window, parts.known[1])
        model = self._nonlinear(candidate, parts.known[1], 4 if test is None else 12) if candidate else linear
        x, d = test or (parts.x, parts.d)
        start, stop = self._scored(len(x), test is None, window, candidate)
        measured, predicted, linear_predicted = (
            d[start:stop],
            *(_predict(f, x, start, stop) for f in (model, linear)),
        )
        score, constant = nmse_db(measured, predicted), nmse_db(measured, parts.d[: parts.known[1]].mean(0))
        learned = bool(parts.levels[0].rms.any() and parts.levels[1].rms.any() and score < constant - 0.5)
        notes = [] if learned else [self._why_nothing(peak)]
        if test is None:
            linear = self._linear(window, len(x))
            model = self._nonlinear(candidate, len(x), 8) if candidate else linear
            notes.append(
                f"Scored on samples {start} to {stop}, used neither to fit nor to choose; then refitted on all."
            )
        else:
            notes.append("Fitted on the whole record, and scored on the test record.")
        linear_score = nmse_db(measured, linear_predicted)
        if learned:
            notes += self._remarks(peak, candidate, score - linear_score)

        def shaped(signal: Array) -> Array:
            return signal[:, 0].copy() if self.flat else signal.copy()

        found = Identification(
            model=model,
            linear_model=linear,
            nmse_db=score,
            linear_nmse_db=linear_score,
            constant_nmse_db=constant,
            learned=learned,
            notes=tuple(notes),
            choices=self._choices(peak, window, candidate),
            scored=None if test else (start, stop),
            measured=shaped(measured),
            predicted=shaped(predicted),
            linear_predicted=shaped(linear_predicted),
        )
        model.about["identification"] = found.summary()
        return found

    def _choose_linear(self) -> tuple[int, Window]:
        """The lag of the response's peak, and the linear model around it."""
        options, parts = self.options, self.parts
        if options.delay is not None:
            if abs(options.delay) > (limit := len(parts.x) // 8 + (options.delay > 0) * len(parts.x) // 3):
                raise ValueError(f"delay must be within {limit} samples on a record of {len(parts.x)}")
            return options.delay, smallest(search_windows(parts, options.delay, options), SLACK)
        lags = likely_lags(*(signal[: parts.known[1]] for signal in (parts.x, parts.d)))
        peaks: list[int] = []
        for lag in [*lags, 0]:
            lag = max(lag, options.lookahead or 0) if options.causal else lag
            if all(abs(lag - peak) > 32 for peak in peaks):
                peaks.append(lag)
        found = {peak: search_windows(parts, peak, self._around(peak)) for peak in peaks}
        errors = {peak: smallest(windows, 1.0).error for peak, windows in found.items()}
        peak = next(peak for peak in peaks if errors[peak] <= 1.1 * min(errors.values()))
        return peak, smallest(found[peak], SLACK)

    def _around(self, peak: int) -> Options:
        """A fixed look-ahead counts from the peak, unless the delay is fixed too."""
        fixed = self.options.lookahead is not None and self.options.delay is None
        return replace(self.options, delay=peak) if fixed else self.options

    def _choose_nonlinear(self, peak: int, window: Window) -> Candidate | None:
        options, parts, search = self._around(peak), self.parts, self.search
        if options.branches == 0 or not all(level.rms.any() for level in parts.levels):
            return None
        shapes = [
            shape for shape in first_shapes(window, peak, options, search.complex) if search.allowed(shape)
        ]
        insisted = bool(options.branches or options.taps)
        if not shapes and insisted:
            raise ValueError("the record is too short, or the model too large, for these taps and branches")
        if not shapes or (window.error < 1e-12 and not insisted):
            return None
        candidate = search.run(shapes)
        if insisted:
            return candidate
        record = search.job(candidate.shape, parts.choosing).record
        ((start, stop),), shift = record.stretches, max(candidate.shape.delay, 0)
        y = record.respond(candidate.trial.network, record.x[start - record.memory : stop])[record.memory :]
        rival = _predict(self._linear(window, parts.fitting[1]), parts.x, start + shift, stop + shift)
        errors = ((record.d[start:stop] - each) / parts.levels[1].scale for each in (y, rival))
        return candidate if clearly_better(*errors) else None

    def _signals(self, stop: int) -> tuple[Array, Array]:
        return self.parts.x[:stop], self.parts.d[:stop, 0] if self.flat else self.parts.d[:stop]

    def _linear(self, window: Window, stop: int) -> NLMS:
        model = NLMS(window.taps, step=0.1, bias=True, delay=window.first)
        return model._fit_by(partial(model._fit, ridge=window.ridge), *self._signals(stop))

    def _nonlinear(self, candidate: Candidate, stop: int, iterations: int) -> WienerHammerstein:
        """The candidate, taken further on the record up to `stop`, as a filter."""
        shape, trial, _ = candidate
        model = WienerHammerstein(
            shape.taps,
            branches=shape.branches,
            activation=Spline(shape.intervals),
            conjugate=shape.conjugate,
            delay=shape.delay,
        )
        job = self.search.job(shape, (0, stop))
        job.finish(trial, iterations)
        model.about["curve_ranges"] = extent(
            curve_inputs(trial.design, trial.network, job.record)[0]
        ).tolist()
        return model._fit_by(lambda x, d, layout: model._adopt(job, trial, x, layout), *self._signals(stop))

    def _scored(
        self, length: int, held_out: bool, window: Window, candidate: Candidate | None
    ) -> tuple[int, int]:
        """The samples for which both models have all their inputs, but at least half of those on offer."""
        spans = [(window.first, window.first + window.taps - 1)]
        if candidate:
            spans.append((candidate.shape.delay, candidate.shape.delay + sum(candidate.shape.taps) - 2))
        start = self.parts.scoring[0] if held_out else 0
        spare = (length - start) // 4
        first, last = min(span[0] for span in spans), max(span[1] for span in spans)
        return int(np.clip(last, start, start + spare)), length - int(np.clip(-first, 0, spare))

    def _choices(self, peak: int, window: Window, candidate: Candidate | None) -> dict[str, Any]:
        shape = candidate.shape if candidate else None
        first = shape.delay if shape else window.first
        delay = self._around(peak).delay
        delay = max(first, min(peak, 0)) if delay is None else delay
        return {
            "delay": delay,
            "lookahead": delay - first,
            "taps": list(shape.taps) if shape else [window.taps],
            "branches": shape.branches if shape else 0,
            "intervals": shape.intervals if shape else None,
            "regularisation": shape.regularisation if shape else None,
            "conjugate": shape.conjugate if shape else False,
        }

    def _why_nothing(self, peak: int) -> str:
        x, d = (signal[: self.parts.known[1]] for signal in (self.parts.x, self.parts.d))
        if not all(level.rms.any() for level in self.parts.levels):
            return why_nothing(x, d, 0, 0.0)
        backwards, lag = Parts.of(d, x, hold_out=False), likely_lags(d, x)[0]
        error = smallest(search_windows(backwards, lag, Options()), 1.0).error
        swing = np.mean(x.var(0) / backwards.levels[1].scale ** 2)
        gain_db = 10 * np.log10(swing / error)
        return why_nothing(x, d, lag if gain_db > 3 else 0, gain_db)

    def _remarks(self, peak: int, candidate: Candidate | None, excess_db: float) -> Iterator[str]:
        if not candidate and self.options.branches != 0:
            yield "Nonlinearity did not pay, so the model is linear."
        if excess_db > 0.5:
            yield "The linear model scored better there, though not where the choice was made: prefer linear_model."
        if peak < -1 and self.options.delay is None:
            yield f"The target comes {-peak} samples before the input. If that is a surprise, they may be swapped."


def _predict(model: Any, x: Array, start: int, stop: int) -> Array:
    """A stretch of the model's response to the whole of x."""
    lead = min(start, max(model.delay, 0) + int(np.sum(model.taps)))
    y = model.predict(x[start - lead : stop + model.latency])
    return y.reshape(len(y), -1)[lead:][: stop - start]
