"""Scores, and what to tell the user about them."""

from collections.abc import Iterator

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.identification.choice import Choice
from tapwise.identification.delay import likely_lags
from tapwise.identification.families.linear import search_windows, smallest
from tapwise.identification.options import Options
from tapwise.identification.split import Split


def nmse_db(target: Array, prediction: Array) -> float:
    error, energy = (np.sum(abs(signal) ** 2, dtype=float) for signal in (target - prediction, target))
    return float(10 * np.log10(np.clip(error / energy, 1e-32, 1e32))) if energy else 0.0


def remarks(choice: Choice, excess_db: float) -> Iterator[str]:
    """On a model that learned something. `excess_db` is its score less the linear model's."""
    if not choice.candidate and choice.options.branches != 0:
        yield "Nonlinearity did not pay, so the model is linear."
    if excess_db > 0.5:
        yield "The linear model scored better, though not where the choice was made: the record may be too short."
    if choice.peak < -1:
        yield f"The target comes {-choice.peak} samples before the input. If that is a surprise, they may be swapped."


def why_nothing(split: Split) -> str:
    for name, level in zip(("input", "target"), split.levels, strict=True):
        if not level.rms.any():
            return f"Nothing was learned: the {name} is constant."
    lag = next(iter(likely_lags(split.d, split.x)), 0)
    backwards = Split.of(split.d, split.x, hold_out=False, lags=(lag, lag))
    error = smallest(search_windows(backwards, lag, Options()), 1.0).error
    if error < 0.5 * np.mean(split.x.var(0) / backwards.levels[1].scale ** 2):
        return "Nothing was learned: the target predicts the input but not the reverse, so they may be swapped."
    return "Nothing was learned: the signals seem unrelated, or the system changes or has too long a memory."
