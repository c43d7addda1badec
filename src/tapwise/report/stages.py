"""Panels for the parts of a model: its filters and its curves."""

from itertools import cycle
from typing import Any

import numpy as np

from tapwise.report import style
from tapwise.report.view import Curves, Taps, decibels

MOST_LINES, MOST_STEMS, MOST_POINTS = len(style.PALETTE), 100, 4096


def draw_taps(figure: Any, places: Any, stage: Taps, title: str, rate: float | None) -> None:
    """The impulse and magnitude responses of the strongest paths."""
    outputs, inputs, length = stage.taps.shape
    paths, is_complex = stage.taps.reshape(-1, length), np.iscomplexobj(stage.taps)
    shown = np.sort(np.argsort(-np.linalg.norm(paths, axis=1))[:MOST_LINES])
    if len(shown) < len(paths):
        title += f" ({len(shown)} of {len(paths)})"
    impulse = style.panel(figure, places[0], title, "lag (samples)", "|tap|" if is_complex else "tap")
    magnitude = style.panel(figure, places[1], y="gain (dB)")
    lags = stage.first_lag + np.arange(length)
    gains = []
    for path, colour in zip(shown, style.PALETTE, strict=False):
        heights = abs(paths[path]) if is_complex else paths[path]
        if length <= MOST_STEMS and (len(shown) == 1 or length == 1):
            impulse.vlines(lags, 0, heights, color=colour, linewidth=1)
            impulse.plot(lags, heights, "o", color=colour, markersize=4 if length < 40 else 2.2)
        else:
            impulse.plot(lags, heights, ".-" if length < 40 else "-", color=colour, linewidth=1, markersize=4)
        frequencies, gain = response(paths[path])
        label = _path_name(stage, *divmod(int(path), inputs))
        magnitude.plot(style.frequency_axis(magnitude, frequencies, rate), gain, color=colour, label=label)
        gains.append(gain)
    impulse.axhline(0, color=style.TARGET, linewidth=0.8, zorder=1)
    impulse.set_xlim(lags[0] - 0.6 - length / 80, lags[-1] + 0.6 + length / 80)
    impulse.locator_params("x", integer=True, min_n_ticks=1, nbins=7)
    if paths.any():
        style.limit_decibels(magnitude, np.array(gains), depth=80)
    else:
        magnitude.set(ylim=(0, 1), yticks=[])
        magnitude.text(
            0.5, 0.5, "every tap is zero", ha="center", color=style.MUTED, transform=magnitude.transAxes
        )
    if outputs * inputs > 1:
        style.legend(magnitude, columns=1 + len(shown) // 4)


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
    extent = "as far as the data went" if stage.covered else "data's range unknown"
    if np.iscomplexobj(stage.outputs):
        upper, lower = place.subgridspec(2, 1)
        main = style.panel(figure, upper, f"AM/AM, {extent}", "amplitude in", "amplitude out")
        phase = style.panel(figure, lower, "AM/PM", "amplitude in", "phase shift (degrees)")
        heights = abs(stage.outputs)
        # Zero has no phase, and a constant phase may as well belong to the filters.
        turns = np.degrees(np.unwrap(np.angle(stage.outputs[:, 1:])))
        for inputs, turn, colour in zip(stage.inputs, turns, cycle(style.PALETTE)):
            phase.plot(inputs[1:], turn - turn[0], color=colour, linewidth=1.8)
        phase.set_xlim(left=0)
    else:
        main, heights = style.panel(figure, place, f"Curve, {extent}", "in", "out"), stage.outputs
    for unit, (inputs, height, colour) in enumerate(zip(stage.inputs, heights, cycle(style.PALETTE))):
        main.plot(inputs, height, color=colour, linewidth=2, label=f"unit {unit + 1}")
    if 1 < len(heights) <= MOST_LINES:
        style.legend(main, columns=1 + len(heights) // 4)
