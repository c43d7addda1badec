"""Learning from DataFrames: the filter is handed arrays, and keeps the columns' names and the rate in its `labels`."""

import functools
from typing import Any

import numpy as np

from tapwise.model.frames import by_name, is_labelled, labels_of, places, unlabelled


def taking_tables(fit: Any) -> Any:
    """Decorates a filter's `fit`."""

    @functools.wraps(fit)
    def fit_by_name(filter: Any, x: Any = None, d: Any = None, *, records: Any = None, **options: Any) -> Any:
        x, d, records, labels = unlabelled(x, d, records)
        fitted = fit(filter, x, d, records=records, **options)
        filter.labels |= labels
        return fitted

    return fit_by_name


def adapt_by_name(filter: Any, x: Any, d: Any, learn: Any, history: int) -> Any:
    """The results are arrays, with the columns in the order that `d` has them. The first names that it learned stay."""
    labels = labels_of(x, d) | filter.labels if filter.layout else filter.labels | labels_of(x, d)
    result = filter._adapt_arrays(by_name(x, labels, "input"), by_name(d, labels, "target"), learn, history)
    filter.labels |= labels
    if not is_labelled(d) or np.ndim(d) < 2:
        return result
    order = np.argsort(places(d, labels, "target"))
    output = result.output if filter._plant else result.output[:, order]
    return result._replace(output=output, error=result.error[:, order])
