"""Signals and scores that many tests share."""

import numpy as np
from scipy.signal import lfilter


def noise(shape, seed=0, dtype=float):
    """White Gaussian noise of unit power."""
    generator = np.random.default_rng(seed)
    values = generator.normal(size=shape)
    if np.dtype(dtype).kind == "c":
        values = (values + 1j * generator.normal(size=shape)) / 2**0.5
    return values.astype(dtype)


def path(taps=16, seed=100, dtype=float):
    h = noise(taps, seed, dtype)
    return h / np.linalg.norm(h)


def through(h, x, floor=1e-3, seed=200):
    """x through an FIR path, with a little noise."""
    y = lfilter(h, 1, x, axis=0)
    return y + floor * noise(y.shape, seed, y.dtype)


def cascade(x, seed=0, curve=np.tanh, taps=(5, 10)):
    """x through a random FIR filter, a curve and another."""
    return lfilter(path(taps[1], seed + 1), 1, curve(lfilter(path(taps[0], seed), 1, x)))


def nmse_db(e, d):
    return 10 * np.log10(np.sum(abs(e) ** 2) / np.sum(abs(d) ** 2) + 1e-300)
