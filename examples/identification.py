"""Identify the amplifier in amplifier.csv from the whole record, then learn it again sample by sample."""

from pathlib import Path

import numpy as np

import tapwise as tw

signals = tw.read(Path(__file__).with_name("amplifier.csv"), "input", "output")
x, d = signals["input"], signals["output"]

found = tw.identify(x, d)
print(f"linear model: {found.linear_nmse_db:.1f} dB")
print(f"nonlinear model: {found.nmse_db:.1f} dB")
found.plot("identification.png", rate=signals.rate)

# Each error is taken before the filter learns from that sample, so this too is a score on unseen data.
error = tw.WienerHammerstein(taps=(8, 12)).adapt(x, d).error
print(f"learned live, last 1000 samples: {20 * np.log10(error[-1000:].std() / d[-1000:].std()):.1f} dB")
