"""Scores, and what to tell the user about them."""

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.identification.search import SLACK

PIECES = 8


def nmse_db(target: Array, prediction: Array) -> float:
    error, energy = (np.sum(abs(signal) ** 2, dtype=float) for signal in (target - prediction, target))
    return float(10 * np.log10(np.clip(error / energy, 1e-32, 1e32))) if energy else 0.0


def clearly_better(errors: Array, rival: Array) -> bool:
    """Whether errors are smaller than a rival's by more than chance, or the best of many tries, explains.

    They must be lower overall, and lower piece by piece by twice the standard error.
    """
    ours, theirs = (
        np.array([np.mean(abs(piece) ** 2) for piece in np.array_split(e, min(PIECES, len(e)))]) + 1e-13
        for e in (errors, rival)
    )
    gains = np.log(theirs / ours)
    return bool(
        ours.sum() * SLACK < theirs.sum() and gains.mean() > 2 * gains.std(ddof=1) / len(gains) ** 0.5
    )


def why_nothing(x: Array, d: Array, lead: int, reversed_gain_db: float) -> str:
    """`lead` is how far a strong correlation puts the target before the input."""
    if (x == x[0]).all():
        cause = "the input is constant"
    elif (d == d[0]).all():
        cause = "the target is constant"
    elif lead > 0:
        cause = f"the target comes {lead} samples before the input, so the two may be swapped"
    elif reversed_gain_db > 3:
        cause = "the target predicts the input better than the reverse, so the two may be swapped"
    else:
        cause = "the signals seem unrelated, or the system changes over the record or has too long a memory"
    return f"Nothing was learned: {cause}."
