"""The measured records, split and scored by their published protocols.

They are not part of the repository. docs/benchmarks.md says whose they are. Set TAPWISE_RECORDS to
their folder, if it is not ../shared/data beside the checkout.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

FOLDER = Path(os.environ.get("TAPWISE_RECORDS", Path(__file__).parents[2] / "shared" / "data"))


class Case(NamedTuple):
    x: np.ndarray
    d: np.ndarray
    test_x: np.ndarray
    score: Callable[[np.ndarray], float]  # of the response to test_x
    unit: str = "dB"


def nmse_db(d, y):
    return 10 * np.log10(np.sum(abs(d - y) ** 2) / np.sum(abs(d) ** 2))


def rms(e):
    return np.sqrt(np.mean(e**2))


def circuit(start=5200):
    signals = loadmat(FOLDER / "wiener-hammerstein" / "WienerHammerBenchMark.mat")
    x, d = signals["uBenchMark"].ravel(), signals["yBenchMark"].ravel()
    train, test = slice(start, 105200), slice(105200, 184000)
    return Case(x[train], d[train], x[test], lambda y: 1000 * rms((d[test] - y)[50:]), "mV")


def amplifier(name):
    def read(part):
        return np.loadtxt(FOLDER / "amplifiers" / name / f"{part}.csv", delimiter=",", skiprows=1) @ [1, 1j]

    x, d, test_x, test_d = map(read, ("train_input", "train_output", "test_input", "test_output"))
    return Case(x, d, test_x, lambda y: nmse_db(test_d[64:-64], y[64:-64]))


def split(x, d, cut):
    """Train up to `cut`, simulate the whole, score the rest."""
    return Case(x[:cut], d[:cut], x, lambda y: nmse_db(d[cut:], y[cut:]))


def full_duplex():
    signals = loadmat(FOLDER / "full-duplex" / "fdTestbedData20MHz10dBm.mat")
    x, d = signals["txSamples"].ravel()[:-7], signals["analogResidual"].ravel()[7:]
    return split(x, d - d.mean(), int(0.9 * len(x)))
