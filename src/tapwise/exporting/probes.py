"""Inputs that stand in for the record, which a model does not keep."""

from dataclasses import replace

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.model.frozen import FrozenModel
from tapwise.model.playback import Series
from tapwise.model.stages import Chain

HOLDS = (1, 16, 256)  # samples between a probe's new values: white noise, and two that reach slow poles


def with_chain(model: FrozenModel, chain: Chain) -> FrozenModel:
    """A part of a model, which is probed over the range of the whole."""
    return replace(model, stages=chain.stages, resting_input=chain.resting_input)


def probe(model: FrozenModel, samples: int, hold: int = 1) -> Array:
    """Noise that fills the trained range, or without one has a swing of 1 about rest."""
    rest, generator = model.resting_input, np.random.default_rng(hold)
    noise = generator.normal(0, 1 / 3, (-(-samples // hold), len(rest), 2)).clip(-1, 1).repeat(hold, axis=0)[:samples]
    if np.iscomplexobj(rest):
        swing = 1 if model.input_range is None else model.input_range[1] - abs(rest)
        return rest + swing * (noise @ [1, 1j]) / 2**0.5
    low, high = (rest - 1, rest + 1) if model.input_range is None else model.input_range
    return rest + noise[..., 0] * np.where(noise[..., 0] > 0, high - rest, rest - low)


def response(model: FrozenModel, x: Array) -> Array:
    """From rest and without the bulk delay."""
    return Series(model.stages, model.resting_input).play(x)


def peaks(model: FrozenModel) -> Array:
    """The greatest magnitude of each signal that the stages make of the probes."""
    return np.max([abs(response(model, probe(model, 4096, hold))).max(0) for hold in HOLDS], axis=0)
