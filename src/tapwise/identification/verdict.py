"""What to tell the user. A note names a cause only where there is evidence for it."""

from collections.abc import Iterator

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.records import filled
from tapwise.identification.choice import Choice
from tapwise.identification.families.linear import search_windows, smallest
from tapwise.identification.options import Options
from tapwise.identification.split import Split
from tapwise.signals.lags import likely_lags

FAILED = (
    "The model failed on the scored samples: unlike the linear FIR model, it did no better than a constant. "
    "It has since been fitted to them too, so check it on another record."
)


def remarks(choice: Choice, excess_db: float) -> Iterator[str]:
    """On a model that learned something. `excess_db` is its score less the linear FIR model's."""
    options, choices, ahead = choice.task.options, choice.model.choices(), -choice.model.first_lag
    if choice.closed_loop:
        yield (
            "The input answers the target, as under a controller, so a noise model was used to find the plant. "
            "The disturbance that the controller fought is all in the error of a free run."
        )
        return
    if not (choices.get("branches") or choices.get("curves")) and options.branches != 0 and options.curves != 0:
        yield "Nonlinearity did not pay, so the model is linear."
    if excess_db > 0.5:
        yield "The linear FIR model scored better, though not where the choice was made."
    if choice.task.peak < -1 and ahead > 0:
        early = -choice.task.peak
        yield f"The target comes {early} samples before the input. If that is a surprise, they may be swapped."
    if ahead > 0:
        why = "as asked" if options.lookahead is not None or (options.delay or 0) < 0 else "since that paid clearly"
        yield f"The model looks ahead by {ahead} sample{'s' * (ahead > 1)}, {why}. causal=True forbids it."


def on_noise(noise: Array, rmse: Array) -> str:
    """From the power of the noise that repeats of the input showed."""
    if (rmse**2 < 2 * noise).all():
        return "The error is within 3 dB of the noise that the repeats show, so little is unmodelled."
    excess = 10 * np.log10(np.max(rmse**2 / (noise + 1e-32 * rmse**2 + 1e-300)))
    return f"The error is {excess:.0f} dB above the noise that the repeats show, so most of it is unmodelled."


def why_nothing(split: Split) -> str:
    for name, level in zip(("input", "target"), split.levels, strict=True):
        if not level.rms.any():
            return f"Nothing was learned: the {name} is constant."
    x, d = max(split.records, key=lambda record: len(record.x))
    lag, backwards = next(iter(likely_lags(filled(d), x)), 0), split.backwards()
    # The input must come later, and be well predicted where it was not fitted.
    if lag > 0 and not split.in_sample and (windows := search_windows(backwards, lag, Options())):
        swing = np.mean(x.var(0) / backwards.levels[1].scale ** 2)
        if smallest(windows, 1.0).error < 0.5 * swing:
            return "Nothing was learned: the input follows the target and not the reverse, so they may be swapped."
    return "Nothing was learned: no model predicted the target better than a constant does."
