"""Linearise a power amplifier, here a made-up one, from what was sent and what came back."""

import numpy as np
from scipy.signal import firwin, lfilter

import tapwise as tw


def amplifier(drive):
    s = lfilter([1, 0.15j, -0.05], 1, drive)
    return lfilter([10, -1 + 0.5j], 1, s / (1 + abs(s) ** 2) ** 0.5 * np.exp(0.4j * abs(s) ** 2))


x = lfilter(firwin(201, 0.2, window="blackman"), 1, np.random.default_rng(0).normal(0, 0.45, (2000, 2)) @ [1, 1j])
result = tw.predistort(x, amplifier(x))
print(result)
result.plot("predistortion.png")
drive = result.model.predict(x)  # what to send from now on
