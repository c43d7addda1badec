"""A frozen model's stages, run in plain NumPy."""

import numpy as np
from scipy.signal import lfilter

from tapwise.model.stages import Curves, Taps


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


RUN = {Taps: run_taps, Curves: run_curves}
