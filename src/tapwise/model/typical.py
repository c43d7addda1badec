"""The linear model that is typical of a nonlinear one under some input (statistical linearisation).

Each curve gives way to the straight line that fits it best over what entered it. So a dead zone lowers the gain by
the share of the input that it swallows, where the slope at rest would be zero.
"""

from dataclasses import replace

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.model.playback import Series, response
from tapwise.model.stages import Chain, Curves, StateEquations, Sum, Taps


def typical(chain: Chain, x: Array, measured: Array | None = None) -> Chain:
    """Under x, (samples, inputs), from the state that explains any first targets. Only its changes mean anything."""
    first = chain.stages[0]
    if isinstance(first, Sum):
        return Chain(
            (Sum(tuple(typical(each, x, measured) for each in first.members), first.weights),), chain.resting_input
        )
    if isinstance(first, StateEquations):
        return Chain((_straightened(first, chain, x, measured),), chain.resting_input)
    stages = list(chain.stages)
    for at, stage in enumerate(chain.stages):
        if isinstance(stage, Curves):
            entering = Series(chain.stages[:at], chain.resting_input).play(x)
            slopes = np.diag(_slopes(entering, stage.held(entering)))
            stages[at] = Taps(slopes[..., None], np.zeros(len(slopes), slopes.dtype))
    return Chain(tuple(stages), chain.resting_input)


def at_rest(chain: Chain, sizes: Array | float = 1.0) -> Chain:
    """For inputs that are small beside these sizes."""
    noise = np.random.default_rng(0).normal(size=(200, len(chain.resting_input)))
    return typical(chain, chain.resting_input + 1e-6 * sizes * noise)


def has_curves(chain: Chain) -> bool:
    stages = [stage for member in chain.members for stage in member.stages]
    return any(isinstance(stage, Curves) or len(getattr(stage, "steepness", ())) for stage in stages)


def _slopes(entering: Array, leaving: Array) -> Array:
    swing = entering - entering.mean(0)
    return np.sum(swing.conj() * (leaving - leaving.mean(0)), axis=0) / (np.sum(abs(swing) ** 2, axis=0) + 1e-300)


def _straightened(stage: StateEquations, chain: Chain, x: Array, measured: Array | None) -> StateEquations:
    if not (count := len(stage.steepness)):
        return stage
    # The model runs with each curve's input as a further output, whose targets are unknown.
    noise = None if stage.noise is None else np.r_[stage.noise, np.ones(count)]
    watched = replace(stage, matrix=np.vstack([stage.matrix, stage.matrix[:count]]), noise=noise)
    measured = None if measured is None else np.c_[measured, np.full((len(measured), count), np.nan)]
    z = np.nan_to_num(response(Chain((watched,), chain.resting_input), x, measured)[:, -count:]).clip(-1e100, 1e100)
    matrix, linear = stage.matrix.copy(), stage.state_columns.stop
    for k, slope in enumerate(_slopes(z, np.transpose([stage.bend(k, z[:, k]) for k in range(count)]))):
        matrix[k + 1 :, :linear] += slope * np.outer(matrix[k + 1 :, linear + k], matrix[k, :linear])
    no_curves = replace(stage.curves, parameters=stage.curves.parameters[:0], ranges=None)
    return replace(stage, matrix=matrix[count:, :linear], curves=no_curves, steepness=np.zeros(0))
