"""`identify`: from records to a model and a score. docs/architecture.md follows a record through it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_flag, check_number
from tapwise.filters.base import Pairs
from tapwise.fitting.records import joined
from tapwise.fitting.threads import one_blas_thread
from tapwise.identification.choice import Choice, choose
from tapwise.identification.comparison import VERDICTS, range_notes
from tapwise.identification.dynamics import Dynamics
from tapwise.identification.excitation import tones
from tapwise.identification.families.base import Candidate
from tapwise.identification.options import Options
from tapwise.identification.outliers import isolated_errors
from tapwise.identification.preparation import Prepared
from tapwise.identification.repeats import find_repeats
from tapwise.identification.result import Identification
from tapwise.identification.scores import Scores, nmse_db
from tapwise.identification.scoring import Scored, on_own_part, on_test
from tapwise.identification.signals import checked
from tapwise.identification.verdict import FAILED, on_noise, remarks, why_nothing
from tapwise.model.frames import by_name, unlabelled
from tapwise.report.progress import share_bar
from tapwise.runtime.signals import given_records, numbers

MOST_SEARCHES = 3  # each after more outliers have been left out
CHOICES = {
    "order": None,
    "curves": None,
    "taps": None,
    "branches": None,
    "intervals": None,
    "regularisation": None,
    "conjugate": False,
}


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
    effort: float = 1.0,
    progress: bool = True,
) -> Identification:
    """Find a model of the system that turned `x` into `d`, and score it on input that it has not seen.

    About the first 68% of the input fits candidates, the next 17% chooses among them, and the last 15% gives the
    score. The model is then refitted on everything. Read the result's `notes`.

    Args:
        x, d: Input and target, real or complex, (samples,) or (samples, channels), in any units. NaN in the
            target is a missing sample, and NaN in the input cuts the record in two.
        records: Instead of those, a list of pairs (x, d) from separate experiments.
        test: Another record (x, d) to score on. Then all of the others is fitted.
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
        effort: Scales the work that the search may do, from 0.01 to 100.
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
        []
        if test is None
        else checked(
            [
                (
                    numbers("test x", by_name(test[0], about, "input")),
                    numbers("test d", by_name(test[1], about, "target")),
                )
            ],
            training[0],
            "test ",
        )
    )
    with share_bar("Trying models", 1.1, progress) as report, one_blas_thread(), np.errstate(all="ignore"):
        prepared = Prepared.of(training, tests[0] if tests else None, rate)
        return _result(*_search(prepared, options, report), prepared, given[0][1].ndim < 2, about)


def _search(
    prepared: Prepared, options: Options, report: Callable[[float], None]
) -> tuple[Choice, Scored | None, Candidate]:
    """The choice, its score unless there is a test record, and the model that is fitted to everything."""
    repeats = find_repeats(prepared.training)
    for left in reversed(range(MOST_SEARCHES)):
        choice = choose(prepared.training, repeats, options, not prepared.tests, report)
        split = choice.task.split
        scored, final = (
            (None, choice.model.refitted(split.everything, 1.0)) if prepared.tests else on_own_part(choice, prepared)
        )
        part = split.judged(split.everything)
        outliers = np.zeros((len(part), prepared.pieces[0].d.shape[1]), bool)
        outliers[part] = isolated_errors(split.targets(part), final.response(part))
        if not (left and outliers.any()):
            break
        prepared.leave_out(split.by_record(outliers))
    return choice, scored, final


def _result(
    choice: Choice, scored: Scored | None, final: Candidate, prepared: Prepared, flat: bool, about: dict[str, Any]
) -> Identification:
    split = choice.task.split
    linear = choice.linear.refitted(split.everything, 1.0).as_filter(flat)
    model = linear if choice.model is choice.linear else final.as_filter(flat)
    model.labels, linear.labels = dict(about), dict(about)
    scored = scored or on_test(model, linear, prepared)
    fields, measured = scored.run.fields(flat, scored.independent), scored.run.measured
    constant = np.nanmean(split.targets(split.known), axis=0)
    linear_scores, noise = Scores.of(measured, scored.linear_predicted), split.repeats.noise(joined(split.records).d)
    learned, linear_learned = (
        split.alive and (choice.closed_loop or _beats(rmse, Scores.of(measured, constant).rmse, scored))
        for rmse in (fields["rmse"], linear_scores.rmse)
    )

    if learned:
        notes = list(remarks(choice, fields["error_db"] - linear_scores.error_db))
    else:
        notes = [FAILED if linear_learned else why_nothing(split)]
    notes += prepared.notes + (range_notes(model, prepared.pieces[-prepared.tests :]) if prepared.tests else [])
    if count := tones(joined(split.records).x):
        notes.append(f"The input is only {count} steady tone{'s' * (count > 1)}. The model knows no other frequency.")
    elif period := split.repeats.period:
        notes.append(
            f"The input repeats after {period:,} samples. Its {split.repeats.novel.sum():,} new samples count once."
        )
    if learned and not choice.closed_loop:
        notes.append(VERDICTS[fields["residuals"].verdict] if noise is None else on_noise(noise, fields["rmse"]))
    found = Identification(
        **fields,
        **Dynamics.of(model, about.get("rate"), 1e-3 * split.levels[0].scale)._asdict(),
        notes=(*notes, scored.note),
        model=model,
        linear_model=linear,
        in_sample=scored.in_sample,
        linear_error_db=linear_scores.error_db,
        linear_nmse_db=nmse_db(measured, scored.linear_predicted),
        constant_nmse_db=nmse_db(measured, constant),
        learned=learned,
        noise_rms=None if noise is None else np.sqrt(noise),
        choices=_choices(choice, final),
        scored=None if prepared.tests else scored.run.places[0][1:],
        linear_predicted=_shaped(scored.linear_predicted, flat),
    )
    model.findings |= found.findings()
    return found


def _beats(rmse: Array, constant_rmse: Array, scored: Scored) -> bool:
    """For some target. Over few samples a constant is beaten by chance."""
    gain = np.log((constant_rmse / (rmse + 1e-300)).max() + 1e-300)
    return bool(gain > 0.06 + 3 / (len(scored.run.measured) * scored.independent))


def _choices(choice: Choice, final: Candidate) -> dict[str, Any]:
    first, given, own = final.first_lag, choice.task.options.delay, final.choices()
    if own["family"] != "fir":
        return {"delay": first, "lookahead": None, **CHOICES, **own}
    delay = max(first, min(choice.task.peak, 0)) if given is None else given
    return {"delay": delay, "lookahead": delay - first, **CHOICES, **own}


def _shaped(signal: Array, flat: bool) -> Array:
    return signal[:, 0] if flat else signal
