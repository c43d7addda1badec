"""Starts that have a curve already, for plants so nonlinear that a linear model misleads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.state_space.curves import STEEPNESS
from tapwise.fitting.state_space.data import Data
from tapwise.fitting.state_space.gauge import spanning
from tapwise.fitting.state_space.runs import signals
from tapwise.structures.state_space.system import System

SAMPLES, MOST_SIGNALS = 2000, 8  # in the quadratic regression
POLES = (0.99, 0.97, 0.7, 0.5, 0.9, 0.997, 0.0, 0.95)  # of low-passes, before and after the curve in turn


def even_starts(systems: Sequence[System], data: Data) -> list[System]:
    """Each with a curve on the main axis of the quadratic form of its states that fits the target, best first."""
    data, found = data.openings(SAMPLES / data.counts[0]), []
    d = data.d[data.known[:, 0], 0]
    for system in systems:
        v = signals(system, data)[data.known[:, 0]]
        pairs, form = np.triu_indices(min(v.shape[1], MOST_SIGNALS)), np.zeros((v.shape[1], v.shape[1]))
        terms = v[:, pairs[0]] * v[:, pairs[1]]
        form[pairs] = np.linalg.lstsq(terms.T @ terms, terms.T @ d)[0]
        spread = np.linalg.cholesky(np.cov(v[:, 1:].T) + 1e-9 * np.eye(len(form) - 1))
        strengths, axes = np.linalg.eigh(spread.T @ (form + form.T)[1:, 1:] @ spread)
        row = np.r_[0, np.linalg.solve(spread.T, axes[:, abs(strengths).argmax()])]
        centre, size = spanning(v @ row, 0.0, system.span)
        row[0], square = -centre, (system.activation.initial(False) ** 2 if system.activation.span else None)
        curved = _with_curve(system, row / (size or 1.0), np.ones(system.outputs), 0.0, square)
        found.append((np.sum((d - terms @ form[pairs]) ** 2), curved))
    return [system for _, system in sorted(found, key=lambda pair: pair[0])]


def limiter_starts(blank: System, data: Data) -> Iterator[System]:
    """Every other state is a low-pass on the input, and the rest on the curve, which hears the input or a high-pass."""
    system, poles = replace(blank, matrix=np.zeros_like(blank.matrix)), np.resize(POLES, blank.order)
    before, unit = np.arange(blank.order) % 2 == 0, np.eye(blank.matrix.shape[1])
    system.transition[:] = np.diag(poles)
    system.matrix[system.state_rows, 1 : 1 + blank.inputs] = ((1 - poles) * before)[:, None]
    v, heard = signals(system, data), unit[1 : 1 + blank.inputs].sum(0)
    for row in (heard, *(heard - state for state in unit[system.state_columns][before][:2])):
        for steepness in STEEPNESS:
            centre, size = spanning(v @ row, steepness, system.span, float(np.median(v @ row)))
            column = np.r_[(1 - poles) * ~before, np.ones(blank.outputs)]
            yield _with_curve(system, (row - centre * unit[0]) / (size or 1.0), column, steepness)


def _with_curve(system: System, row: Array, column: Array, steepness: float, shape: Array | None = None) -> System:
    return system.with_curve(row, column, system.activation.initial(False) if shape is None else shape, steepness)
