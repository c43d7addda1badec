"""Where in time the target answers the input most strongly."""

from dataclasses import replace

from tapwise.fitting.records import filled
from tapwise.identification.folds import FOLDS, Folds
from tapwise.identification.members.linear import Window, best_window
from tapwise.identification.options import Options
from tapwise.signals.lags import likely_lags

APART = 32  # samples. Nearer peaks belong to one response.
SAMPLES = 20_000  # on which peaks are compared


def strongest_response(folds: Folds, options: Options) -> tuple[int, Options]:
    """The lag, and the options that follow from it. Correlations offer lags, and a linear FIR model picks one."""
    x, d = max(folds.records, key=lambda record: len(record.x))
    if options.delay is not None:
        if abs(options.delay) > len(x) // 4:
            raise ValueError(f"delay must be within a quarter of the record's {len(x)} samples")
        return options.delay, options
    if x.shape[1] > 1:
        # A late recording is late for all inputs. One that alone follows the target was made from it.
        leads = [lags[0] < 0 for channel in x.T if (lags := likely_lags(channel[:, None], filled(d)))]
        options = replace(options, causal=True) if any(leads) and not all(leads) else options
    peaks: list[int] = []
    for lag in [*likely_lags(x, filled(d)), 0]:
        if folds.period:
            lag = (lag + folds.period // 8) % folds.period - folds.period // 8
        lag = max(lag, options.lookahead or 0) if options.causal else lag
        if all(abs(lag - peak) > APART for peak in peaks):
            peaks.append(lag)
    peak = peaks[0] if len(peaks) == 1 else _best(folds.excerpt(SAMPLES, 4, max(map(abs, peaks))), peaks, options)
    return peak, options.around(peak)


def _best(folds: Folds, peaks: list[int], options: Options) -> int:
    found = {peak: best_window(folds, FOLDS - 1, peak, options.around(peak)) for peak in peaks}
    windows = {peak: window for peak, window in found.items() if window}
    least = min((window.error for window in windows.values()), default=1.0)
    nearest = min(peaks, key=abs)
    best = next((peak for peak, window in windows.items() if window.error <= 1.1 * least), nearest)
    return nearest if nearest in windows and _is_alias(windows[best], windows[nearest]) else best


def _is_alias(far: Window, near: Window) -> bool:
    """As the peaks of a pitch are. A true delay would make the near window much worse, or much longer."""
    return near.error < min(1.25 * far.error, 0.8) and near.taps < 2 * far.taps + APART
