"""All that a report says about a model, as plain data."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tapwise.activations import Spline
from tapwise.model.about import kept_ranges
from tapwise.model.description import described_stage
from tapwise.model.encoding import encode
from tapwise.model.frozen import FrozenModel
from tapwise.model.pieces import pieces
from tapwise.model.stages import Curves, Stage, StateEquations
from tapwise.report.evidence import Evidence
from tapwise.report.settings import settings_text


class Scores(NamedTuple):
    nmse_db: float
    linear_nmse_db: float
    constant_nmse_db: float
    parameters: int
    linear_parameters: int
    nonlinear: bool
    learned: bool
    notes: list[str]


@dataclass(frozen=True)
class View:
    """A model, and what `identify` found of it."""

    model: FrozenModel
    summary: dict[str, Any]
    scores: Scores | None
    evidence: Evidence | None

    @classmethod
    def of(cls, model: FrozenModel, about: dict[str, Any]) -> Self:
        try:
            summary = dict(about.get("identification", {}))
            scores = _scores(summary) if summary else None
            evidence = Evidence.unpacked(about["evidence"]) if scores and "evidence" in about else None
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the scores or ranges in the model's 'about' are damaged: {error!r}") from error
        kept_ranges(about, 0)  # refuses damaged ones, whether or not this model has curves
        return cls(model, summary, scores, evidence)

    @property
    def name(self) -> str:
        """How a filter would learn says nothing of weights that it was given by a fit."""
        return self.model.kind if self.model.fitted else type(self.model.origin).__name__

    @property
    def facts(self) -> dict[str, str]:
        """For reading."""
        model, limits = self.model, self.model.input_range
        facts = {
            "input": ", ".join(model.inputs),
            "target": ", ".join(model.targets),
            "rate": f"{model.rate:,.10g} Hz" if model.rate else "",
            "samples": f"{model.samples:,}",
            "input range": "" if limits is None else ", ".join(f"{a:.4g} to {b:.4g}" for a, b in limits.T),
            "settings": model.structure if model.fitted else settings_text(model.origin) or "the defaults",
            "look-ahead" if model.latency == model.lookahead else "latency": (
                f"{model.latency:,} sample{'s' * (model.latency > 1)}" if model.latency else ""
            ),
            "parameters": "" if self.scores else f"{model.parameter_count:,}",
            **model.remarks,
        }
        return {name: value for name, value in facts.items() if value}

    def as_json(self) -> dict[str, Any]:
        model = self.model
        return encode(
            {
                **self.summary,
                "kind": model.kind,
                "filter": type(model.origin).__name__,
                "settings": model.origin.settings(),
                "parameters": model.parameter_count,
                "samples": model.samples,
                "latency": model.latency,
                "rate": model.rate,
                "input": model.inputs,
                "target": model.targets,
                "input_range": model.input_range,
                "resting_input": model.resting_input,
                "stages": [_stage_json(stage) for stage in model.stages],
            }
        )


def _stage_json(stage: Stage) -> dict[str, Any]:
    plain = described_stage(stage)
    if isinstance(stage, StateEquations):
        plain["curves"] |= _spline_json(stage.curves)
    if isinstance(stage, Curves):
        inputs, outputs = stage.table()
        plain |= {"inputs": inputs, "outputs": outputs, "covered": stage.ranges is not None, **_spline_json(stage)}
    return plain


def _spline_json(stage: Curves) -> dict[str, Any]:
    """Each unit's polynomials as `scipy.interpolate.PPoly` and MATLAB's `mkpp` order them: highest power first."""
    if type(stage.activation) is not Spline or not len(stage.parameters):
        return {}
    units = [pieces(stage.activation, parameters) for parameters in stage.parameters]
    polynomials = np.array([unit.coefficients / unit.width ** np.arange(4) for unit in units])
    return {"knots": units[0].knots, "polynomials": polynomials[..., ::-1]}


def _scores(summary: dict[str, Any]) -> Scores:
    return Scores(
        nmse_db=float(summary["nmse_db"]),
        linear_nmse_db=float(summary["linear_nmse_db"]),
        constant_nmse_db=float(summary["constant_nmse_db"]),
        parameters=int(summary["parameters"]),
        linear_parameters=int(summary["linear_parameters"]),
        nonlinear=summary["model"] == "nonlinear",
        learned=bool(summary["learned"]),
        notes=[str(note) for note in summary["notes"]],
    )
