"""What `identify` returns."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_number
from tapwise.filters.base import Filter
from tapwise.filters.linear import NLMS
from tapwise.report.evidence import Evidence
from tapwise.report.view import View


@dataclass(frozen=True, eq=False)
class Identification:
    """A model, and how far to trust it.

    Attributes:
        model: A `WienerHammerstein`, or the linear model if nonlinearity did not pay. It was refitted on
            the whole record after the scores were taken.
        linear_model: The best linear model, an `NLMS`.
        nmse_db: Error energy over target energy, on samples used neither to fit nor to choose.
        linear_nmse_db: The same for the linear model.
        constant_nmse_db: The same for a constant, which is far below 0 dB if the target has a large offset.
        learned: Whether the model predicts those samples better than a constant does.
        notes: What a user should know, in sentences.
        choices: The delay, look-ahead and sizes, under the names of `identify`'s options.
        scored: The (start, stop) of the scored stretch, or None if a test record was scored.
        measured, predicted, linear_predicted: The target there, and what each model made of it.
    """

    model: Filter
    linear_model: NLMS
    nmse_db: float
    linear_nmse_db: float
    constant_nmse_db: float
    learned: bool
    notes: tuple[str, ...]
    choices: dict[str, Any]
    scored: tuple[int, int] | None
    measured: Array = field(repr=False)
    predicted: Array = field(repr=False)
    linear_predicted: Array = field(repr=False)

    def summary(self) -> dict[str, Any]:
        """The numbers and notes, as JSON values. A saved model keeps them in `about["identification"]`."""
        return {
            "model": "nonlinear" if self.choices["branches"] else "linear",
            "nmse_db": self.nmse_db,
            "linear_nmse_db": self.linear_nmse_db,
            "constant_nmse_db": self.constant_nmse_db,
            "learned": self.learned,
            "parameters": self.model.parameter_count,
            "linear_parameters": self.linear_model.parameter_count,
            **self.choices,
            "scored": list(self.scored) if self.scored else None,
            "notes": list(self.notes),
        }

    def findings(self) -> dict[str, Any]:
        """The entries of the model's `about` from which the scores and the upper half of the figure are drawn."""
        evidence = Evidence.of(
            self.measured, self.predicted, self.linear_predicted, self.scored[0] if self.scored else 0
        )
        return {"identification": self.summary(), "evidence": evidence.packed()}

    def plot(self, path: str | os.PathLike[str] | None = None, rate: float | None = None) -> Any:
        """The report as a Matplotlib `Figure`: prediction, error spectra, filters and curves.

        Args:
            path: Also save it, in the format that the suffix names.
            rate: The sample rate, for frequencies in hertz.
        """
        from tapwise.io.images import save_figure
        from tapwise.report.figure import model_figure

        model = self.model.freeze()
        if rate is not None:
            check_number("rate", rate, 0, ends="()")
            model = replace(model, rate=float(rate))
        figure = model_figure(View.of(model, self.findings()))
        if path is not None:
            save_figure(figure, path)
        return figure
