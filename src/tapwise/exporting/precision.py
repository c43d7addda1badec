"""A form of the state equations that keeps its digits in single precision, and an estimate of how many it keeps.

Rounding a pole of 0.99999 to a float moves its time constant by 0.3%. So the C holds A - I, the change of the state
(Middleton and Goodwin's delta form), in the real Schur basis, where each pole rests on its own coefficients and
a slow one's are all small. It adds the changes up with a carry, so that the smallest still counts.
"""

from dataclasses import replace

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.exporting.probes import HOLDS, probe, with_chain
from tapwise.exporting.syntax import Dialect
from tapwise.model.frozen import FrozenModel
from tapwise.model.playback import Series
from tapwise.model.stages import StateEquations, Sum

TOLERANCE_DB = -86.0  # of the estimate, which leaves a margin to the -80 dB that is promised
SAMPLES = 1 << 16  # in each probe
QUIET = 0.05  # of the last probe, to the trained range. A curve that clips has its greatest gain for small signals.


def increments(stage: StateEquations, level: Array, c: Dialect) -> tuple[Array, Array]:
    """The matrix from (1, u, s, w) to (z, the change of s, y), and w at rest. All but z are departures from rest."""
    from scipy.linalg import schur

    rows, columns = stage.state_rows, stage.state_columns
    v = np.r_[1, level - stage.input_offset, stage.resting_state, stage.step(level).w]
    matrix = stage.matrix.copy()
    matrix[rows, columns] -= np.eye(len(stage.resting_state))
    matrix[:, 0] = matrix @ v
    matrix[rows.stop :, 0] = 0
    if not c.double:  # which has no need, and would only differ from the filter by another rounding
        triangle, basis = schur(matrix[rows, columns])
        matrix[rows] = basis.T @ matrix[rows]
        matrix[:, columns] = matrix[:, columns] @ basis
        matrix[rows, columns] = triangle
    matrix[rows, 0] += c.limits.eps**2  # in silence the state would decay into subnormal numbers, which are slow
    return matrix, v[columns.stop :]


def rounding_error_db(model: FrozenModel, single: Dialect) -> float:
    """The worst NMSE that single precision is likely to leave in any output. Only feedback magnifies it much."""
    stage = model.stages[0]
    if isinstance(stage, Sum):
        return max(rounding_error_db(with_chain(model, member), single) for member in stage.members)
    if not isinstance(stage, StateEquations):
        return -np.inf
    matrix, resting = increments(stage, model.resting_input, single)
    inputs = [probe(model, SAMPLES, hold) - model.resting_input for hold in HOLDS]
    with np.errstate(all="ignore"):
        errors = [_error(stage, matrix, resting, u, single) for u in (*inputs, QUIET * inputs[1])]
        return float(10 * np.log10(np.nan_to_num(errors, nan=1).max()))


def _error(stage: StateEquations, matrix: Array, resting: Array, u: Array, single: Dialect) -> float:
    """Run with rounded coefficients, and with noise for the rounding of each sum and each curve."""
    count, first_output = len(resting), stage.state_rows.stop
    watched = np.vstack([matrix, np.eye(matrix.shape[1])])  # further outputs that show (1, u, s, w)
    y, v = np.split(_run(stage, watched, resting, u), [len(matrix) - first_output], axis=1)
    power = np.mean(v**2, axis=0)
    sums = matrix**2 @ power
    sums[:count] += (stage.span / np.maximum(stage.steepness, stage.span)) ** 2  # the warp's and the knots' own
    curves = power[len(power) - count :] + resting**2
    ports = np.c_[np.diag(np.sqrt(sums)), matrix[:, len(power) - count :] * np.sqrt(curves)]
    noise = np.random.default_rng(0).normal(size=(len(u), ports.shape[1]))
    noise[:, len(matrix) :] += 0.5  # a curve's rounded coefficients err the same way each time
    rounded = single.rounded(matrix).astype(float)
    noisy = np.c_[rounded[:, :1], single.limits.eps / 3 * ports, rounded[:, 1:]]
    error = _run(stage, noisy, resting, np.c_[noise, u]) - y
    return np.max(np.sum(error**2, axis=0) / (np.sum(y**2, axis=0) + single.limits.tiny))


def _run(stage: StateEquations, matrix: Array, resting: Array, u: Array) -> Array:
    """The outputs, for a matrix in the form that `increments` gives."""
    origin = {"input_offset": np.zeros(u.shape[1]), "resting_state": 0 * stage.resting_state}
    plain = replace(stage, matrix=matrix.copy(), **origin)  # type: ignore[arg-type]
    plain.matrix[:, 0] -= matrix[:, plain.state_columns.stop :] @ resting
    plain.matrix[plain.state_rows, plain.state_columns] += np.eye(len(stage.resting_state))
    return Series([plain], plain.input_offset).play(u)
