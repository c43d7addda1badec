"""A guess at what a reference did beyond the ends of its record, so that a filter is not surprised there."""

import numpy as np
from scipy.signal import lfilter, lfiltic

from tapwise.engine.arrays import Array

HIGHEST_ORDER, FITTED = 32, 4096


def continued(channels: Array, count: int) -> Array:
    """The next `count` samples of each channel, by linear prediction. For white noise they are zero."""
    result = np.zeros((count, channels.shape[1]), channels.dtype)
    for index, samples in enumerate(channels[-FITTED:].T):
        if count and len(poles := _burg(samples)) > 1:
            result[:, index] = lfilter([1], poles, result[:, index], zi=lfiltic([1], poles, samples[::-1]))[0]
    return result


def _burg(samples: Array) -> Array:
    """Burg's predictor, which is always stable, at the order that has the least BIC."""
    forward, backward = samples[1:], samples[:-1]
    best = poles = np.ones(1, samples.dtype)
    score = least = 0.0
    for _ in range(min(HIGHEST_ORDER, len(samples) // 4)):
        energy = np.vdot(forward, forward).real + np.vdot(backward, backward).real
        if energy <= 1e-12 * np.vdot(samples, samples).real:
            break
        reflection = -2 * np.vdot(backward, forward) / energy
        poles = np.append(poles, 0) + reflection * np.append(0, poles[::-1].conj())
        forward, backward = (forward + reflection * backward)[1:], (backward + reflection.conj() * forward)[:-1]
        score += len(samples) * np.log(max(1 - abs(reflection) ** 2, 1e-12)) + np.log(len(samples))
        if score < least:
            best, least = poles, score
    return best
