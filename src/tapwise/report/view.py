"""All that a report says about a model, as plain data."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tapwise.activations import Spline
from tapwise.model.description import described_stage
from tapwise.model.encoding import encode
from tapwise.model.frozen import FrozenModel
from tapwise.model.pieces import pieces
from tapwise.model.stages import Curves, Stage, StateEquations, Sum
from tapwise.report.evidence import Evidence
from tapwise.report.responses import Responses
from tapwise.report.settings import settings_text


class Scores(NamedTuple):
    """In dB. Files of format 1 hold NMSE alone, so there they are not about the mean."""

    error_db: float
    linear_error_db: float
    measure: str
    targets: list[tuple[float, float]]  # each one's rms error, and its fit in per cent
    parameters: int
    linear_parameters: int
    rivalled: bool  # whether the model is another than the linear one
    learned: bool
    notes: list[str]


@dataclass(frozen=True)
class View:
    """A model, and what `identify` found of it."""

    model: FrozenModel
    summary: dict[str, Any]
    scores: Scores | None
    evidence: Evidence | None
    responses: Responses | None
    dynamics: dict[str, str]

    @classmethod
    def of(cls, model: FrozenModel) -> Self:
        try:
            summary = dict(model.findings.get("identification", {}))
            scores = _scores(summary) if summary else None
            kept = model.findings.get("evidence") if scores else None
            evidence = Evidence.unpacked(kept) if kept else None
            responses = Responses(**kept["responses"]) if kept and kept.get("responses") else None
            dynamics = _dynamics(summary, model.rate)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the scores in the model's findings are damaged: {error!r}") from error
        return cls(model, summary, scores, evidence, responses, dynamics)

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
            **self.dynamics,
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
    if isinstance(stage, Sum):
        for entry, member in zip(plain["members"], stage.members, strict=True):
            entry["stages"] = list(map(_stage_json, member.stages))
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
    key, name = ("error_db", "") if "error_db" in summary else ("nmse_db", "NMSE ")
    pairs = zip(summary.get("rmse", []), summary.get("fit_percent", []), strict=True)
    return Scores(
        error_db=float(summary[key]),
        linear_error_db=float(summary[f"linear_{key}"]),
        measure=name + ("in-sample" if summary.get("in_sample") else "on unseen samples"),
        targets=[(float(rmse), float(fit)) for rmse, fit in pairs],
        parameters=int(summary["parameters"]),
        linear_parameters=int(summary["linear_parameters"]),
        rivalled=summary["model"] == "nonlinear" or summary["parameters"] != summary["linear_parameters"],
        learned=bool(summary["learned"]),
        notes=[str(note) for note in summary["notes"]],
    )


def _dynamics(summary: dict[str, Any], rate: float | None) -> dict[str, str]:
    """Of a model with poles. None stands for infinity."""
    if not (summary.get("time_constants") and summary["learned"]):
        return {}
    if summary["dead_time"] is None:
        return {"dynamics": "steady tones cannot show the gain, the time constants or the dead time"}
    unit, frequency = ("s", "Hz") if rate else ("samples", "cycles a sample")

    def listed(name: str, most: int, row: int | slice = slice(None)) -> str:
        """Each figure, and its 90% interval if there is one."""
        values, *ends = (
            np.array(each, float, ndmin=1)[row]
            for each in (summary[name], *summary.get("confidence", {}).get(name, ()))
        )
        words = [
            _number(value) + f" ({' to '.join(map(_number, own))})" * bool(own)
            for value, *own in zip(values, *ends, strict=True)
        ]
        return ", ".join(words[:most] + ["..."] * bool(words[most:]))

    slopes = [f"{slope:.3g}" for slope in np.ravel(summary.get("slope", [])) if slope]
    resonances = [f"{at:.4g} {frequency} with damping {damping:.2g}" for at, damping in summary.get("resonances", [])]
    return {
        "transfer function": summary.get("transfer_function") or "",
        "gain": "; ".join(listed("gain", 8, row) for row in range(len(summary["gain"][:8]))),
        "integrator's slope": f"{', '.join(slopes[:8])} a {'second' if rate else 'sample'} for a unit input"
        * bool(slopes),
        "time constants": f"{listed('time_constants', 4)} {unit}",
        "resonances": "; ".join(resonances[:6]),
        "dead time": f"{listed('dead_time', 1)} {unit}",
        "figures": "typical of the record's range, with 90% intervals" * ("confidence" in summary),
    }


def _number(value: float) -> str:
    return f"{value:.4g}" if np.isfinite(value) else "infinite"
