"""Samples that no model explains: clicks, dropouts, and the values that loggers write for a bad reading."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d

from tapwise.engine.arrays import Array

GAP, MOST_SHARE = 3.0, 0.25  # gross values lie so many times as far out as all the others, and are at most this share
DEVIATIONS, NOTICEABLE = 10.0, 0.2  # an outlier's error, in usual errors and in the target's standard deviations
FEWEST_SAMPLES = 32
DROPOUT, STILL = 7, 0.01  # the fewest samples in a dropout, and the share of the expected power that is left in it


def runs(mask: Array) -> list[tuple[int, int]]:
    """The (start, stop) of each stretch in which a mask holds."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def gross(signal: Array) -> Array:
    """A mask of the values of each channel that stand apart from all the rest. They may yet be true, as pulses are."""
    mask = np.zeros(signal.shape, bool)
    for channel, values in enumerate(signal.T):
        known = values[~np.isnan(values)]
        if len(known) < FEWEST_SAMPLES:
            continue
        centre = np.median(known.real)
        first = int((1 - MOST_SHARE) * len(known))
        far = np.sort(np.partition(abs(known - centre), first)[first:])
        if len(gaps := np.flatnonzero((far[1:] > GAP * far[:-1]) & (far[:-1] > 0))):
            mask[:, channel] = abs(values - centre) > far[gaps[0]]
    return mask


def on_rails(signal: Array) -> Array:
    """A mask of the real values that a converter has clipped: many more lie at an extreme than next to it."""
    mask = np.zeros(signal.shape, bool)
    for channel, values in enumerate(signal.T):
        levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        for end, neighbour in ((0, 1), (-1, -2)) if len(levels) >= FEWEST_SAMPLES else ():
            if counts[end] > 2 * counts[neighbour]:
                mask[:, channel] |= values == levels[end]
    return mask


def dropouts(d: Array, y: Array) -> Array:
    """A mask of the stretches in which the targets d stand all but still, while a model's prediction y moves."""
    moved, expected = (
        uniform_filter1d(abs(np.diff(np.nan_to_num(each), axis=0, prepend=0)) ** 2, DROPOUT, axis=0) for each in (d, y)
    )
    still = (moved < STILL * expected) & (expected > STILL * expected.mean(0))
    return maximum_filter1d(still, 2 * DROPOUT + 1, axis=0)


def unexplained(d: Array, y: Array) -> Array:
    """A mask of the outliers among the targets d, (samples, channels), given a model's prediction y. NaN is missing.

    They are the gross values of which the model explains less than half. Where there are none, they are the errors
    that stand alone, far above the usual one. Gross values spoil a fit and hide the others, so fit and ask again.
    """
    mask = gross(d)
    for channel, (target, prediction) in enumerate(zip(d.T, y.T, strict=True)):
        if np.isnan(target).all():
            continue
        mask[:, channel] &= abs(target - prediction) > abs(target - np.nanmedian(target.real)) / 2
        if not mask[:, channel].any():
            mask[:, channel] = _isolated(target, prediction)
    return mask


def _isolated(target: Array, prediction: Array) -> Array:
    """A poor model also makes large errors. But they swell and fade, come at its peaks, or come in all sizes."""
    errors = target - prediction
    sizes = np.nan_to_num(abs(errors - np.nanmedian(errors.real)))
    usual = 1.5 * np.median(sizes[~np.isnan(target)])  # the standard deviation, for Gaussian errors
    far = sizes > max(DEVIATIONS * usual, NOTICEABLE * prediction.std())
    if not far.any():
        return far
    repeats = target[1:] == target[:-1]
    stuck = np.r_[repeats, False] | np.r_[False, repeats]
    far &= stuck | (sizes > 1.5 * DEVIATIONS * median_filter(sizes, 101, mode="mirror"))
    swing = abs(prediction - prediction.mean())
    at_peak = maximum_filter1d(swing, 5) >= np.quantile(swing, 0.995)
    far &= ~at_peak | (sizes > swing.max() / 2)
    jumps = np.nan_to_num(abs(np.diff(errors, prepend=np.nan, append=np.nan)), nan=np.inf)
    for start, stop in runs(far):
        far[start:stop] = (jumps[[start, stop]] > 0.8 * sizes[[start, stop - 1]]).all()
    others = sizes[~far] ** 2
    matters, others_are_noise = np.sum(sizes[far] ** 2) > others.sum(), np.quantile(others, 0.999) < 100 * others.mean()
    return far & (matters and others_are_noise and far.mean() < 0.1)
