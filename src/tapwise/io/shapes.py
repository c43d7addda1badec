"""What a signal's own values say of the time between its rows: whether it steps, or moves smoothly."""

import numpy as np


def is_stepped(values: np.ndarray) -> bool:
    """Whether it is level, but for noise, between jumps that mostly stand alone."""
    values = values[~np.isnan(values)]
    if len(values) < 3:
        return False
    changes = abs(np.diff(values))
    is_jump = changes > 25 * np.quantile(changes, 0.25)
    level = np.r_[0, np.cumsum(is_jump)]
    firsts = values[np.r_[True, is_jump]]
    is_level = np.std(values - firsts[level]) <= 0.02 * np.std(values)
    return bool(is_level and np.sum(is_jump[1:] & is_jump[:-1]) <= 0.6 * is_jump.sum())


def is_smooth(times: np.ndarray, values: np.ndarray) -> bool:
    """Whether each value is close to the line through its two neighbours."""
    known = ~np.isnan(values) & (np.diff(times, append=np.inf) > 0)
    times, values = times[known], values[known]
    if len(values) < 3:
        return False
    share = (times[1:-1] - times[:-2]) / (times[2:] - times[:-2])
    errors = values[1:-1] - values[:-2] - share * (values[2:] - values[:-2])
    return bool(np.sqrt(np.mean(abs(errors) ** 2)) < 0.25 * np.std(values))


def is_logged_on_change(times: np.ndarray, values: np.ndarray) -> bool:
    """Whether a row is written only for a new value: steps vary, and values recur but never twice running."""
    steps = np.diff(times)
    if not len(steps) or not np.diff(values).all() or 2 * len(np.unique(values)) > len(values):
        return False
    return bool(np.mean(steps > 1.5 * np.quantile(steps, 0.1)) > 0.1) and not np.isnan(values).all()


def held(times: np.ndarray, values: np.ndarray, grid: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The value of the row `before` each time of the grid.

    But where a logger slows down just as the level changes, as a cycler does when a rest begins, the new level
    began with the new pace, and not with its first row.
    """
    steps = np.diff(times)
    slows = (steps[1:-1] > 2 * steps[:-2]) & np.isclose(steps[1:-1], steps[2:], rtol=0.1, atol=0)
    stays = abs(values[3:] - values[2:-1]) < 0.1 * abs(values[2:-1] - values[1:-2])
    is_early = np.isin(before, 1 + np.flatnonzero(slows & stays)) & (grid > times[before] + 0.1 * steps.min())
    return values[before + is_early]


def interpolated(times: np.ndarray, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """By a monotone cubic, which does not ring beside a sharp edge."""
    from scipy.interpolate import PchipInterpolator

    known = ~np.isnan(values) & (np.diff(times, append=np.inf) > 0)
    curve = PchipInterpolator(times[known], values[known, None].view(float))
    return np.ascontiguousarray(curve(grid)).view(values.dtype)[:, 0]
