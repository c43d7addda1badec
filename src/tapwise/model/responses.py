"""How a linear chain responds: to a step, at each frequency, and in its modes. Times are in samples."""

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.model.playback import response
from tapwise.model.stages import Chain, StateEquations, Sum

SIGNIFICANT = 0.03  # of the strongest mode's peak gain
LONGEST_STEP = 20_000
HALF_WIDTH = 2.5  # in median distances of the rivals. It is what held the truth nine times in ten on random plants.


def weighted_members(chain: Chain) -> list[tuple[Array, Chain]]:
    """Each member after its weight in each output, the heaviest first."""
    weights = first.weights if isinstance(first := chain.stages[0], Sum) else np.ones(1)
    pairs = zip(weights.reshape(len(weights), -1), chain.members, strict=True)
    return sorted(pairs, key=lambda pair: -abs(pair[0]).sum())


def half_widths(value: Array, others: Array, shares: Array) -> Array:
    """Of a 90% interval about a model's figure, from the same figure of each rival, along the first axis.

    The median ignores a rival that has gone wrong.
    """
    with np.errstate(invalid="ignore"):
        distances = np.nan_to_num(np.where(others == value, 0, abs(others - value)), nan=np.inf, posinf=np.inf)
    return HALF_WIDTH * np.quantile(distances, 0.5, axis=0, weights=shares, method="inverted_cdf")


def step_responses(chain: Chain, lags: range) -> Array:
    """(lags, outputs, inputs)."""
    rest, lead = chain.resting_input, max(-lags.start, chain.lookahead)
    after = (np.arange(lead + lags.stop + chain.lookahead) >= lead)[:, None]
    sizes = 1e3 * np.maximum(abs(rest), 1)  # far above the rounding of any offsets
    still, *moved = (response(chain, rest + after * step) for step in (0 * sizes, *np.diag(sizes)))
    return np.stack([(y - still)[lead + lags.start : lead + lags.stop] for y in moved], axis=2) / sizes


def frequency_responses(chain: Chain, frequencies: Array) -> Array:
    """(frequencies, outputs, inputs), at frequencies in cycles a sample."""
    z, total = np.exp(2j * np.pi * frequencies)[:, None, None], np.zeros((), complex)
    for weight, member in weighted_members(chain):
        if isinstance(stage := member.stages[0], StateEquations):
            a, b, c, d = stage.linearised()
            own = c @ np.linalg.solve((1 + 1e-13) * z * np.eye(len(a)) - a, b[None]) + d
        else:
            steps = step_responses(member, range(member.first_lag, member.first_lag + member.memory + 1))
            own = np.tensordot(z[:, 0] ** -np.arange(len(steps)), np.diff(steps, axis=0, prepend=0), 1)
        total = total + weight[:, None] * own * z**-member.first_lag
    return total


def main_poles(chain: Chain, samples: int) -> Array:
    """Those of the heaviest member that has any, without the ones that hardly show in so many samples."""
    for _, member in weighted_members(chain):
        if isinstance(stage := member.stages[0], StateEquations):
            a, b, c, _ = stage.linearised()
            poles, shapes = np.linalg.eig(a)
            residues = abs(c @ shapes).T[:, :, None] * abs(np.linalg.pinv(shapes) @ b)[:, None]
            peaks = residues / np.maximum(1 - abs(poles), 1 / samples)[:, None, None]
            return poles[(peaks >= SIGNIFICANT * peaks.max(0)).any((1, 2))]
    return np.zeros(0)


def decay_times(poles: Array) -> Array:
    """The longest first, and one for each complex pair."""
    with np.errstate(divide="ignore"):
        return np.sort(abs(1 / np.log(abs(poles[poles.imag >= 0]))))[::-1]


def settling(chain: Chain, samples: int) -> range:
    """The lags over which a step response runs its course, as far as a record of so many samples can show it."""
    lags = [member.first_lag for member in chain.members]
    ringing = 7 * decay_times(main_poles(chain, samples)).max(initial=0) + 10 * chain.has_poles
    return range(min(lags), max(lags) + chain.memory + 1 + int(min(ringing, samples, LONGEST_STEP)))
