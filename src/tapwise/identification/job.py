"""`identify`: from records to a model and a score. docs/architecture.md follows a record through it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.checks import check_flag, check_number
from tapwise.filters.base import Pairs
from tapwise.fitting.threads import one_blas_thread
from tapwise.identification.options import Options
from tapwise.identification.outliers import without_outliers
from tapwise.identification.preparation import Prepared
from tapwise.identification.result import Identification
from tapwise.identification.scoring import identification
from tapwise.identification.signals import checked
from tapwise.model.frames import unlabelled
from tapwise.report.progress import share_bar
from tapwise.signals.checks import given_records


def identify(
    x: ArrayLike | None = None,
    d: ArrayLike | None = None,
    *,
    records: Pairs | None = None,
    test: tuple[ArrayLike, ArrayLike] | None = None,
    rate: float | None = None,
    family: Literal["fir", "state-space"] | None = None,
    delay: int | None = None,
    order: int | None = None,
    curves: int | None = None,
    lookahead: int | None = None,
    taps: Sequence[int] | None = None,
    branches: int | None = None,
    conjugate: bool | None = None,
    intervals: int | None = None,
    regularisation: float | None = None,
    causal: bool = False,
    average: bool = True,
    closed_loop: bool | None = None,
    outliers: bool = True,
    effort: float = 1.0,
    progress: bool = True,
) -> Identification:
    """Find a model of the system that turned `x` into `d`, and score it on input that it has not seen.

    Models of many forms are fitted, each without a fifth of the record, and are judged on that fifth. The result is
    their weighted average, or one of them if that is as good. Read its `notes`.

    Args:
        x, d: Input and target, real or complex, (samples,) or (samples, channels), in any units. NaN in the
            target is a missing sample, and NaN in the input cuts the record in two.
        records: Instead of those, a list of pairs (x, d) from separate experiments.
        test: Another record (x, d) to score on.
        rate: Samples a second, for times in seconds. The model keeps it.
        family: "state-space" has poles and feedback. "fir" sums chains of FIR filter, curve and FIR filter.
        delay: The samples by which the target follows the input, of either sign.
        order, curves: The numbers of states and of curves. They imply the state-space family.
        lookahead: How many samples before the delay the model also uses. This and the next three imply FIR.
        taps: The lengths of the filters before and after the curve.
        branches: How many chains are summed. 0 asks for the linear FIR model.
        conjugate: For complex signals, whether the input's conjugate is filtered too (I/Q imbalance).
        intervals: The number of cubic pieces in each curve.
        regularisation: The strength of the prior for smooth curves and small taps; 1 is mild.
        causal: Never use an input sample later than the target's.
        average: Whether the model may be a `Committee`. With False, or with any size given, it is one model.
        closed_loop: Whether a controller made the input from the target. None tests the data.
        outliers: Whether samples that no model explains may be left out.
        effort: Scales the number of folds, and how much of a long record is used, from 0.01 to 100.
        progress: Show a progress bar, if standard error is a terminal.

    Each of `family` to `regularisation` is chosen if it is None.

    >>> import numpy as np, tapwise as tw
    >>> time = np.arange(500) / 10
    >>> noise = np.random.default_rng(0).normal(0, 0.01, 500)
    >>> found = tw.identify(time >= 5, 20 + 2 * (1 - np.exp(-np.maximum(time - 6, 0) / 4)) + noise, rate=10)
    >>> print(f"gain {found.gain[0, 0]:.1f}, lag {found.time_constants[0]:.1f} s, dead time {found.dead_time:.1f} s")
    gain 2.0, lag 4.0 s, dead time 1.0 s
    """
    options = Options(
        family=family,
        delay=delay,
        order=order,
        curves=curves,
        lookahead=lookahead,
        taps=taps,
        branches=branches,
        conjugate=conjugate,
        intervals=intervals,
        regularisation=regularisation,
        causal=causal,
        average=average,
        closed_loop=closed_loop,
        outliers=outliers,
        effort=effort,
    )
    check_flag("progress", progress)
    x, d, records, about = unlabelled(x, d, records)
    if (rate := about.get("rate") if rate is None else rate) is not None:
        check_number("rate", rate, 0, ends="()")
        about["rate"] = float(rate)
    given = given_records(x, d, records)
    training = checked(given)
    if conjugate and not np.iscomplexobj(training[0].x):
        raise ValueError("conjugate=True needs complex signals")
    if "fir" not in options.families and np.iscomplexobj(training[0].x):
        raise ValueError("the state-space family does not take complex signals")
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise ValueError("test must be a pair of signals, (x, d)")
    tests = (
        [] if test is None else checked(given_records(*unlabelled(None, None, [test], about)[:3]), training[0], "test ")
    )
    with share_bar("Trying models", 1.1, progress) as report, one_blas_thread(), np.errstate(all="ignore"):
        prepared = Prepared.of(training, tests, rate)
        return identification(without_outliers(prepared, options, report), prepared, given[0][1].ndim < 2, about)
