"""The state in which a record began, from its first few measured targets.

It is the most probable one, for a Gaussian prior about rest and an error that is a first-order process. So what the
targets do not show stays at rest, and a smooth error hides the output's level but not its slope.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.model.kernels import carry_samples
from tapwise.model.stages import StateEquations, compiled

MOST_TARGETS = 4096  # known samples. Later ones say little of the start.
BLOCK = 4096  # samples whose derivatives are held at once
USUAL_NOISE, LEAST_NOISE = 1e-2, 1e-9  # of the output's size
STARTING_AXES = 2
LONGEST_RUN, UNREACHED = 1 << 17, 1e-4
# How many times the variance that the model expects, that of the noise and that of the state may be.
NOISE_FACTORS, STATE_FACTORS = np.geomspace(1, 1e18, 64), np.geomspace(1, 1e6, 22)


class Opening:
    """The targets' error against t, where the first state is rest + axes t. Both are white, with unit variance."""

    def __init__(self, stage: StateEquations, x: Array, d: Array) -> None:
        order = len(stage.resting_state)
        covariance = np.eye(order) if stage.state_covariance is None else stage.state_covariance
        variances, axes = np.linalg.eigh(covariance)
        self.axes = axes * np.sqrt(np.maximum(variances, 0))
        self.stage, self.x, self.times = stage, x, np.flatnonzero(~np.isnan(d).all(1))[:MOST_TARGETS]
        self.d = d[self.times]
        self.parts = {width: compiled([stage], stage.input_offset, width, np.dtype(float)) for width in (1, 1 + order)}
        size = np.linalg.norm(stage.linearised()[2] @ self.axes, axis=1)
        self.noise = USUAL_NOISE * size if stage.noise is None else np.maximum(stage.noise, LEAST_NOISE * size)
        self.noise = np.where(self.noise > 0, self.noise, 1.0)  # an output that no state reaches at rest

    def errors(self, t: Array) -> Array:
        return self._whitened(self._run(t, 1) - self.d[..., None])[:, 0]

    def slopes(self, t: Array) -> Array:
        return self._whitened(self._run(t, 1 + len(t))[..., 1:])

    def _run(self, t: Array, width: int) -> Array:
        """The outputs and their derivatives by t at the known times: (times, outputs, width)."""
        part, bundle = self.parts[width], np.zeros((self.x.shape[1], width))
        part._state_values()[:] = self.stage.resting_state + self.axes @ t
        part._state_changes()[:] = self.axes[:, : width - 1]
        kept, end = [], self.times[-1] + 1
        for start in range(0, end, BLOCK):
            x = self.x[start : min(start + BLOCK, end)]
            y = np.empty((len(x), self.stage.outputs * width))
            carry_samples(part, bundle, x, y)
            kept.append(y[self.times[(self.times >= start) & (self.times < start + BLOCK)] - start])
        return np.nan_to_num(np.concatenate(kept)).clip(-1e100, 1e100).reshape(len(self.times), -1, width)

    def _whitened(self, errors: Array) -> Array:
        """What each known sample's error adds to that of the one before it, however long ago that was."""
        innovations = []
        for output, noise in enumerate(self.noise):
            known = ~np.isnan(self.d[:, output])
            e = errors[known, output] / noise
            kept = self.stage.noise_pole ** np.diff(self.times[known])[:, None]
            innovations += [e[:1], (e[1:] - kept * e[:-1]) / np.sqrt(1 - kept**2)]
        return np.concatenate(innovations)


def state_covariance(stage: StateEquations, inputs: Sequence[Array]) -> Array:
    """For `StateEquations.state_covariance`: of the states that these inputs lead to from rest."""
    order = len(stage.resting_state)
    showing = np.eye(stage.matrix.shape[1])[stage.state_columns]
    showing[:, 0] = -stage.resting_state
    watched = replace(stage, matrix=np.vstack([stage.matrix[: stage.state_rows.stop], showing]))
    part = compiled([watched], stage.input_offset, 1, np.dtype(float))
    products, samples = np.zeros((order, order)), 0
    for x in inputs:
        x = np.ascontiguousarray(x[: LONGEST_RUN // len(inputs) + 1], float)
        part._rest()
        carry_samples(part, np.zeros((x.shape[1], 1)), x, states := np.empty((len(x), order)))
        products, samples = products + states.T @ states, samples + len(x)
    # A mode that no input reaches may still have begun away from rest.
    return products / samples + UNREACHED * np.eye(order)


def first_state(stage: StateEquations, x: Array, d: Array) -> Array:
    """From which x, (samples, inputs), gives d, (samples, outputs). A target of NaN is unknown."""
    if np.isnan(d).all() or not len(stage.resting_state):
        return stage.resting_state
    opening = Opening(stage, np.ascontiguousarray(x, float), d)
    starts = [rest := np.zeros(len(stage.resting_state))]
    if len(stage.steepness):  # curves make local minima, so it also starts along the axes that are widest
        widest = np.eye(len(rest))[-STARTING_AXES:]
        starts += [*widest, *-widest]
    _, best = min((_descend(opening, start) for start in starts), key=lambda found: found[0])
    return stage.resting_state + opening.axes @ best


def _descend(opening: Opening, t: Array) -> tuple[float, Array]:
    """Gauss-Newton steps, each halved until it pays. Returns the negative log evidence, and t."""
    errors = opening.errors(t)
    for _ in range(40):
        slopes = opening.slopes(t)
        goal, ridge, surprise = _linear_estimate(slopes, slopes @ t - errors)
        cost = errors @ errors + ridge * t @ t
        for share in 0.5 ** np.arange(12):
            tried = t + share * (goal - t)
            tried_errors = opening.errors(tried)
            if (tried_cost := tried_errors @ tried_errors + ridge * tried @ tried) < cost:
                t, errors = tried, tried_errors
                break
        if tried_cost > (1 - 1e-6) * cost:
            break
    return surprise, t


def _linear_estimate(slopes: Array, targets: Array) -> tuple[Array, float, float]:
    """The t for which slopes t is nearest the targets, the ridge that held it, and the negative log evidence.

    Targets may be noisier than those that the model was fitted to, or begin farther out. The evidence says which.
    """
    left, gains, right = np.linalg.svd(slopes, full_matrices=False)
    seen = left.T @ targets
    unexplained, spare = np.sum((targets - left @ seen) ** 2), len(targets) - len(seen)
    plausible = max(gains[0] ** 2 / len(targets), 1) >= NOISE_FACTORS  # no more noise than there is signal
    noise, state = (factors.ravel() for factors in np.meshgrid(NOISE_FACTORS[plausible], STATE_FACTORS))
    variances = noise[:, None] + state[:, None] * gains**2
    surprises = np.sum(seen**2 / variances + np.log(variances), axis=1) + unexplained / noise + spare * np.log(noise)
    # Their own priors. A wide state is held far less likely, since taking noise for it would spoil the later run.
    surprises += 2 * np.log(plausible.sum()) * (noise > 1) + 3 * np.log(state)
    best = surprises.argmin()
    ridge = noise[best] / state[best]
    return right.T @ (gains * seen / (gains**2 + ridge)), ridge, surprises[best] / 2
