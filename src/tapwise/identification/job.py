"""`identify`: from a record to a model, with every choice made by validation."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_flag
from tapwise.fitting.threads import one_blas_thread
from tapwise.identification.choice import Choice, choose, predict
from tapwise.identification.options import Options
from tapwise.identification.result import Identification
from tapwise.identification.verdict import nmse_db, remarks, why_nothing
from tapwise.report.progress import share_bar
from tapwise.runtime.signals import block, channels, check_finite, numbers, precision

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
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise ValueError("test must be a pair of signals, (x, d)")
    other = None if test is None else _checked(numbers("test x", test[0]), numbers("test d", test[1]), (x, d))
    with share_bar("Trying models", 1.1, progress) as report, one_blas_thread():
        return _score(choose(x, d, options, other is None, flat, report), other)


def _score(choice: Choice, test: tuple[Array, Array] | None) -> Identification:
    split = choice.split
    model, linear = choice.fit(split.known[1], last=test is not None)
    x, d = test or (split.x, split.d)
    start, stop = choice.scorable(0 if test else split.scoring[0], len(x))
    measured, predicted, linear_predicted = (d[start:stop], *(predict(f, x, start, stop) for f in (model, linear)))
    score, linear_score = nmse_db(measured, predicted), nmse_db(measured, linear_predicted)
    constant_score = nmse_db(measured, split.d[: split.known[1]].mean(0))

    learned = split.alive and score < constant_score - 0.5
    notes = list(remarks(choice, score - linear_score)) if learned else [why_nothing(split)]
    if test:
        notes.append("Fitted on the whole record, and scored on the test record.")
    else:
        model, linear = choice.fit(len(x), last=True)
        notes.append(f"Scored on samples {start} to {stop}, used neither to fit nor to choose; then refitted on all.")

    def shaped(signal: Array) -> Array:
        return signal[:, 0].copy() if choice.flat else signal.copy()

    found = Identification(
        model=model,
        linear_model=linear,
        nmse_db=score,
        linear_nmse_db=linear_score,
        constant_nmse_db=constant_score,
        learned=learned,
        notes=tuple(notes),
        choices=choice.settings(),
        scored=None if test else (start, stop),
        measured=shaped(measured),
        predicted=shaped(predicted),
        linear_predicted=shaped(linear_predicted),
    )
    model.about |= found.findings()
    return found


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
