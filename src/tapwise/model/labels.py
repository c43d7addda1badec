"""A filter's `labels`: the names of its signals, and their rate."""

import math
from typing import Any


def kept_rate(labels: dict[str, Any]) -> float | None:
    rate = labels.get("rate")
    return rate if isinstance(rate, int | float) and 0 < rate < math.inf else None


def kept_names(labels: dict[str, Any], role: str) -> tuple[str, ...]:
    names = labels.get(role) or []
    return tuple(map(str, names if isinstance(names, list) else [names]))
