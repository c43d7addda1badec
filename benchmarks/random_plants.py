"""Random plants, inputs and disturbances, on which the constants of `identify` are set."""

from typing import NamedTuple

import numpy as np
from scipy.signal import butter, lfilter

RUN_IN = 300  # samples before each record, so that it begins in mid-run


class Trial(NamedTuple):
    kind: str
    x: np.ndarray
    d: np.ndarray  # with noise, and perhaps a drift
    new_x: np.ndarray
    new_d: np.ndarray  # likewise
    truth: np.ndarray  # the response to new_x alone


def _lag(generator, slowest=25):
    """A filter of unit gain: one or two lags, or a resonance."""
    poles = np.exp(-1 / np.exp(generator.uniform(0, np.log(slowest), generator.integers(1, 3))))
    if generator.random() < 0.3:
        pole = generator.uniform(0.85, 0.97) * np.exp(1j * generator.uniform(0.1, 0.6))
        poles = [pole, pole.conjugate()]
    below = np.poly(poles).real
    return lambda u: lfilter([0, below.sum()], below, u)


def _stepped(step, x, states=1):
    state, y = np.zeros(states), np.empty(len(x))
    for n, u in enumerate(x):
        y[n], state = state[0], np.array(step(state, u))
    return y


def linear(generator):
    first, second, dead = _lag(generator), _lag(generator), np.r_[np.zeros(generator.integers(8)), 1]
    return lambda x: lfilter(dead, 1, first(x[:, 0]) - 0.4 * second(x[:, 1]))


def dead_zone(generator):
    lag, width = _lag(generator), generator.uniform(0.2, 0.7)
    return lambda x: lag(x[:, 0] - x[:, 0].clip(-width, width))


def saturation(generator):
    before, after, gain = _lag(generator), _lag(generator, 5), generator.uniform(1, 4)
    return lambda x: after(np.tanh(gain * before(x[:, 0]) + 0.3))


def rectifier(generator):
    before, after, offset = _lag(generator, 8), _lag(generator, 3), generator.uniform(0, 0.4)
    return lambda x: after(abs(before(x[:, 0]) + offset))


def friction(generator):
    rate, force = generator.uniform(0.05, 0.3), generator.uniform(0.1, 0.5)

    def step(s, u):
        free = s[0] + rate * (u - 0.5 * s[0])
        return [free - np.clip(free, -rate * force, rate * force)]

    return lambda x: _stepped(step, x[:, 0])


def product(generator):
    """A lag whose speed follows the second input."""
    rate, after = generator.uniform(0.03, 0.2), _lag(generator, 4)
    return lambda x: after(_stepped(lambda s, u: [s[0] + rate * (1 + 0.8 * np.tanh(u[1])) * (u[0] - s[0])], x))


def tanks(generator):
    first, second = generator.uniform(0.03, 0.2, 2)

    def step(s, u):
        lower, upper = np.sqrt(np.maximum(s, 0))
        return [s[0] + second * (upper - lower), s[1] + first * (1 + 0.6 * np.tanh(u) - upper)]

    return lambda x: _stepped(step, x[:, 0], 2)


def spring(generator):
    period, damping = generator.uniform(0.15, 0.4), generator.uniform(0.2, 0.6)

    def step(s, u):
        speed = s[1] + period * (0.5 * u - s[0] - np.tanh(s[0]) ** 3 * 3 - damping * s[1])
        return [s[0] + period * speed, speed]

    return lambda x: _stepped(step, x[:, 0], 2)


def integrator(generator):
    lag = _lag(generator, 8)
    return lambda x: np.cumsum(lag(np.tanh(x[:, 0])))


PLANTS = (linear, dead_zone, saturation, rectifier, friction, product, tanks, spring, integrator)


def trial(seed, samples=None):
    """The kinds of plant take turns. Records are 200 to 1,500 samples long, with noise at -15 to -45 dB."""
    generator, kind = np.random.default_rng(seed), PLANTS[seed % len(PLANTS)]
    plant, inputs = kind(generator), 2 if kind in (linear, product) else 1
    samples = samples or int(np.exp(generator.uniform(np.log(200), np.log(1500))))
    hold, stepped, drifts = int(generator.integers(3, 20)), generator.random() < 0.5, generator.random() < 0.4
    level = 10 ** generator.uniform(-2.25, -0.75)

    def record(length):
        white = generator.normal(size=(length + RUN_IN, inputs))
        x = np.repeat(white, hold, axis=0)[: len(white)] if stepped else lfilter(*butter(2, 0.7 / hold), white, axis=0)
        noise, drift = generator.normal(size=(2, len(x)))
        noise = 0.3 * noise + 0.14 * lfilter([1], [1, -0.99], drift) if drifts else noise
        return (x := x / x.std(0))[RUN_IN:], plant(x)[RUN_IN:], noise[RUN_IN:]

    (x, y, noise), (new_x, truth, new_noise) = record(samples), record(max(samples, 600))
    size = level * y.std()
    return Trial(kind.__name__ + " with drift" * drifts, x, y + size * noise, new_x, truth + size * new_noise, truth)
