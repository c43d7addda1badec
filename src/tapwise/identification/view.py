"""From a filter, and what its `about` keeps, to the plain data of a report."""

import dataclasses
import math
from typing import Any

import numpy as np

from tapwise.engine.settings import Settings
from tapwise.filters.model_file import encode
from tapwise.identification.result import Identification
from tapwise.report.evidence import Evidence
from tapwise.report.view import Curves, Scores, Taps, View

CURVE_POINTS, LIKELY_SPAN = 129, 3.0


def findings(found: Identification) -> dict[str, Any]:
    """The entries of `about` from which the scores and the upper half of the figure are drawn."""
    start = found.scored[0] if found.scored else 0
    evidence = Evidence.of(found.measured, found.predicted, found.linear_predicted, start)
    return {"identification": found.summary(), "evidence": evidence.packed()}


def kept_rate(model: Any, about: dict[str, Any]) -> float | None:
    rate = getattr(model, "rate", about.get("rate"))
    return rate if isinstance(rate, int | float) and 0 < rate < math.inf else None


def kept_names(about: dict[str, Any], role: str) -> list[str]:
    names = about.get(role) or []
    return [str(name) for name in (names if isinstance(names, list) else [names])]


def view_of(model: Any, about: dict[str, Any]) -> View:
    """Any filter will do. `about` is the model's own, or stands in for it."""
    try:
        summary = dict(about.get("identification", {}))
        scores = _scores(summary) if summary else None
        evidence = Evidence.unpacked(about["evidence"]) if scores and "evidence" in about else None
        ranges = np.array(about.get("curve_ranges", []), float).reshape(-1, 2)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the scores or ranges in the model's 'about' are damaged: {error!r}") from error
    stages, limits = _stages(model, ranges), getattr(model, "input_range", None)
    record = {
        **summary,
        "filter": type(model).__name__,
        "settings": model.settings(),
        "parameters": getattr(model, "parameter_count", None),
        "samples": model.samples,
        "latency": model.latency,
        "rate": kept_rate(model, about),
        "input": kept_names(about, "input"),
        "target": kept_names(about, "target"),
        "input_range": limits,
    }
    return View(
        name=record["filter"],
        facts=_facts(model, record),
        stages=stages,
        record=record,
        rate=record["rate"],
        targets=record["target"],
        scores=scores,
        evidence=evidence,
    )


def as_json(view: View) -> dict[str, Any]:
    stages = [{"kind": type(stage).__name__.lower(), **stage._asdict()} for stage in view.stages]
    return encode({**view.record, "stages": stages})


def default_settings(kind: Any) -> dict[str, Any]:
    """In the constructor's order, with `dataclasses.MISSING` for those that must be given."""
    fields = sorted(dataclasses.fields(kind), key=lambda field: field.kw_only is True)
    return {f.name: f.default_factory() if callable(f.default_factory) else f.default for f in fields}


def settings_text(part: Settings) -> str:
    """The settings that are not the defaults, as `tapwise adapt --set` takes them."""
    words = []
    for name, default in default_settings(part).items():
        value = getattr(part, name)
        if isinstance(value, Settings):
            words += [f"{name}={type(value).__name__}"] * (type(value) is not type(default))
            words += [f"{name}.{word}" for word in settings_text(value).split()]
        elif (plain := encode(value)) != encode(default):
            text = (",".join(map(str, plain)) if isinstance(plain, list) else str(value)).replace(" ", "")
            words.append(f"{name}={text if len(text) < 40 else '...'}")
    return " ".join(words)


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


def _facts(model: Any, record: dict[str, Any]) -> dict[str, str]:
    limits, scored = record["input_range"], "nmse_db" in record
    facts = {
        "input": ", ".join(record["input"]),
        "target": ", ".join(record["target"]),
        "rate": f"{record['rate']:,.10g} Hz" if record["rate"] else "",
        "samples": f"{record['samples']:,}",
        "input range": "" if limits is None else ", ".join(f"{a:.4g} to {b:.4g}" for a, b in limits.T),
        "settings": settings_text(model) or "the defaults",
        "look-ahead" if model.latency == -model.delay else "latency": (
            f"{model.latency:,} sample{'s' * (model.latency > 1)}" if model.latency else ""
        ),
        "parameters": f"{record['parameters']:,}" if record["parameters"] and not scored else "",
        "gain": f"{model.weights[0]:.6g} ({model.status})" if hasattr(model, "status") else "",
    }
    return {name: value for name, value in facts.items() if value}


def _stages(model: Any, ranges: np.ndarray) -> list[Taps | Curves]:
    if not hasattr(model, "layers") or isinstance(model.layers, int):  # a one-tap filter only counts layers
        taps = np.array(model.weights, ndmin=3)
        return [Taps(taps, getattr(model, "biases", np.zeros(len(taps))), _first_lag(model, taps))]
    stages: list[Taps | Curves] = []
    for layer in model.layers:
        first = not stages
        stages.append(Taps(layer.taps, layer.biases, model.delay * first, first and model.conjugate))
        if layer.activation:
            stages.append(_curves(layer, ranges if first else ranges[:0]))
    return stages


def _first_lag(model: Any, taps: np.ndarray) -> int:
    """An echo canceller's taps follow a bulk delay, which its strongest echo gives away."""
    echo = np.ravel(getattr(model, "echo_delay", np.nan))[0]
    return round(echo * model.rate) - int(abs(taps[0, 0]).argmax()) if np.isfinite(echo) else model.delay


def _curves(layer: Any, ranges: np.ndarray) -> Curves:
    covered = len(ranges) == len(layer.taps)
    if not covered:
        span = layer.activation.span or LIKELY_SPAN
        ranges = np.tile([0 if np.iscomplexobj(layer.taps) else -span, span], (len(layer.taps), 1))
    inputs = np.linspace(ranges[:, 0], ranges[:, 1], CURVE_POINTS, axis=1)
    units = zip(inputs.astype(layer.taps.dtype), layer.parameters, strict=True)
    return Curves(inputs, np.array([layer.activation(*unit) for unit in units]), covered)
