"""How much an input can show of a plant."""

import numpy as np
from scipy import fft

from tapwise.engine.arrays import Array
from tapwise.signals.outliers import runs

SWITCHES, LIVELY = 2, 0.15  # so many largest steps; the size of the other changes, in the input's standard deviations
MOST_TONES, WIDEST_TONE, MOST_SAMPLES = 16, 10, 1 << 18  # the width is in bins


def changes(x: Array) -> float:
    """About how many times the input moves: the number of steps in a step test, and a large number for noise.

    A steady tone tells no more in its later cycles than in its first, so it counts as two.
    """
    counts = []
    for lag in sorted({1, max(len(x) // 200, 1)}):  # the longer one sees steps through the noise of a measured input
        squares = np.sum(abs((x[lag:] - x[:-lag]) / (x.std(0) + 1e-300)) ** 2, axis=1)
        counts.append(_effective_count(squares) / lag * (1 if lag == 1 else 2))
    # Switching on and off must not hide what the input does in between.
    between = np.sort(squares)[: -SWITCHES * lag]
    count = max(min(counts), _effective_count(between) / lag if between.sum() > LIVELY**2 * len(between) else 0)
    return min(count, 1 + 2 * (tones(x) or np.inf))


def _effective_count(squares: Array) -> float:
    """How many equal values would be as evenly spread."""
    return float(squares.sum() ** 2 / (np.sum(squares**2) + 1e-300))


def tones(x: Array) -> int:
    """How many steady tones hold all but a thousandth of the input's power, or 0 if it is not a few tones."""
    x = x[:: len(x) // MOST_SAMPLES + 1]  # tones stay tones when they alias
    window = np.blackman(len(x))
    swing = (x - np.average(x, 0, window)) / (x.std(0) + 1e-300) * window[:, None]
    power = np.sum(abs((fft.fft if np.iscomplexobj(x) else fft.rfft)(swing, axis=0)) ** 2, axis=1)
    ordered = np.sort(power)
    lines = runs(power > ordered[np.searchsorted(ordered.cumsum(), 1e-3 * power.sum()) - 1])
    narrow = all(stop - start <= WIDEST_TONE and (start > 1 or np.iscomplexobj(x)) for start, stop in lines)
    return len(lines) if narrow and len(lines) <= MOST_TONES and len(x) > 40 * len(lines) else 0
