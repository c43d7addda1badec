"""What the error of a free run says: whether anything is left to fit, and how many independent samples it holds."""

from collections.abc import Sequence

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.linear import pooled_equations
from tapwise.fitting.records import Record
from tapwise.fitting.state_space.gauge import free_runs, signals
from tapwise.structures.state_space.system import System

LAGS = 32


def residuals(system: System, records: Sequence[Record]) -> list[Array]:
    """For each record. They are zero where the target is missing."""
    return [np.nan_to_num(d - y) for (_, d), y in zip(records, free_runs(system, [x for x, _ in records]), strict=True)]


def autocorrelation(errors: Sequence[Array], lags: int = LAGS) -> Array:
    """(lags, channels), from lag 1, over that at lag 0."""
    products = np.array(
        [sum(np.vecdot(e[lag:].T, e[: max(len(e) - lag, 0)].T) for e in errors) for lag in range(lags + 1)]
    )
    return products[1:].real / (products[0].real + 1e-300)


def linear_share(system: System, records: Sequence[Record]) -> float:
    """How much of the error, beyond chance, an FIR filter on the inputs and the curves' outputs would remove."""
    sources = [np.delete(v, np.r_[0, system.state_columns], 1) for v in signals(system, records)]
    samples, longest = sum(map(len, sources)), max(map(len, sources))
    lags = max(min(LAGS, samples // (8 * sources[0].shape[1]), longest // 2), 1)
    equations = pooled_equations(zip(sources, residuals(system, records), strict=True), lags)
    left = equations.error(equations.solve(ridge=1e-9)) * equations.samples / (equations.energy + 1e-300)
    return float(1 - left.min() - len(equations.gram) / equations.samples)


def correlation_time(errors: Sequence[Array]) -> float:
    """The samples over which the error is alike, as if it were a first-order process. It is 1 for white noise."""
    pole = min(max(float(autocorrelation(errors, 1).max()), 0.0), 1 - 4 / (4 + sum(map(len, errors))))
    return (1 + pole) / (1 - pole)
