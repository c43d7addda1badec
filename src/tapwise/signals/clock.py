"""The offset between the sample clocks of a player and a recorder: the target slides steadily against the input."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import map_coordinates

from tapwise.engine.arrays import Array
from tapwise.signals.lags import likely_lags

BLOCKS, BLOCK, TAPS = 16, 256, 48
STANDARD_ERRORS = 8.0
LEAST_SLIDE, GREATEST_OFFSET = 0.01, 1e-3  # in samples over the record, and in samples a sample
MARGIN = 32  # samples beyond which an end no longer disturbs the interpolation


def clock_offset(x: Array, d: Array) -> float:
    """By which d[n (1 + offset)] belongs to x[n]. It is 0 unless it is clear. Signals are (samples, channels).

    The lag is measured in blocks, and a line is fitted through it. The blocks spread out from the start, so that the
    lag that is left in them is always a fraction of a sample.
    """
    span = BLOCKS * BLOCK
    if len(x) < 2 * span or np.isnan(d).any():
        return 0.0
    lag = next(iter(likely_lags(x[: 16 * span], d[: 16 * span])), 0)
    first = max(TAPS, MARGIN - lag)
    longest = int((1 - GREATEST_OFFSET) * (len(x) - max(lag, 0))) - first - TAPS - MARGIN
    channel, offset, error = int(d.var(0).argmax()), 0.0, np.inf
    for reach in [*np.geomspace(span, longest, int(np.log2(longest / span)) + 2), longest]:
        times = first + np.linspace(0, reach - BLOCK, BLOCKS).astype(int)[:, None] + np.arange(BLOCK)
        slope, error = _slide(x, d[:, channel], times, (times + lag) * (1 + offset))
        offset += slope if abs(slope) > 3 * error else 0.0
        if abs(offset) > GREATEST_OFFSET:
            return 0.0
    return offset if abs(offset) > max(STANDARD_ERRORS * error, LEAST_SLIDE / len(x)) else 0.0


def on_input_clock(d: Array, offset: float) -> Array:
    """The target at the input's instants, and NaN where it has run out."""
    times = np.arange(len(d)) * (1 + offset)
    resampled = np.column_stack([_interpolated(channel, times) for channel in d.T])
    resampled[times > len(d) - 1] = np.nan
    return resampled


def _interpolated(signal: Array, times: Array) -> Array:
    first = max(int(times[0]) - MARGIN, 0)
    return map_coordinates(signal[first : int(times[-1]) + MARGIN], [times - first], order=5, mode="mirror")


def _slide(x: Array, d: Array, input_times: Array, target_times: Array) -> tuple[float, float]:
    """How fast the target falls behind an FIR model in these blocks, and the standard error of that."""
    target = np.array([_interpolated(d, times) for times in target_times])
    taps = max(TAPS // x.shape[1], 8)
    rows = sliding_window_view(x, taps, axis=0)[input_times - 3 * taps // 4].reshape(target.size, -1)
    rows, target = rows - rows.mean(0), target - target.mean()
    gram = rows.conj().T @ rows
    gram += (1e-8 * gram.trace().real / len(gram) + 1e-300) * np.eye(len(gram))
    y = (rows @ np.linalg.solve(gram, rows.conj().T @ target.ravel())).reshape(target.shape)
    # A small delay adds the derivative times that delay.
    rate, steps = np.gradient(y, axis=1), np.sum(abs(np.diff(y, axis=1)) ** 2, axis=1) + 1e-300
    lags = -np.sum((target - y) * rate.conj(), axis=1).real / steps
    (slope, _), covariance = np.polyfit(input_times[:, 0], lags, 1, w=np.sqrt(steps / steps.mean()) + 1e-6, cov=True)
    return float(slope), float(np.sqrt(covariance[0, 0]))
