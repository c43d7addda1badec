"""Where the many-tap log filter wins and loses: against NLMS and IPNLMS, on three kinds of path.

python benchmarks/sparse.py
"""

import numpy as np

import tapwise as tw
from tapwise.experiments import LinearPlant, first_crossing

TAPS, STEP, NOISE, EVERY = 256, 1 / 3, 1e-3, 20
FILTERS = {
    "NLMS": tw.NLMS(TAPS, STEP),
    "log": tw.FIRFilter(TAPS, rule=tw.Proportionate(STEP, share=0.25, exponent=2)),
    "IPNLMS, alpha -0.5": tw.IPNLMS(TAPS, STEP, alpha=-0.5),
    "IPNLMS, alpha 0": tw.IPNLMS(TAPS, STEP),
}
ENVELOPES = {
    "sparse": lambda generator: generator.permutation(TAPS) < 8,
    "echo": lambda generator: np.roll(np.r_[np.exp(-np.arange(64) / 10), np.zeros(TAPS - 64)], 40),
    "dispersive": lambda generator: 1,
}


def random_path(envelope):
    def plant(generator, samples):
        path = generator.normal(size=TAPS) * envelope(generator)
        return LinearPlant(path / np.linalg.norm(path), noise_power=NOISE)(generator, samples)

    return plant


if __name__ == "__main__":
    print("Samples until the excess MSE over 100 paths is -20 dB, and (final misadjustment)")
    print(f"{'':<12}" + "".join(f"{name:>20}" for name in FILTERS))
    for name, envelope in ENVELOPES.items():
        cells = []
        for f in FILTERS.values():
            excess = tw.ensemble(f, random_path(envelope), samples=12_000, every=EVERY).excess_mse
            cells.append(f"{EVERY * first_crossing(excess, 0.01, 5):.0f} ({excess[-100:].mean() / NOISE:.2f})")
        print(f"{name:<12}" + "".join(f"{cell:>20}" for cell in cells))
