"""Panels for a model with poles: what a control engineer reads first, and then its curves."""

from itertools import cycle
from typing import Any

import numpy as np

from tapwise.activations.warping import FILL, unwarped
from tapwise.model.frozen import FrozenModel
from tapwise.model.stages import StateEquations
from tapwise.report import style
from tapwise.report.responses import Responses

PANELS_HEIGHT, STEP_HEIGHT = 3.4, 1.5  # inches


def dynamics_heights(responses: Responses) -> list[float]:
    """Of the rows that `draw_dynamics` needs."""
    outputs, inputs = responses.steps.shape[2:]
    return [PANELS_HEIGHT] + [0.6 + STEP_HEIGHT * outputs] * (outputs * inputs > 1)


def draw_dynamics(figure: Any, places: list[Any], responses: Responses, model: FrozenModel, where: str) -> None:
    """The first target's responses, and with several signals the step response of every path. `where` ends a title."""
    outputs, inputs = responses.steps.shape[2:]
    sources, targets = _names(model.inputs, "input", inputs), _names(model.targets, "target", outputs)
    is_single, has_steady = outputs * inputs == 1, bool(responses.levels.size)
    cells = list(
        places[0].subgridspec(1, 2 + is_single + has_steady, width_ratios=[1] * (is_single + has_steady) + [1.25, 0.75])
    )
    if has_steady:
        _draw_steady(style.panel(figure, cells.pop(0), "Steady state", y=targets[0]), responses, sources)
    times, unit = responses.lags / (model.rate or 1), "time (s)" if model.rate else "sample"
    grid = cells.pop(0).subgridspec(1, 1) if is_single else places[1].subgridspec(outputs, inputs)
    for output, source in np.ndindex(outputs, inputs):
        title = f"Step response{where}" if is_single else "" if output else f"After a unit step of {sources[source]}"
        axes = style.panel(
            figure, grid[output, source], title, unit * (output == outputs - 1), targets[output] * (not source)
        )
        _draw_band(axes, times, responses.steps[:, :, output, source], style.PALETTE[source])
    _draw_bode(figure, cells[0], responses, model.rate, sources, where if is_single else f" of {targets[0]}")
    _draw_poles(figure, cells[1], responses.poles)


def _names(known: tuple[str, ...], role: str, count: int) -> list[str]:
    return [
        style.shortened(known[k], 20) if known[k:] else f"{role} {k + 1}" if count > 1 else role for k in range(count)
    ]


def _draw_band(axes: Any, x: np.ndarray, band: Any, colour: str, label: str = "") -> None:
    """A band that is very wide must not squash the curve."""
    y, half = band
    axes.plot(x, y, color=colour, linewidth=1.6, label=label)
    reach = np.ptp(y) + 1e-300
    low, high = (np.clip(each, y.min() - reach, y.max() + reach) for each in (y - half, y + half))
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)


def _draw_steady(axes: Any, responses: Responses, sources: list[str]) -> None:
    for source, levels in enumerate(responses.levels.T):
        x = np.linspace(0, 100, len(levels)) if sources[1:] else levels
        _draw_band(axes, x, responses.steady[:, :, 0, source], style.PALETTE[source], sources[source])
    axes.set_xlabel("each input, in per cent of its range" if sources[1:] else sources[0], parse_math=False)


def _draw_bode(figure: Any, place: Any, responses: Responses, rate: float | None, sources: list[str], of: str) -> None:
    upper, lower = place.subgridspec(2, 1)
    gain = style.panel(figure, upper, f"Frequency response{of}", y="gain (dB)", xscale="log")
    phase = style.panel(figure, lower, y="phase (degrees)", sharex=gain)
    gain.tick_params(labelbottom=False)
    axis, (values, halves) = style.frequency_axis(phase, responses.frequencies, rate), responses.gains[:, :, 0]
    for value, half, name, colour in zip(values.T, halves.real.T, sources, style.PALETTE, strict=False):
        gain.plot(axis, style.decibels(abs(value) ** 2), color=colour, linewidth=1.6, label=name)
        low, high = (style.decibels(np.maximum(abs(value) + side * half, 0) ** 2) for side in (-1, 1))
        gain.fill_between(axis, low, high, color=colour, alpha=0.2, linewidth=0)
        turn = np.degrees(np.arcsin(np.minimum(half / (abs(value) + 1e-300), 1)))
        _draw_band(phase, axis, (np.degrees(np.unwrap(np.angle(value))), turn), colour)
    style.limit_decibels(gain, style.decibels(abs(values) ** 2), depth=100)
    if sources[1:]:
        style.legend(gain, columns=2)


def _draw_poles(figure: Any, place: Any, poles: np.ndarray) -> None:
    axes = style.panel(figure, place, "Main poles", "real", "imaginary")
    circle = np.exp(2j * np.pi * np.linspace(0, 1, 361))
    axes.plot(circle.real, circle.imag, color=style.TARGET, linewidth=1)
    axes.plot(poles.real, poles.imag, "x", color=style.MODEL, markersize=7, markeredgewidth=1.6)
    axes.set(aspect="equal", xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), xticks=(-1, 0, 1), yticks=(-1, 0, 1), anchor="N")


def draw_loop_curves(figure: Any, place: Any, stage: StateEquations) -> None:
    count = len(stage.steepness)
    cells = place.subgridspec(1, max(count, 3))
    for k, colour in zip(range(count), cycle(style.PALETTE)):
        z = unwarped(FILL * stage.span * np.linspace(-1, 1, 201), stage.steepness[k], stage.span)
        axes = style.panel(figure, cells[k], f"Curve {k + 1}", "z", "w")
        axes.plot(z, stage.bend(k, z), color=colour, linewidth=2)
