"""First linear models, from regressions alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.linear import pooled_equations
from tapwise.fitting.records import Record
from tapwise.structures.state_space.system import System


def _regress(gram: Array, sources: Array, targets: Array) -> Array:
    """The least-squares map from one set of signals to another. Each is rows of weights on the gram's signals."""
    normal = sources @ gram @ sources.T
    ridge = 1e-11 * np.diag(normal.diagonal() + 1e-6 * normal.diagonal().max())
    return np.linalg.solve(normal + ridge, sources @ gram @ targets.T).T


def subspace(blank: System, records: Sequence[Record], horizon: int) -> System:
    """The states are what of the past best predicts the future outputs, given the future inputs (N4SID)."""
    inputs, width, taps = blank.inputs, blank.inputs + blank.outputs, 2 * horizon
    gram = pooled_equations(((both := np.c_[x, d], both[:, :1]) for x, d in records), taps).gram
    constant, *lagged = np.eye(len(gram))
    signals = np.reshape(lagged, (taps, width, -1))  # newest first; the present is horizon - 1

    def rows(lags: slice, channels: slice = slice(None)) -> Array:
        return signals[lags, channels].reshape(-1, len(gram))

    past, future = rows(slice(horizon, None)), rows(slice(horizon), slice(inputs, None))
    known = np.vstack([constant, rows(slice(horizon), slice(inputs))])
    effect = _regress(gram, np.vstack([past, known]), future)[:, : len(past)]
    novel = effect @ (past - _regress(gram, known, past) @ known)  # the part that future inputs do not explain
    strengths, directions = np.linalg.eigh(novel @ gram @ novel.T)
    leading = slice(-1, -1 - blank.order, -1)
    reading = (
        directions[:, leading] / np.sqrt(np.maximum(strengths[leading], 1e-14 * strengths[-1]) / gram[0, 0] + 1e-30)
    ).T @ effect

    present = signals[horizon - 1]
    sources = np.vstack([constant, present[:inputs], reading @ past])
    targets = np.vstack([reading @ rows(slice(horizon - 1, taps - 1)), present[inputs:]])
    system = replace(blank, matrix=_regress(gram, sources, targets))
    poles, vectors = np.linalg.eig(system.transition)
    if (outside := abs(poles) > 1).any():  # mirrored, which keeps the shape of the gain
        poles[outside] = 1 / poles[outside].conj()
        system.transition[:] = (vectors * poles @ np.linalg.pinv(vectors)).real
    return system.in_blocks()
