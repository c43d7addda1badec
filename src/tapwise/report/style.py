"""The look that the figures share."""

import textwrap
from typing import Any

import numpy as np

from tapwise.report.text import printable

INK, MUTED, GRID = "#1f2933", "#616e7c", "#e9ecf0"
TARGET, MODEL, LINEAR = "#a7b0ba", "#0b63b6", "#e8830c"
PALETTE = (MODEL, "#c2366b", "#12946f", "#7a52c7", "#b58900", "#3bb0d6", "#8a5a44", "#52606d")
WIDTH, HEADING = 12.0, 0.8  # inches


def canvas(title: str, subtitle: str, height: float) -> Any:
    """A figure with a heading, and `height` inches beneath it. It needs no pyplot and no display."""
    from matplotlib.figure import Figure

    total = height + HEADING
    figure: Any = Figure(figsize=(WIDTH, total), dpi=110)
    figure.set_layout_engine("constrained", rect=(0.005, 0, 0.985, height / total), h_pad=0.07, w_pad=0.08)
    for text, drop, letters, style in (
        (title, 0.36, 95, {"size": 15, "weight": "bold", "color": INK}),
        (subtitle, 0.63, 150, {"size": 10.5, "color": MUTED}),
    ):
        figure.text(0.012, 1 - drop / total, shortened(text, letters), parse_math=False, **style)
    return figure


def shortened(text: str, letters: int) -> str:
    return textwrap.shorten(printable(text), letters, placeholder="...")


def panel(figure: Any, place: Any, title: str = "", x: str = "", y: str = "", **options: Any) -> Any:
    axes = figure.add_subplot(place, **options)
    axes.set_title(title, loc="left", size=10.5, weight="bold", color=INK, parse_math=False)
    axes.set_xlabel(x, size=9, color=MUTED)
    axes.set_ylabel(shortened(y, 30), size=9, color=MUTED, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(TARGET)
    axes.tick_params(labelsize=8.5, color=TARGET, labelcolor=MUTED)
    for axis in (axes.xaxis, axes.yaxis):
        axis.get_offset_text().set(size=8.5, color=MUTED)
    axes.grid(color=GRID)
    axes.set_axisbelow(True)
    axes.margins(x=0)
    return axes


def legend(axes: Any, above: bool = False, columns: int = 3) -> None:
    """Inside the panel, or on its title's line."""
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0} if above else {}
    look = {"fontsize": 8.5, "edgecolor": "none", "labelcolor": INK, "handlelength": 1.3, "columnspacing": 1}
    box = axes.legend(ncols=columns, **look, **place)
    box.set_in_layout(False)
    for text in box.get_texts():
        text.set_parse_math(False)


def frequency_axis(axes: Any, frequencies: np.ndarray, rate: float | None) -> np.ndarray:
    """Label the axis, and return the frequencies in its unit."""
    thousands = int(np.clip(np.log10(rate / 4) // 3, 0, 3)) if rate else 0
    unit = ("Hz", "kHz", "MHz", "GHz")[thousands] if rate else "cycles a sample"
    axes.set_xlabel(f"frequency ({unit})")
    return frequencies * (rate or 1) / 1000**thousands


def limit_decibels(axes: Any, levels: np.ndarray, depth: float, least: float = 6.0) -> None:
    """Neither a null nor silence may squash the rest, nor rounding fill the panel."""
    top, bottom = levels.max(), max(levels.min(), levels.max() - depth)
    margin = max(0.06 * (top - bottom), (least - (top - bottom)) / 2)
    axes.set_ylim(bottom - margin, top + margin)


def decibels(power: Any) -> Any:
    return 10 * np.log10(np.maximum(power, 1e-300))
