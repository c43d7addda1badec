"""The figure of a model against a record: the prediction above, and the tests of what it leaves below."""

from typing import Any

import numpy as np

from tapwise.report import style

MOST_CHANNELS, MOST_SAMPLES = 3, 2000


def comparison_figure(
    summary: dict[str, Any], measured: np.ndarray, predicted: np.ndarray, residuals: Any, rate: float | None
) -> Any:
    measured, predicted = (signal.reshape(len(signal), -1).real[:, :MOST_CHANNELS] for signal in (measured, predicted))
    fits = ", ".join(f"{fit:.1f}%" for fit in summary["fit_percent"])
    count = measured.shape[1]
    figure = style.canvas(
        f"{summary['error_db']:.1f} dB about the mean, a fit of {fits}", summary["notes"][-1], 3 + 2.4 * count
    )
    grid = figure.add_gridspec(count + 1, 2)
    worst = int(np.nan_to_num(abs(measured - predicted)[:, 0]).argmax())
    first = max(min(worst - MOST_SAMPLES // 2, len(measured) - MOST_SAMPLES), 0)
    shown = np.arange(first, min(first + MOST_SAMPLES, len(measured)))
    times = (summary["scored_samples"][0][1] + shown) / (rate or 1)
    for channel in range(count):
        title = "" if channel else "The whole record" if len(shown) == len(measured) else "Around the greatest error"
        name = f"target {channel + 1}" if count > 1 else "target"
        axes = style.panel(figure, grid[channel, :], title, "time (s)" if rate else "sample", name)
        axes.plot(times, measured[shown, channel], color=style.TARGET, linewidth=2.5, label="measured")
        axes.plot(times, predicted[shown, channel], color=style.MODEL, linewidth=0.9, label="predicted")
        if not channel:
            style.legend(axes, above=True)
    lags, later = residuals.lags, residuals.lags > 0
    own = style.panel(figure, grid[-1, 0], "Autocorrelation of the error", "lag (samples)")
    _draw_correlation(own, lags[later], residuals.autocorrelation[later], residuals.autocorrelation_bound)
    cross = style.panel(figure, grid[-1, 1], "Correlation of the error with the input", "lag (samples)")
    _draw_correlation(cross, lags, residuals.input_correlation, residuals.input_correlation_bound)
    return figure


def _draw_correlation(axes: Any, lags: np.ndarray, values: np.ndarray, bound: float) -> None:
    axes.axhspan(-bound, bound, color=style.TARGET, alpha=0.3, linewidth=0)
    axes.vlines(lags, 0, values, color=np.where(abs(values) > bound, style.LINEAR, style.MODEL), linewidth=2)
    axes.set_title("shaded: what noise could give", loc="right", size=8.5, color=style.MUTED)
    axes.margins(x=0.02)
