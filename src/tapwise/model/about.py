"""The entries of a filter's `about` that tapwise reads itself. Users may have put anything there."""

import math
from typing import Any

import numpy as np

from tapwise.engine.arrays import Array

FINDINGS = ("identification", "evidence", "curve_ranges")  # these hold for one set of weights only


def kept_rate(about: dict[str, Any]) -> float | None:
    rate = about.get("rate")
    return rate if isinstance(rate, int | float) and 0 < rate < math.inf else None


def kept_names(about: dict[str, Any], role: str) -> tuple[str, ...]:
    names = about.get(role) or []
    return tuple(map(str, names if isinstance(names, list) else [names]))


def kept_ranges(about: dict[str, Any], curves: int) -> Array | None:
    """(curves, 2): what entered the first layer of curves, if it has so many."""
    try:
        ranges = np.array(about.get("curve_ranges", []), float).reshape(-1, 2)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the scores or ranges in the model's 'about' are damaged: {error!r}") from error
    return ranges if len(ranges) == curves else None
