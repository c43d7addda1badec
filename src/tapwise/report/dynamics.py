"""Panels for a model with poles: what a control engineer reads first, and then its curves."""

from itertools import cycle
from typing import Any

import numpy as np

from tapwise.activations.warping import FILL, unwarped
from tapwise.model.stages import StateEquations
from tapwise.report import style

MOST_PATHS, POINTS, LONGEST_STEP = len(style.PALETTE), 600, 20_000


def draw_dynamics(figure: Any, place: Any, stage: StateEquations, rate: float | None) -> None:
    """Of the model linearised about rest."""
    a, b, c, d = stage.linearised()
    poles = np.linalg.eigvals(a)
    left, middle, right = place.subgridspec(1, 3, width_ratios=(0.8, 1.3, 1))
    _draw_poles(figure, left, poles)

    slowest = np.clip(abs(np.log(poles + 1e-9 + 0j)).min() / (2 * np.pi), 1e-4, 0.05)
    resonances = np.angle(poles[poles.imag > 0]) / (2 * np.pi)  # so that no sharp peak falls between points
    frequencies = np.unique(np.r_[np.geomspace(slowest / 10, 0.5, POINTS), resonances])
    z = np.exp(2j * np.pi * frequencies)[:, None, None]
    response = (c @ np.linalg.solve((1 + 1e-12) * z * np.eye(len(a)) - a, b[None]) + d) * z**-stage.first_lag
    times, steps = _step_response(a, b, c, d, poles)
    paths = np.sort(np.argsort(-abs(response).mean(0).ravel())[:MOST_PATHS])

    upper, lower = middle.subgridspec(2, 1)
    gain = style.panel(figure, upper, "Small signals about rest", y="gain (dB)", xscale="log")
    phase = style.panel(figure, lower, y="phase (degrees)", sharex=gain)
    step = style.panel(figure, right, "Step response", "time (s)" if rate else "sample")
    gain.tick_params(labelbottom=False)
    axis, levels = style.frequency_axis(phase, frequencies, rate), style.decibels(abs(response) ** 2)
    for path, colour in zip(paths, style.PALETTE, strict=False):
        output, input = divmod(path, b.shape[1])
        look = {"color": colour, "linewidth": 1.4}
        gain.plot(axis, levels[:, output, input], label=f"{input + 1} → {output + 1}", **look)
        phase.plot(axis, np.degrees(np.unwrap(np.angle(response[:, output, input]))), **look)
        step.plot(
            np.r_[min(stage.first_lag, 0), times + stage.first_lag] / (rate or 1),
            np.r_[0, steps[:, output, input]],
            drawstyle="steps-post",
            **look,
        )
    style.limit_decibels(gain, levels, depth=100)
    if d.size > 1:
        style.legend(gain, columns=1 + len(paths) // 3)


def _draw_poles(figure: Any, place: Any, poles: np.ndarray) -> None:
    axes, circle = style.panel(figure, place, "Poles", "real", "imaginary"), np.exp(2j * np.pi * np.linspace(0, 1, 361))
    axes.plot(circle.real, circle.imag, color=style.TARGET, linewidth=1)
    axes.plot(poles.real, poles.imag, "x", color=style.MODEL, markersize=7, markeredgewidth=1.6)
    axes.set(aspect="equal", xlim=(-1.1, 1.1), ylim=(-1.1, 1.1), xticks=(-1, 0, 1), yticks=(-1, 0, 1), anchor="N")


def _step_response(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, poles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Over five of the slowest time constants, or while it grows as many times."""
    length = int(np.clip(5 / (abs(np.log(abs(poles).max() + 1e-9)) + 1e-9), 20, LONGEST_STEP))
    state, outputs = np.zeros_like(b), np.empty((length, *d.shape))
    for n in range(length):
        outputs[n], state = c @ state + d, a @ state + b
    return np.arange(length), outputs


def draw_loop_curves(figure: Any, place: Any, stage: StateEquations) -> None:
    count = len(stage.steepness)
    cells = place.subgridspec(1, max(count, 3))
    for k, colour in zip(range(count), cycle(style.PALETTE)):
        z = unwarped(FILL * stage.span * np.linspace(-1, 1, 201), stage.steepness[k], stage.span)
        axes = style.panel(figure, cells[k], f"Curve {k + 1}", "z", "w")
        axes.plot(z, stage.bend(k, z), color=colour, linewidth=2)
