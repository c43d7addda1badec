"""What `identify` returns."""

import io
import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_number
from tapwise.filters.base import Filter
from tapwise.fitting.records import filled
from tapwise.identification.comparison import Comparison, saved
from tapwise.model.encoding import encode
from tapwise.report.evidence import Evidence
from tapwise.report.responses import Responses
from tapwise.report.view import View


@dataclass(frozen=True, eq=False)
class Identification(Comparison):
    """A model, and how far to trust it. It has all that a `Comparison` has, for input that the model had not seen.

    Attributes:
        model: One filter, or a `Committee` of several.
        linear_model: The best linear model of either family.
        in_sample: Whether there was too little to split, so that the scores are from what was fitted.
        linear_error_db, linear_nmse_db, linear_predicted: The linear model's.
        constant_nmse_db: `nmse_db` of a constant, which is far below 0 dB if the target has a large offset.
        learned: Whether the model predicts some target better than a constant does.
        noise_rms: Of each target, if the input repeats.
        gain: (targets, inputs) in the steady state, and infinite behind an integrator. It and the next figures are
            typical of the range that the record used. What the record cannot show is NaN.
        time_constants, dead_time: In seconds, or in samples without a rate. FIR models have no time constants.
        confidence: For each of those three names, the low and the high end of a 90% interval.
        transfer_function: In words, if one or two poles and a dead time describe the plant.
        resonances: The natural frequency and the damping ratio of each.
        slope: (targets, inputs): how fast an integrator's output moves for a unit input, and otherwise zero.
        choices: The family, delay and sizes, under the names of `identify`'s options.
    """

    model: Filter
    linear_model: Filter
    in_sample: bool
    linear_error_db: float
    linear_nmse_db: float
    constant_nmse_db: float
    learned: bool
    noise_rms: Array | None
    gain: Array
    time_constants: Array
    dead_time: float
    confidence: dict[str, tuple[Any, Any]]
    transfer_function: str | None
    resonances: list[tuple[float, float]]
    slope: Array
    responses: Responses | None = field(repr=False)
    choices: dict[str, Any]
    linear_predicted: Array = field(repr=False)

    def summary(self) -> dict[str, Any]:
        """The numbers and notes, as JSON values with None for what is not finite, as in the model's `findings`."""
        names = (
            "in_sample",
            "linear_error_db",
            "linear_nmse_db",
            "constant_nmse_db",
            "learned",
            "noise_rms",
            "transfer_function",
            "resonances",
        )
        return {
            "model": "nonlinear" if self.choices["branches"] or self.choices["curves"] else "linear",
            **super().summary(),
            **{name: encode(getattr(self, name)) for name in names},
            **{name: _finite(getattr(self, name)) for name in ("gain", "time_constants", "dead_time", "slope")},
            "confidence": {name: list(map(_finite, ends)) for name, ends in self.confidence.items()},
            "parameters": self.model.parameter_count,
            "linear_parameters": self.linear_model.parameter_count,
            **self.choices,
        }

    def findings(self) -> dict[str, Any]:
        """The entries of the model's `findings` from which the scores and the upper half of the figure are drawn."""
        measured = filled(self.measured.reshape(len(self.measured), -1))
        evidence = Evidence.of(measured, self.predicted, self.linear_predicted, self.scored_samples[0].start)
        responses = {"responses": self.responses._asdict()} if self.responses else {}
        return {"identification": self.summary(), "evidence": evidence.packed() | responses}

    def __str__(self) -> str:
        """The report."""
        from tapwise.report.table import print_view

        print_view(View.of(replace(self.model.freeze(), findings=self.findings())), text := io.StringIO())
        return text.getvalue().rstrip()

    def _repr_html_(self) -> str:
        from tapwise.report.notebook import view_html

        return view_html(View.of(replace(self.model.freeze(), findings=self.findings())))

    def plot(self, path: str | os.PathLike[str] | None = None, rate: float | None = None) -> Any:
        """The report as a Matplotlib `Figure`: prediction, error spectra, and what the model is made of.

        Args:
            path: Also save it, in the format that the suffix names.
            rate: The sample rate, for frequencies in hertz, if `identify` was not given it.
        """
        from tapwise.report.figure import model_figure

        model = self.model.freeze()
        if rate is not None:
            check_number("rate", rate, 0, ends="()")
            model = replace(model, rate=float(rate))
        return saved(model_figure(View.of(replace(model, findings=self.findings()))), path)


def _finite(figure: Any) -> Any:
    return (
        encode(np.nan_to_num(figure))
        if np.iscomplexobj(figure)
        else np.where(np.isfinite(figure), figure, np.array(None)).tolist()
    )
