"""What `predistort` returns."""

import cmath
import math
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tapwise.filters.base import Filter
from tapwise.identification.comparison import saved
from tapwise.predistortion.captures import Alignment
from tapwise.predistortion.spectra import Band, Figures, Trace
from tapwise.report.predistortion import Panel, predistortion_figure, report_lines


@dataclass(frozen=True, eq=False, repr=False)
class Predistortion:
    """A predistorter, and what it is expected to do. `print` gives the report.

    Attributes:
        model: The predistorter. `predict` gives the drive for a signal; `save` and `tapwise.export` keep it.
        gain: From its input to the plant's output, in the first capture's units.
        peak: The amplitude that its drive never exceeds.
        equalised: Whether it flattens the plant's linear response, or else keeps it.
        channel: The centre, width and spacing in cycles a sample.
        alignments: Each capture's delay, gain with its phase, and carrier offset in cycles a sample.
        left_out: How many samples of each capture were bad: glitches, dropouts, clipped or NaN.
        model_error_db: What the plant's model leaves unexplained of parts of the captures that it did not see.
        traces: The signals behind `before`, `latest` if there is one, and `after`.
    """

    model: Filter
    gain: float
    peak: float
    equalised: bool
    channel: Band
    rate: float | None
    alignments: tuple[Alignment, ...]
    model_error_db: float
    left_out: tuple[int, ...]
    traces: tuple[Trace, ...] = field(repr=False)

    @cached_property
    def _figures(self) -> dict[str, Figures]:
        names = ("before", "latest", "after") if len(self.traces) > 2 else ("before", "after")
        return {name: self.channel.figures(trace) for name, trace in zip(names, self.traces, strict=True)}

    @property
    def before(self) -> Figures:
        """Measured on the first capture, without predistortion."""
        return self._figures["before"]

    @property
    def latest(self) -> Figures | None:
        """Measured on the last of several captures, and so with the predistorter before this one."""
        return self._figures.get("latest")

    @property
    def after(self) -> Figures:
        """Predicted for this predistorter: the model's response, and the error that it is likely to make."""
        return self._figures["after"]

    @property
    def bandwidth(self) -> float:
        """As `predistort` takes it."""
        return self.channel.width * (self.rate or 1) / (1 if np.iscomplexobj(self.traces[0].drive) else 2)

    def summary(self) -> dict[str, Any]:
        """The report as JSON values, as in the model's `findings`. Frequencies are in hertz if there is a rate."""
        rate = self.rate or 1
        captures = [
            {"delay": delay, "gain": abs(gain), "phase": math.degrees(cmath.phase(gain)), "carrier_offset": turn * rate}
            for delay, gain, turn in self.alignments
        ]
        return {
            **{name: getattr(self, name) for name in ("gain", "peak", "equalised", "rate", "bandwidth")},
            "centre": self.channel.centre * rate,
            "spacing": self.channel.spacing * rate,
            "captures": [each | {"left_out": count} for each, count in zip(captures, self.left_out, strict=True)],
            "model_error_db": self.model_error_db,
            **{name: figures._asdict() for name, figures in self._figures.items()},
        }

    def __repr__(self) -> str:
        return "\n".join(report_lines(self.summary()))

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """The spectra, AM/AM and AM/PM before and after, as a Matplotlib `Figure`.

        Args:
            path: Also save it, in the format that the suffix names.
        """
        curves = {
            name: Panel(*trace.density(), trace.wanted, trace.output)
            for name, trace in zip(self._figures, self.traces, strict=True)
        }
        return saved(predistortion_figure(self.summary(), curves), path)
