"""All that a report says about a model, as plain data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tapwise.report.evidence import Evidence


class Taps(NamedTuple):
    """A layer of FIR filters."""

    taps: np.ndarray  # (outputs, inputs, taps)
    biases: np.ndarray
    first_lag: int
    conjugate: bool = False  # whether the second half of the inputs are the conjugates of the first


class Curves(NamedTuple):
    """A layer of curves, each tabulated as (units, points). Complex curves are given against amplitude."""

    inputs: np.ndarray
    outputs: np.ndarray
    covered: bool  # whether the inputs span what the data covered, and not merely a likely range


class Scores(NamedTuple):
    nmse_db: float
    linear_nmse_db: float
    constant_nmse_db: float
    parameters: int
    linear_parameters: int
    nonlinear: bool
    learned: bool
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class View:
    """`stages` are in the signal's order. `facts` are for reading, and `record` is for the JSON report."""

    name: str
    facts: dict[str, str]
    stages: list[Taps | Curves]
    record: dict[str, Any]
    rate: float | None
    targets: list[str]
    scores: Scores | None
    evidence: Evidence | None


def decibels(power: Any) -> Any:
    return 10 * np.log10(np.maximum(power, 1e-300))
