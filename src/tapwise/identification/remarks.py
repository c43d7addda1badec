"""What to tell the user. A note names a cause only where there is evidence for it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record, filled, joined
from tapwise.identification.excitation import tones
from tapwise.identification.folds import FOLDS
from tapwise.identification.members.base import is_linear
from tapwise.identification.members.linear import best_window
from tapwise.identification.options import Options
from tapwise.identification.outcome import Outcome, constant_signal
from tapwise.signals.lags import likely_lags


def on_model(outcome: Outcome) -> Iterator[str]:
    """One that has learned something."""
    options, members, peak = outcome.search.options, outcome.model.members, outcome.search.peak
    if outcome.search.closed_loop:
        yield (
            "The input answers the target, as under a controller, so a noise model was used to find the plant. "
            "The disturbance that the controller fought is all in the error of a free run."
        )
    elif all(map(is_linear, members)) and options.branches != 0 and options.curves != 0:
        yield "Nonlinearity did not pay, so the model is linear."
    if len(members) > 1:
        cost = sum(member.size for member in members)
        yield (
            f"The model is the weighted average of {len(members)}, which takes about {cost:,} multiplications a "
            f"sample. One model would take about {members[0].size:,}: ask for no average."
        )
    if (ahead := -min(member.first_lag for member in members)) > 0:
        if peak < -1:
            yield f"The target comes {-peak} samples before the input. If that is a surprise, they may be swapped."
        why = "as asked" if options.lookahead is not None or (options.delay or 0) < 0 else "since that paid clearly"
        yield f"The model looks ahead by {ahead} sample{'s' * (ahead > 1)}, {why}. Ask for a causal one to forbid it."


def on_excitation(outcome: Outcome) -> Iterator[str]:
    if count := tones(joined(outcome.folds.records).x):
        yield f"The input is only {count} steady tone{'s' * (count > 1)}. The model knows no other frequency."
    elif period := outcome.repeats.period:
        yield f"The input repeats after {period:,} samples. Its {outcome.repeats.novel.sum():,} new samples count once."


def on_noise(noise: Array, rmse: Array) -> str:
    """From the power of the noise that repeats of the input showed."""
    if (rmse**2 < 2 * noise).all():
        return "The error is within 3 dB of the noise that the repeats show, so little is unmodelled."
    excess = 10 * np.log10(np.max(rmse**2 / (noise + 1e-32 * rmse**2 + 1e-300)))
    return f"The error is {excess:.0f} dB above the noise that the repeats show, so most of it is unmodelled."


def why_nothing(outcome: Outcome) -> str:
    folds = outcome.folds
    if role := constant_signal(folds.records):
        return f"Nothing was learned: the {role} is constant."
    x, d = max(folds.records, key=lambda record: len(record.x))
    # The input must come later, and be well predicted where it was not fitted.
    if (lag := next(iter(likely_lags(filled(d), x)), 0)) > 0 and not folds.in_sample:
        backwards = replace(folds, records=[Record(filled(d), x) for x, d in folds.records])
        if (window := best_window(backwards, FOLDS - 1, lag, Options())) and window.error < 0.5:
            return "Nothing was learned: the input follows the target and not the reverse, so they may be swapped."
    return "Nothing was learned: no model predicted the target better than a constant does."
