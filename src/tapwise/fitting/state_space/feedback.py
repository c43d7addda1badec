"""Records that were logged under a controller.

There the disturbance reaches the input, and the model with the least free-run error is partly the controller's
inverse. A predictor from past inputs and targets holds a model of the noise too, and is free of that bias. Its
response to the input alone is the target without the disturbance, which is then fitted as usual (Zhu's method).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtrc

from tapwise.activations import Activation
from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record, filled
from tapwise.fitting.state_space.fitter import WILD, Fit, StateSpaceFitter
from tapwise.fitting.state_space.gauge import free_runs
from tapwise.structures.state_space.system import System

LONGEST_LAG = 16
DISTURBED, DRIVEN = 0.01, 0.2  # the least shares, of the target and of the input's innovation, that could bias a fit
CHANCE, SIGMAS = 1e-3, 4.0


def shows_feedback(records: Sequence[Record], errors: Sequence[Array]) -> bool:
    """Whether the input answers the target as a controller would. `errors` are what an open-loop model left."""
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


def open_loop_plant(records: Sequence[Record], order: int, curves: int, activation: Activation) -> System | None:
    """The plant alone, without the disturbance. None if it runs away without its controller."""
    delayed = [Record(np.c_[x, filled(d)][:-1], d[1:]) for x, d in records]
    fitter = StateSpaceFitter(delayed, activation)

    def criterion(fit: Fit) -> float:
        """Schwarz's."""
        return fitter.samples * fit.system.outputs * np.log(fit.error) + np.log(fitter.samples) * fit.system.freedom

    fits = [min((fitter.linear(states) for states in range(order + 2)), key=criterion)]
    for _ in range(curves):
        fits.append(fitter.add_curve(fits[-1]))
    for fit in sorted(fits, key=criterion):
        plant = _fed_its_own_output(fit.system, np.array([x[0, -fit.system.outputs :] for x, _ in delayed]))
        targets = [y for _, y in without_disturbance(plant, records)]
        if all(abs(y).max() < WILD * max(np.nanmax(abs(d)), 1) for y, (_, d) in zip(targets, delayed, strict=True)):
            return plant
    return None


def without_disturbance(plant: System, records: Sequence[Record]) -> list[Record]:
    inputs = [x for x, _ in records]
    return list(map(Record, inputs, free_runs(plant, inputs)))


def _fed_its_own_output(predictor: System, first_targets: Array) -> System:
    """The plant: the predictor's last inputs, the targets, become states that hold its own last output."""
    outputs, inputs = predictor.outputs, predictor.inputs - predictor.outputs
    matrix = np.vstack([predictor.matrix, np.eye(predictor.matrix.shape[1])[1 + inputs :][:outputs]])
    rows = np.r_[
        : predictor.curves, predictor.output_rows.start : len(predictor.matrix), predictor.state_rows, -outputs:0
    ]
    states = np.c_[first_targets, predictor.first_states]
    return replace(predictor, matrix=matrix[rows], inputs=inputs, first_states=states).in_blocks()
