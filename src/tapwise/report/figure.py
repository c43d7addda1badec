"""The figure of a model: how well it predicts, above what it is made of."""

import math
from dataclasses import replace
from typing import Any

from tapwise.model.responses import weighted_members
from tapwise.model.stages import Curves, Polynomial, StateEquations
from tapwise.model.typical import at_rest, has_curves
from tapwise.report import style
from tapwise.report.dynamics import draw_dynamics, draw_loop_curves, dynamics_heights
from tapwise.report.evidence import Evidence
from tapwise.report.responses import Responses
from tapwise.report.stages import draw_curves, draw_polynomial, draw_taps
from tapwise.report.style import decibels
from tapwise.report.view import Scores, View

EVIDENCE_HEIGHT, STAGE_HEIGHT, STAGES_IN_A_ROW = 3.7, 4.1, 3
MOST_LOOP_CURVES = 4  # more tell a reader nothing


def model_figure(view: View) -> Any:
    """A Matplotlib `Figure`. Without evidence it has only what the model is made of."""
    model, (title, subtitle), responses = view.model, _heading(view), view.responses
    stages = weighted_members(model)[0][1].stages
    if model.has_poles:
        responses = responses or Responses.of(model, at_rest(model), max(model.samples, 1000))
        loop = stages[0] if len(model.members) == 1 and isinstance(stages[0], StateEquations) else None
        loop = loop if loop and 0 < len(loop.steepness) <= MOST_LOOP_CURVES else None
        heights = dynamics_heights(responses) + [2.4] * bool(loop)
    else:
        heights = [STAGE_HEIGHT if stages[1:] else 3.0] * math.ceil(len(stages) / STAGES_IN_A_ROW)
        subtitle += ". Below are the stages of its heaviest member" * (len(model.members) > 1)
    if view.evidence:
        heights.insert(0, EVIDENCE_HEIGHT + 0.6 * (view.evidence.excerpt.shape[1] - 1))
    figure = style.canvas(title, subtitle, sum(heights))
    places = list(figure.add_gridspec(len(heights), 1, height_ratios=heights, hspace=0.05))
    if view.evidence and view.scores:
        left, right = places.pop(0).subgridspec(1, 2, width_ratios=(1.25, 1))
        _draw_excerpt(figure, left, view.evidence, model.targets, view.scores)
        _draw_spectra(figure, right, view.evidence, model.rate, view.scores.rivalled)
    if responses:
        draw_dynamics(figure, places, responses, model, "" if view.responses or not has_curves(model) else " at rest")
        if loop:
            draw_loop_curves(figure, places[-1], loop)
        return figure
    view, columns = replace(view, model=replace(model, stages=stages)), min(len(stages), STAGES_IN_A_ROW)
    cells = [cell for place in places for cell in place.subgridspec(1, columns)]
    for at, (stage, cell) in enumerate(zip(stages, cells, strict=False)):
        if isinstance(stage, Curves):
            draw_curves(figure, cell, stage)
        elif isinstance(stage, Polynomial):
            draw_polynomial(figure, cell, stage)
        else:
            halves = cell.subgridspec(2, 1) if columns > 1 else cell.subgridspec(1, 2)
            draw_taps(figure, halves, view, at)
    return figure


def _heading(view: View) -> tuple[str, str]:
    facts, scores = view.facts, view.scores
    named = {"input", "target"} <= facts.keys() and facts["input"] != facts["target"]
    signals = f", from {facts['input']} to {facts['target']}" if named else ""
    signals += f", at {facts['rate']}" if "rate" in facts else ""
    if not scores:
        return view.name + signals, facts["settings"]
    if not scores.learned:
        title, _, cause = "".join(scores.notes[:1]).partition(": ")
        return title, cause[:1].upper() + cause[1:]
    rival = f"; the best linear model has {scores.linear_error_db:.1f} dB" * scores.rivalled
    about = f"About {facts['transfer function']}. " if "transfer function" in facts else ""
    bands = ". Bands hold 90%" * bool(view.responses)
    return (
        f"Error {scores.error_db:.1f} dB {scores.measure}{rival}",
        f"{about}{view.name} with {scores.parameters:,} parameters{signals}{bands}",
    )


def _draw_excerpt(figure: Any, place: Any, evidence: Evidence, names: tuple[str, ...], scores: Scores) -> None:
    measured, predicted, linear = evidence.excerpt
    samples = range(evidence.start, evidence.start + measured.shape[1])
    *rows, last = place.subgridspec(len(measured) + 1, 1, height_ratios=[2] * len(measured) + [1])
    part = " (I)" if evidence.frequencies[0] < 0 else ""
    for channel, row in enumerate(rows):
        name = names[channel] if names[channel:] else f"target {channel + 1}" if rows[1:] else "target"
        axes = style.panel(figure, row, "" if channel else "Around the greatest swing", y=name + part)
        axes.plot(samples, measured[channel], color=style.TARGET, linewidth=3, label="measured")
        axes.plot(samples, predicted[channel], color=style.MODEL, linewidth=1, label="predicted")
        for rmse, _ in scores.targets[channel : channel + 1] if not part else ():
            low, high = (predicted[channel] + side * 1.645 * rmse for side in (-1, 1))
            axes.fill_between(
                samples, low, high, color=style.MODEL, alpha=0.2, linewidth=0, zorder=2.5, label="90% band"
            )
        axes.tick_params(labelbottom=False)
        if not channel:
            style.legend(axes, above=True)
    axes = style.panel(figure, last, x="sample", y="error, first" if rows[1:] else "error")
    if scores.rivalled:
        axes.plot(samples, measured[0] - linear[0], color=style.LINEAR, linewidth=1)
    axes.plot(samples, measured[0] - predicted[0], color=style.MODEL, linewidth=1)


def _draw_spectra(figure: Any, place: Any, evidence: Evidence, rate: float | None, rivalled: bool) -> None:
    axes = style.panel(figure, place, "Spectra", y="dB/Hz" if rate else "power density (dB)")
    frequencies = style.frequency_axis(axes, evidence.frequencies, rate)
    target, error, linear = levels = decibels(evidence.spectra / (rate or 1))
    axes.plot(frequencies, target, color=style.TARGET, linewidth=3, label="measured")
    if rivalled:
        axes.plot(frequencies, linear, color=style.LINEAR, linewidth=1.2, label="linear model's error")
    axes.plot(frequencies, error, color=style.MODEL, linewidth=1.2, label="model's error")
    style.limit_decibels(axes, levels, depth=340)
    style.legend(axes, above=True)
