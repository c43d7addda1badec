"""A predistorter's report: its table, and its figure of spectra, AM/AM and AM/PM."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tapwise.report import style

LABELS = {"before": "before, measured", "latest": "last capture, measured", "after": "after, predicted"}
COLOURS = {"before": style.LINEAR, "latest": style.PALETTE[2], "after": style.MODEL}
ROWS = {
    "aclr_db": ("ACLR", "{:.1f} dB"),
    "in_band_error_db": ("in-band error", "{:.1f} dB"),
    "drive_papr_db": ("peak to average, drive", "{:.1f} dB"),
    "output_papr_db": ("peak to average, output", "{:.1f} dB"),
    "drive_peak": ("drive's peak", "{:.4g}"),
}
MOST_POINTS = 4000


class Panel(NamedTuple):
    """What is drawn of one response."""

    frequencies: np.ndarray
    density: np.ndarray
    wanted: np.ndarray | None
    output: np.ndarray


def report_lines(summary: dict[str, Any]) -> Iterator[str]:
    names = [name for name in LABELS if name in summary]
    unit = "Hz" if summary["rate"] else "cycles a sample"
    yield _aim(summary)
    yield f"Bandwidth {summary['bandwidth']:,.{9 if summary['bandwidth'] > 1e3 else 4}g} {unit}"
    for number, capture in enumerate(summary["captures"], 1):
        offset = f", carrier offset {capture['carrier_offset']:.4g} {unit}" * bool(capture["carrier_offset"])
        found = "delay {delay:,.2f} samples, gain {gain:.4g}, phase {phase:.1f} degrees".format(**capture)
        count = capture["left_out"]
        bad = f"; left out {count:,} bad sample{'s' * (count > 1)} (glitches, dropouts or clipping)" * bool(count)
        yield f"Capture {number}: {found}{offset}{bad}"
    yield ""
    yield " " * 23 + "".join(f"  {LABELS[name]}" for name in names)
    for key, (title, form) in ROWS.items():
        cells = ("-" if summary[name][key] is None else form.format(summary[name][key]) for name in names)
        yield f"{title:<23}" + "".join(
            f"  {cell:>{len(LABELS[name])}}" for name, cell in zip(names, cells, strict=True)
        )
    yield ""
    yield f"The model behind the prediction leaves {summary['model_error_db']:.1f} dB of the captures unexplained."
    yield "The prediction counts that error, the bench's noise included, and what the captures leave open."
    yield "Only a capture with this predistorter can confirm it, and adding that capture improves the predistorter."


def _aim(summary: dict[str, Any]) -> str:
    response = "a flat response" if summary["equalised"] else "the plant's own linear response"
    return f"Aims for a gain of {summary['gain']:.4g} and {response}, with the drive under {summary['peak']:.4g}"


def predistortion_figure(summary: dict[str, Any], curves: dict[str, Panel]) -> Any:
    key = "in_band_error_db" if summary["before"]["aclr_db"] is None else "aclr_db"
    title = f"{ROWS[key][0]}: {summary['before'][key]:.1f} dB measured, {summary['after'][key]:.1f} dB predicted after"
    figure = style.canvas(title[0].upper() + title[1:], _aim(summary), 6.4)
    grid, rate, is_complex = figure.add_gridspec(2, 2), summary["rate"], np.iscomplexobj(curves["before"].output)
    spectra = style.panel(figure, grid[0, :], "Spectra of the output", y="dB against the peak")
    if is_complex:
        amplitude = style.panel(figure, grid[1, 0], "AM/AM", "amplitude in", "amplitude out")
        phase = style.panel(figure, grid[1, 1], "AM/PM", "amplitude in", "phase shift (degrees)")
    else:
        amplitude = style.panel(figure, grid[1, 0], "Output against a linear plant's", "linear, at unit gain", "out")
        phase = style.panel(figure, grid[1, 1], "Distortion", "linear, at unit gain", "departure from a straight line")
    levels = []
    for name, (frequencies, density, wanted, output) in curves.items():
        shown = np.full(len(density), True) if is_complex else frequencies >= 0
        levels.append(style.decibels(density[shown] / density.max()))
        axis = style.frequency_axis(spectra, frequencies[shown], rate)
        spectra.plot(axis, levels[-1], color=COLOURS[name], linewidth=1, label=LABELS[name])
        if wanted is None:
            continue
        order = np.argsort(abs(wanted))  # the peaks are few, and matter most
        chosen = np.r_[order[:: max(len(order) // MOST_POINTS, 1)], order[-200:]]
        line, x, y = np.vdot(wanted, output) / np.vdot(wanted, wanted), wanted[chosen], output[chosen]
        dots = {"color": COLOURS[name], "markersize": 1.5, "alpha": 0.5, "rasterized": True}
        if not is_complex:
            amplitude.plot(x, y, ".", **dots)
            phase.plot(x, y - line * x, ".", **dots)
            continue
        shift = np.angle(y * np.conj(line * x), deg=True)
        amplitude.plot(abs(x), abs(y), ".", **dots)
        phase.plot(abs(x), shift, ".", **dots)
        if name == "before":  # near zero amplitude the phase is noise
            widest = 1.5 * np.quantile(abs(shift), 0.95) + 1
            phase.set_ylim(-widest, widest)
    half = summary["bandwidth"] / (2 if is_complex else 1)
    edges = np.array([summary["centre"] - half * is_complex, summary["centre"] + half]) / (rate or 1)
    spectra.axvspan(*style.frequency_axis(spectra, edges, rate), color=style.GRID, zorder=0, label="channel")
    style.limit_decibels(spectra, np.concatenate(levels), depth=100)
    style.legend(spectra, above=True, columns=4)
    return figure
