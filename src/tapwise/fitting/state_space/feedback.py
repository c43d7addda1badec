"""Records that were logged under a controller.

There the disturbance reaches the input, and the model with the least free-run error is partly the controller's
inverse. A fit with a model of the disturbance is free of that bias, provided that it has no feedthrough.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtrc

from tapwise.engine.arrays import Array
from tapwise.fitting.records import filled
from tapwise.fitting.state_space import growth
from tapwise.fitting.state_space.fit import Fit

LONGEST_LAG = 16
DISTURBED, DRIVEN = 0.01, 0.2  # the least shares, of the target and of the input's innovation, that could bias a fit
CHANCE, SIGMAS = 1e-3, 4.0


class Loop(NamedTuple):
    closed: bool  # whether a controller made the input from the target
    instant: bool  # whether it acts within a sample, so that any model with a feedthrough would learn it
    feedthrough: bool  # whether a model with a disturbance may have one

    @classmethod
    def of(cls, like: Fit, closed: bool | None, generator: np.random.Generator) -> "Loop":
        """If `closed` is None, the data is tested for it."""
        if not (_is_closed(like, generator) if closed is None else closed):
            return cls(False, False, True)
        direct, lagging = (
            growth.linear(replace(like, feedthrough=allowed).with_disturbance(True), 2, generator)
            for allowed in (True, False)
        )
        if not direct.evidence_against(lagging) > growth.CONVINCING:
            return cls(True, False, False)
        # A controller that acts at once looks like a feedthrough against the plant's gain. One along with the gain
        # is the plant's own, and then the input only shares a cause with the target.
        a, b, c, _ = lagging.system.matrices
        against = np.vdot(c @ np.linalg.solve(1.05 * np.eye(len(a)) - a, b), direct.system.matrices[3]) < 0
        return cls(bool(against or closed), bool(against), not against)


def _is_closed(like: Fit, generator: np.random.Generator) -> bool:
    """What a linear model leaves of a curve can pass for a disturbance, so the test must hold with curves too."""
    fit = growth.linear(like, 2, generator)
    if not _input_answers_target(fit):
        return False
    curved = growth.with_curve(fit, generator), growth.with_units(fit, 4, generator)
    return _input_answers_target(min(curved, key=lambda each: each.error))


def _input_answers_target(fit: Fit) -> bool:
    """As a controller would, given a fit that took the loop to be open."""
    records, errors = fit.data.records, np.split(np.nan_to_num(fit.errors()), fit.data.edges[1:-1])
    inputs, outputs = records[0].x.shape[1], records[0].d.shape[1]
    longest = min(LONGEST_LAG, sum(map(len, errors)) // (20 * (inputs + outputs)), max(map(len, errors)) // 2)
    if longest < 2 or np.mean(np.concatenate(errors) ** 2) < DISTURBED:
        return False
    joint = [np.c_[x, filled(d), e] for (x, d), e in zip(records, errors, strict=True) if len(x) > longest]
    lagged = np.concatenate([sliding_window_view(each, longest + 1, axis=0)[..., ::-1] for each in joint])
    x, d, e = np.split(lagged - lagged.mean(0), [inputs, inputs + outputs], axis=1)  # (samples, channels, lags)
    both, samples = np.concatenate([x, d], axis=1), len(x)
    lags = min(
        range(1, longest + 1),
        key=lambda k: (
            samples * _log_power(_left(both[..., 0], both[..., 1 : k + 1])) + np.log(samples) * k * both.shape[1] ** 2
        ),
    )
    if lags == longest:  # then past targets may only stand in for the input's longer past
        return False
    past, recent = slice(1, lags + 1), slice(lags + 1)
    alone, innovation = _left(x[..., 0], x[..., past]), _left(x[..., 0], both[..., past])
    driven = 1 - np.exp(_log_power(_left(x[..., 0], x[..., past], d[..., recent])) - _log_power(alone))
    loop = _gain(x[..., 0], d[..., recent], x[..., past]) @ _gain(d[..., 0], x[..., past], d[..., past])
    if driven < DRIVEN or np.trace(loop) >= 0:  # a controller feeds back negatively
        return False
    acts = _log_power(_left(d[..., 0], d[..., past])) - _log_power(_left(d[..., 0], both[..., past]))
    if chdtrc(lags * inputs * outputs, samples * acts) > CHANCE:  # there is no plant, as when the signals are swapped
        return False
    # Either past targets predict the input (Granger). Or, if the controller acts within a sample, the disturbance
    # and the input's innovation are uncorrelated by construction and yet not independent.
    granger = chdtrc(lags * inputs * outputs, samples * (_log_power(alone) - _log_power(innovation)))
    disturbance = _left(e[..., 0], x[..., recent], e[..., past])
    signs = _left(np.sign(disturbance), disturbance)
    dependence = abs(signs.T @ innovation) / np.sqrt((signs**2).T @ innovation**2 + 1e-300)
    return bool(granger < CHANCE or dependence.max() > SIGMAS)


def _flat(sources: Sequence[Array]) -> Array:
    return np.hstack([each.reshape(len(each), -1) for each in sources])


def _coefficients(target: Array, *sources: Array) -> Array:
    matrix = _flat(sources)
    gram = matrix.T @ matrix
    return np.linalg.solve(gram + 1e-12 * len(matrix) * np.eye(len(gram)), matrix.T @ target)


def _left(target: Array, *sources: Array) -> Array:
    """What a regression on the sources leaves."""
    return target - _flat(sources) @ _coefficients(target, *sources)


def _gain(target: Array, source: Array, own_past: Array) -> Array:
    """(targets, sources): the sum over lags of the source's coefficients, which has the sign of the steady gain."""
    return _coefficients(target, source, own_past)[: source[0].size].reshape(*source.shape[1:], -1).sum(1).T


def _log_power(left: Array) -> float:
    return np.linalg.slogdet(left.T @ left / len(left) + 1e-20 * np.eye(left.shape[1]))[1]
