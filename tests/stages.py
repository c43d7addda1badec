"""A frozen model's stages, run in plain NumPy."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

import tapwise as tw
from tapwise.model.stages import Curves, StateEquations, Sum, Taps


def frozen(*stages, rest=(0.0,), **facts):
    """A model that was written and not learned."""
    return replace(tw.NLMS(1).freeze(), stages=stages, resting_input=np.array(rest), **facts)


def equations(matrix, order, inputs=1, shapes=(), steepness=(), first_lag=0):
    """With splines of 20 intervals, and at rest in the state zero."""
    curves, steepness = Curves(tw.Spline(20), np.reshape(shapes, (-1, 23))), np.array(steepness, float)
    return StateEquations(np.array(matrix, float), np.zeros(inputs), np.zeros(order), curves, steepness, 4.0, first_lag)


def run_stages(stages, x):
    """x is (samples, channels). The ends are not right."""
    for stage in stages:
        x = RUN[type(stage)](stage, x)
    return x


def run_taps(stage, x):
    x = np.roll(np.c_[x, x.conj()] if stage.conjugate else x, stage.first_lag, axis=0)
    return stage.biases + np.array([sum(map(lfilter, paths, [1] * len(paths), x.T)) for paths in stage.taps]).T


def run_curves(stage, x):
    return np.array([stage.activation(*channel) for channel in zip(x.T, stage.parameters, strict=True)]).T


def run_state_equations(stage, x):
    count, state, results = len(stage.steepness), stage.resting_state, []
    for u in np.roll(x, stage.first_lag, axis=0) - stage.input_offset:
        v = np.r_[1, u, state, np.zeros(count)]
        for k, (parameters, steepness) in enumerate(zip(stage.curves.parameters, stage.steepness, strict=True)):
            z = np.clip(stage.matrix[k] @ v / stage.span, -3, 3)
            z = np.arcsinh(steepness * z) / np.arcsinh(steepness) if steepness else z
            v[k - count] = stage.curves.activation(stage.span * z, parameters)
        state, y = np.split(stage.matrix[count:] @ v, [len(state)])
        results.append(y)
    return np.array(results)


def run_sum(stage, x):
    return sum(
        weight * run_stages(member.stages, x) for weight, member in zip(stage.weights, stage.members, strict=True)
    )


RUN = {Sum: run_sum, Taps: run_taps, Curves: run_curves, StateEquations: run_state_equations}
