"""Samples that no plant could have given: clicks, and the values that loggers write for a bad reading."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from tapwise.engine.arrays import Array
from tapwise.fitting.linear import pooled_equations
from tapwise.fitting.records import Record, filled, joined
from tapwise.identification.signals import Samples, in_words, runs
from tapwise.signals.lags import likely_lags

GAP, MOST_SHARE = 3.0, 0.25  # gross values lie so many times as far out as all the others, and are at most this share
DEVIATIONS, NOTICEABLE = 10.0, 0.2  # an outlier's error, in usual errors and in the target's standard deviations
TAPS = 16


def gross(signal: Array) -> Array:
    """A mask of the values of each channel that stand apart from all the rest."""
    mask = np.zeros(signal.shape, bool)
    for channel, values in enumerate(signal.T):
        known = values[~np.isnan(values)]
        if len(known) < 2 * TAPS:
            continue
        centre = np.median(known.real)
        first = int((1 - MOST_SHARE) * len(known))
        far = np.sort(np.partition(abs(known - centre), first)[first:])
        if len(gaps := np.flatnonzero((far[1:] > GAP * far[:-1]) & (far[:-1] > 0))):
            mask[:, channel] = abs(values - centre) > far[gaps[0]]
    return mask


def without_gross_values(records: Sequence[Record]) -> list[Record]:
    """With NaN for the gross values that the other signal does not account for."""
    x, d = joined(records)
    bad_x, bad_d = gross(x), gross(d)
    if not (bad_x.any() or bad_d.any()):
        return list(records)
    calm_x, calm_d = (np.where(bad, np.nanmedian(s.real, axis=0), s) for s, bad in ((x, bad_x), (d, bad_d)))
    x, d, calm_x, calm_d = map(filled, (x, d, calm_x, calm_d))
    # A true pulse or step moves both signals, so that a linear filter explains more with its gross values than without.
    explained = _explained(x, d)
    bad_x &= _explained(calm_x, calm_d).mean() > explained.mean()
    bad_d &= (explained < 0.5) | bad_x.any()
    x, d = (np.where(bad, np.nan, signal) for signal, bad in zip(joined(records), (bad_x, bad_d), strict=True))
    ends = np.cumsum([len(x) for x, _ in records])[:-1]
    return list(map(Record, np.split(x, ends), np.split(d, ends)))


def _explained(x: Array, d: Array) -> Array:
    """The share of each target's variance that a short linear filter gives."""
    taps = max(min(TAPS, len(x) // (8 * x.shape[1])), 1)
    record = Record(x - x.mean(0), d).aligned(next(iter(likely_lags(x, d)), 0))
    equations = pooled_equations([record], taps)
    return 1 - equations.error(equations.solve(ridge=1e-9)) / (record.d.var(0) + 1e-300)


def isolated_errors(d: Array, y: Array) -> Array:
    """A mask of the targets that a good model misses by far, where it misses nothing else.

    A curve that is wrong at its ends also makes rare large errors. So those at the prediction's extremes count only if
    they are larger than it, and none count unless the errors that are left look like noise.
    """
    mask = np.zeros(d.shape, bool)
    for channel, (target, prediction) in enumerate(zip(d.T, y.T, strict=True)):
        sizes = np.nan_to_num(abs(target - prediction - np.nanmedian((target - prediction).real)))
        swing, usual = abs(prediction - prediction.mean()), 1.5 * np.median(sizes[~np.isnan(target)])
        far = sizes > max(DEVIATIONS * usual, NOTICEABLE * prediction.std())
        if not far.any():
            continue
        stuck = np.r_[target[1:] == target[:-1], False] | np.r_[False, target[1:] == target[:-1]]
        far &= (sizes > 1.5 * DEVIATIONS * median_filter(sizes, 101, mode="mirror")) | stuck
        far &= (maximum_filter1d(swing, 5) < np.quantile(swing, 0.995)) | (sizes > swing.max() / 2)
        jumps = np.nan_to_num(abs(np.diff(target - prediction, prepend=np.nan, append=np.nan)), nan=np.inf)
        for start, stop in runs(far):  # a fault begins and ends at once, where a model's error swells and fades
            far[start:stop] = (jumps[[start, stop]] > 0.8 * sizes[[start, stop - 1]]).all()
        left = sizes[~far] ** 2
        if np.sum(sizes[far] ** 2) > left.sum() and np.quantile(left, 0.999) < 100 * left.mean() and far.mean() < 0.1:
            mask[:, channel] = far
    return mask


def note_on(values: Array, places: Sequence[Samples], role: str, several: bool) -> str:
    """For the values that were left out, and where they were."""
    count, at = len(values), in_words(places, several)
    if count > 1 and (values == values[0]).all():
        return (
            f"The {role} is {values[0]:g} at {at}. That was taken for a marker of bad values, and left out as outliers."
        )
    what = f"{count:,} outliers" if count > 1 else "an outlier"
    return f"The {role} has {what} at {at}, which {'were' if count > 1 else 'was'} left out."
