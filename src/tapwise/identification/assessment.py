"""What is said of an identified model: its figures over the range that the record used, and how sure they are.

The rivals were each fitted without a fifth of the record. So their spread holds the parameters' variance, as a
jackknife does, and also the doubt about the model's form.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record
from tapwise.identification.figures import Figures
from tapwise.identification.signals import opening
from tapwise.model.disturbance import Stretch
from tapwise.model.forecast import error_evidence, free_run
from tapwise.model.responses import half_widths, settling, step_responses
from tapwise.model.stages import Chain
from tapwise.model.typical import at_rest, has_curves, typical
from tapwise.report.responses import Responses

MOST_SAMPLES = 30_000
MISLEADING = 0.5  # the share by which the step response at rest may differ from the typical one


class Assessment(NamedTuple):
    """Times are in seconds, or in samples without a rate. What the record cannot show is NaN."""

    gain: Array
    time_constants: Array
    dead_time: float
    confidence: dict[str, tuple[Any, Any]]
    transfer_function: str | None
    resonances: list[tuple[float, float]]
    slope: Array
    responses: Responses | None  # for the figure


def assessed(
    model: Chain,
    rivals: Sequence[Chain],
    shares: Array,
    records: Sequence[Record],
    held_out: Sequence[Stretch],
    rate: float | None,
    tonal: bool,
) -> tuple[Assessment, dict[str, Any]]:
    """The rivals come heaviest first, with shares that add up to one.

    `held_out` are stretches with a prediction that did not see them. `tonal` is for an input of steady tones.
    Also returns the findings for the model to keep.
    """
    room = MOST_SAMPLES // len(records) + 1
    x = np.concatenate([x[:room] for x, _ in records])
    measured, samples = records[0].d[: opening(min(len(records[0].d), len(x)))], max(len(x) for x, _ in records)
    linear, *others = (typical(chain, x, measured) for chain in (model, *rivals))
    own = Figures.of(linear, samples)
    theirs = [Figures.of(other, samples, own) for other in others]

    shortened = [Record(x[:room], d[:room]) for x, d in records]
    runs = [free_run(chain, *record) for chain in (model, *rivals[:5]) for record in shortened]
    findings: dict[str, Any] = {"errors": error_evidence(held_out, runs, rivals, shares)}
    if has_curves(model):
        findings |= {"typical": linear, "rest_misleads": _rest_misleads(model, linear, x, samples)}
    unit, shown = rate or 1.0, np.nan if tonal else 1.0
    figures, confidence = {}, {}
    for name, scale in (("gain", shown), ("time_constants", shown / unit), ("dead_time", shown / unit)):
        value = getattr(own, name)
        low, high = _interval(value, np.array([getattr(each, name) for each in theirs]), shares)
        figures[name] = _scaled(value, scale)
        if name != "gain":  # no time is negative, unless the model looks ahead
            low = np.where(np.less(value, 0), low, np.maximum(low, 0))
        confidence[name] = _scaled(low, scale), _scaled(high, scale)
    described = None if tonal else own.low_order
    assessment = Assessment(
        **figures,
        confidence=confidence,
        transfer_function=described and described.formula(unit, bool(own.slope.any())),
        resonances=[] if tonal else [(unit * frequency, damping) for frequency, damping in own.resonances()],
        slope=own.slope * unit * shown,
        responses=Responses.of(model, linear, samples, x, [rivals, others], shares) if model.has_poles else None,
    )
    return assessment, findings


def _scaled(value: Any, scale: float) -> Any:
    return float(value * scale) if np.ndim(value) == 0 else value * scale


def _interval(value: Any, others: Array, shares: Array) -> tuple[Any, Any]:
    if np.iscomplexobj(value):
        real, imaginary = (_interval(part(value), part(others), shares) for part in (np.real, np.imag))
        return real[0] + 1j * imaginary[0], real[1] + 1j * imaginary[1]
    half = half_widths(value, others, shares)
    with np.errstate(invalid="ignore"):
        # An integrator may be a lag that is too slow to tell from one, as slow as the rivals have it.
        low, high = np.minimum(value, others.min(0)), np.maximum(value, others.max(0))
        return np.where(np.isinf(value), low, value - half)[()], np.where(np.isinf(value), high, value + half)[()]


def _rest_misleads(model: Chain, linear: Chain, x: Array, samples: int) -> bool:
    usual, resting = (step_responses(each, settling(linear, samples)) for each in (linear, at_rest(model, x.std(0))))
    distance, size = (np.linalg.norm(each * x.std(0), axis=(0, 2)) for each in (resting - usual, usual))
    return not (distance <= MISLEADING * size).all()
