"""What `identify` returns."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_number
from tapwise.filters.base import Filter
from tapwise.filters.linear import NLMS
from tapwise.fitting.records import filled
from tapwise.identification.comparison import Comparison, saved
from tapwise.model.encoding import encode
from tapwise.report.evidence import Evidence
from tapwise.report.view import View


@dataclass(frozen=True, eq=False)
class Identification(Comparison):
    """A model, and how far to trust it. It has all that a `Comparison` has, for input that the model had not seen.

    Attributes:
        model: A `StateSpace`, a `WienerHammerstein` or the linear FIR model, refitted on everything.
        linear_model: The best linear FIR model, an `NLMS`.
        in_sample: Whether there was too little to split, so that the scores are from what was fitted.
        linear_error_db, linear_nmse_db, linear_predicted: The linear FIR model's.
        constant_nmse_db: `nmse_db` of a constant, which is far below 0 dB if the target has a large offset.
        learned: Whether the model predicts some target better than a constant does.
        noise_rms: Of each target, if the input repeats.
        gain: (targets, inputs) in the steady state, for small signals about rest.
        time_constants, dead_time: In seconds, or in samples without a rate. FIR models have no time constants.
        choices: The family, delay and sizes, under the names of `identify`'s options.
        scored: The (start, stop) of the first scored stretch, or None if a test record was scored.
    """

    model: Filter
    linear_model: NLMS
    in_sample: bool
    linear_error_db: float
    linear_nmse_db: float
    constant_nmse_db: float
    learned: bool
    noise_rms: Array | None
    gain: Array
    time_constants: Array
    dead_time: float
    choices: dict[str, Any]
    scored: tuple[int, int] | None
    linear_predicted: Array = field(repr=False)

    def summary(self) -> dict[str, Any]:
        """The numbers and notes, as JSON values with None for infinity, which the model keeps in `about`."""
        names = (
            "in_sample",
            "linear_error_db",
            "linear_nmse_db",
            "constant_nmse_db",
            "learned",
            "noise_rms",
            "dead_time",
        )
        gain, times = (
            encode(v) if np.iscomplexobj(v) else np.where(np.isinf(v), np.array(None), v).tolist()
            for v in (self.gain, self.time_constants)
        )
        return {
            "model": "nonlinear" if self.choices["branches"] or self.choices["curves"] else "linear",
            **super().summary(),
            **{name: encode(getattr(self, name)) for name in names},
            "gain": gain,
            "time_constants": times,
            "parameters": self.model.parameter_count,
            "linear_parameters": self.linear_model.parameter_count,
            **self.choices,
            "scored": list(self.scored) if self.scored else None,
        }

    def findings(self) -> dict[str, Any]:
        """The entries of the model's `findings` from which the scores and the upper half of the figure are drawn."""
        measured = filled(self.measured.reshape(len(self.measured), -1))
        evidence = Evidence.of(measured, self.predicted, self.linear_predicted, self.scored_samples[0].start)
        return {"identification": self.summary(), "evidence": evidence.packed()}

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
