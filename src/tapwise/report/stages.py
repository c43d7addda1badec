"""Panels for the parts of a model: its filters and its curves."""

from itertools import cycle
from typing import Any

import numpy as np

from tapwise.model.stages import Curves, Polynomial, Taps
from tapwise.report import style
from tapwise.report.style import decibels
from tapwise.report.view import View

MOST_LINES, MOST_STEMS, MOST_POINTS = len(style.PALETTE), 80, 4096
DASHES = ("-", "--", ":", "-.")


def draw_taps(figure: Any, places: Any, view: View, at: int) -> None:
    """The impulse and magnitude responses of the strongest paths of stage `at`."""
    stage: Any = view.model.stages[at]
    _, inputs, length = stage.taps.shape
    paths, is_complex = stage.taps.reshape(-1, length), np.iscomplexobj(stage.taps)
    shown = np.sort(np.argsort(-np.linalg.norm(paths, axis=1))[:MOST_LINES])
    title = _filter_title(view, at) + f" ({len(shown)} of {len(paths)})" * (len(shown) < len(paths))
    impulse = style.panel(figure, places[0], title, "lag (samples)", "|tap|" if is_complex else "tap")
    magnitude = style.panel(figure, places[1], y="gain (dB)")
    lags, gains = stage.first_lag + np.arange(length), []
    for rank, path in enumerate(shown):
        output, input = divmod(int(path), inputs)
        # A path has the colour of the curve that it feeds, or else of the one that feeds it.
        hue, dash = (output, input) if view.model.stages[at + 1 :] else (input, output) if at else (rank, 0)
        look: dict[str, Any] = {"color": style.PALETTE[hue % MOST_LINES], "linestyle": DASHES[dash % len(DASHES)]}
        look["zorder"] = 2.9 - rank / 10  # the first branch, usually the main one, lies on top
        heights = abs(paths[path]) if is_complex else paths[path]
        if length <= MOST_STEMS and 1 in (len(shown), length):
            impulse.vlines(lags, 0, heights, linewidth=1, **look)
            impulse.plot(lags, heights, "o", color=look["color"], markersize=4 if length < 40 else 2.2)
        else:
            impulse.plot(lags, heights, marker="." if length < 40 else "", linewidth=1, markersize=4, **look)
        frequencies, gain = response(paths[path])
        frequencies = style.frequency_axis(magnitude, frequencies, view.model.rate)
        magnitude.plot(frequencies, gain, linewidth=1.3, label=_path_name(stage, output, input), **look)
        gains.append(gain)
    impulse.axhline(0, color=style.TARGET, linewidth=0.8, zorder=1)
    impulse.set_xlim(lags[0] - 0.6 - length / 80, lags[-1] + 0.6 + length / 80)
    impulse.locator_params("x", integer=True, min_n_ticks=1, nbins=7)
    if paths.any():
        style.limit_decibels(magnitude, np.array(gains), depth=80)
        _shade_noise(magnitude, view)
    else:
        magnitude.set(ylim=(0, 1), yticks=[])
        magnitude.annotate("every tap is zero", (0.5, 0.5), xycoords="axes fraction", ha="center")
    if len(paths) > 1:
        style.legend(magnitude, columns=1 + len(shown) // 4)


def _filter_title(view: View, at: int) -> str:
    if len(view.model.stages) == 1:
        return "Filter"
    if [type(stage) for stage in view.model.stages] == [Taps, Curves, Taps]:
        return "Filter after the curve" if at else "Filter before the curve"
    return f"Filter of layer {sum(isinstance(stage, Taps) for stage in view.model.stages[: at + 1])}"


def _shade_noise(axes: Any, view: View) -> None:
    """Where the model explains less than half of the target, the record says little about the gain."""
    if not view.evidence:
        return
    window = np.ones(len(view.evidence.frequencies) // 20 + 1)
    target, error = (np.convolve(power, window, "same") for power in view.evidence.spectra[:2])
    if (noise := target < 2 * error).any():
        frequencies = style.frequency_axis(axes, view.evidence.frequencies, view.model.rate)
        across = {"transform": axes.get_xaxis_transform(), "linewidth": 0}
        axes.fill_between(frequencies, 0, 1, where=noise, color="white", alpha=0.6, zorder=3, **across)
        axes.fill_between(frequencies, 0, 1, where=noise, color=style.TARGET, alpha=0.2, zorder=3, **across)
        axes.set_title("shaded: mostly unexplained", loc="right", size=8.5, color=style.MUTED, pad=3)


def response(taps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies in cycles a sample, and the gain there in dB: from 0, or for complex taps from -0.5."""
    size = max(1024, 1 << len(taps).bit_length())
    frequencies, gain = np.fft.rfftfreq(size), np.fft.fft(taps, size)
    if np.iscomplexobj(taps):
        frequencies, gain = np.fft.fftshift(np.fft.fftfreq(size)), np.fft.fftshift(gain)
    step = max(len(frequencies) // MOST_POINTS, 1)
    return frequencies[::step], decibels(abs(gain[: len(frequencies) : step]) ** 2)


def _path_name(stage: Taps, output: int, input: int) -> str:
    """Such as '1 → 2', from the first input to the second unit; a star marks a conjugate."""
    mirrored, input = divmod(input, stage.taps.shape[1] // (1 + stage.conjugate))
    return f"{input + 1}{'*' * mirrored} → {output + 1}"


def draw_curves(figure: Any, place: Any, stage: Curves) -> None:
    """Output against input, or for complex signals AM/AM above AM/PM."""
    points, outputs = stage.table()
    extent = "data's range unknown" if stage.ranges is None else "as far as the data went"
    if np.iscomplexobj(outputs):
        upper, lower = place.subgridspec(2, 1)
        main = style.panel(figure, upper, f"AM/AM, {extent}", "amplitude in", "amplitude out")
        phase = style.panel(figure, lower, "AM/PM", "amplitude in", "phase shift (degrees)")
        heights = abs(outputs)
        # Zero has no phase, and a constant phase may as well belong to the filters.
        turns = np.degrees(np.unwrap(np.angle(outputs[:, 1:])))
        for inputs, turn, colour in zip(points, turns, cycle(style.PALETTE)):
            phase.plot(inputs[1:], turn - turn[0], color=colour, linewidth=1.8)
        phase.set_xlim(left=0)
    else:
        main, heights = style.panel(figure, place, f"Curve, {extent}", "in", "out"), outputs
    for unit, (inputs, height, colour) in enumerate(zip(points, heights, cycle(style.PALETTE))):
        main.plot(inputs, height, color=colour, linewidth=2, label=f"unit {unit + 1}")
    if 1 < len(heights) <= MOST_LINES:
        style.legend(main, columns=1 + len(heights) // 4)


def draw_polynomial(figure: Any, place: Any, stage: Polynomial) -> None:
    """The size of each nonlinear term, against how much older its envelope is than its signal."""
    axes = style.panel(figure, place, "Memory polynomial", "envelope's lag (samples)", "|coefficient|")
    lags, envelope_lags, powers = stage.terms.T
    for power, colour in zip(np.unique(powers[powers > 0]), cycle(style.PALETTE)):
        ages, sizes = (envelope_lags - lags)[powers == power], abs(stage.coefficients[powers == power])
        axes.plot(ages, sizes, ".", color=colour, label=f"order {power + 1}")
    axes.margins(x=0.03)
    style.legend(axes, columns=1)
