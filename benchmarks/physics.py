"""`identify` with no options on made-up physical plants: python benchmarks/physics.py SEED."""

import sys
import time
import warnings

import numpy as np
from dynamic import ARX
from scipy.signal import butter, lfilter

import tapwise as tw

SAMPLES, NOISE_DB, SETTLING = 4000, -35, 50


def smooth(generator, band):
    x = lfilter(*butter(3, band), generator.normal(size=SAMPLES))
    return x / x.std()


def steps(generator, hold):
    return np.repeat(generator.uniform(-1, 1, SAMPLES), generator.integers(hold // 3, 2 * hold, SAMPLES))[:SAMPLES]


def integrated(slope, x, states, step, start=0.0):
    """The first state of ds/dt = slope(s, u), by the midpoint rule with four steps a sample."""
    s, y = np.full(states, start), np.empty(len(x))
    for n, u in enumerate(x):
        y[n] = s[0]
        for _ in range(4):
            s = s + step / 4 * np.array(slope(s + step / 8 * np.array(slope(s, u)), u))
    return y


def followed(follow, x):
    y = np.zeros(len(x) + 1)
    for n, u in enumerate(x):
        y[n + 1] = follow(y[n], u)
    return y[1:]


def pendulum(generator):
    x = 0.2 * smooth(generator, 0.2)
    return x, integrated(lambda s, u: (s[1], u - np.sin(s[0]) - 0.3 * s[1]), x, 2, 0.3)


def motor_with_friction(generator):
    x = steps(generator, 60)
    return x, integrated(lambda s, u: (s[1] - 0.3 * s[0] - 0.25 * np.tanh(20 * s[0]), 3 * (u - s[1])), x, 2, 0.1)


def valve_with_backlash(generator):
    x = smooth(generator, 0.04)
    return x, lfilter([0, 0, 0, 0, 0.08], [1, -0.92], followed(lambda y, u: np.clip(y, u - 0.25, u + 0.25), x))


def actuator_with_a_rate_limit(generator):
    x = steps(generator, 40)
    return x, lfilter([0.1], [1, -1.5, 0.6], followed(lambda y, u: y + np.clip(0.5 * (u - y), -0.05, 0.05), x))


def neutralisation(generator):
    x = steps(generator, 50)
    return x, 7 + np.arcsinh(30 * lfilter(np.r_[np.zeros(12), 0.05], [1, -0.95], x))


def radiating_furnace(generator):
    x = 1.2 + steps(generator, 120)
    return x, 600 * integrated(lambda s, u: (s[1] - s[0], (u - s[1] ** 4) / 6), x, 2, 0.1, 1.0)


def exchanger_with_varying_flow(generator):
    x = np.c_[steps(generator, 50), 1.3 + steps(generator, 80)]
    return x, integrated(lambda s, u: (u[1] * (s[1] - s[0]), u[1] * (u[0] - s[1]) - 0.3 * s[1]), x, 2, 0.15)


def compressor(generator):
    x = smooth(generator, 0.3) * np.exp(smooth(generator, 0.01) / 2)
    return x, x / (1 + followed(lambda y, u: y + (0.2 if abs(u) > y else 0.01) * (abs(u) - y), x))


def boiler_level(generator):
    x = steps(generator, 40)
    return x, np.cumsum(0.01 * x) - lfilter([0, 0.05], [1, -0.85], x)


def diode_clipper(generator):
    x = smooth(generator, 0.15)
    return x, integrated(lambda s, u: (2 * u - s[0] - 0.02 * np.sinh(8 * s[0]),), x, 1, 0.12)


PLANTS = (
    pendulum,
    motor_with_friction,
    valve_with_backlash,
    actuator_with_a_rate_limit,
    neutralisation,
    radiating_furnace,
    exchanger_with_varying_flow,
    compressor,
    boiler_level,
    diode_clipper,
)

if __name__ == "__main__":
    warnings.simplefilter("ignore", tw.OutOfRangeWarning)
    generator = np.random.default_rng(int(sys.argv[1]))
    print("| Plant | Seconds | Reported, dB | New input, dB | ARX, dB |\n|---|--:|--:|--:|--:|")
    for plant in PLANTS:
        (x, d), (new, due) = (
            (x, d + 10 ** (NOISE_DB / 20) * d.std() * generator.normal(size=SAMPLES))
            for x, d in (plant(generator), plant(generator))
        )
        start = time.perf_counter()
        found = tw.identify(x, d)
        seconds = time.perf_counter() - start
        runs = (model.predict(new, measured=due[:SETTLING]) for model in (found.model, ARX([(x, d)])))
        scores = " | ".join(f"{10 * np.log10(np.mean((y - due)[SETTLING:] ** 2) / due.var()):.1f}" for y in runs)
        name = plant.__name__.replace("_", " ").capitalize()
        print(f"| {name} | {seconds:.1f} | {found.error_db:.1f} | {scores} |", flush=True)
