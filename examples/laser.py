"""Predict a chaotic laser's intensity one step ahead: series A of the Santa Fe competition.

    python examples/laser.py santafe.dat

The file has one number a line. The models are fitted to the first 1,000, and scored on the rest.
"""

import argparse

import numpy as np

import tapwise as tw

TRAINING = 1000

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("record", type=argparse.FileType())
intensity = np.loadtxt(parser.parse_args().record)
if intensity.ndim != 1 or len(intensity) < TRAINING + 100:
    parser.error(f"the record must be one column of at least {TRAINING + 100:,} numbers")

# With delay=1 a filter sees only the samples before the one that it predicts.
models = {
    "linear, 25 taps": tw.NLMS(25, bias=True, delay=1),
    "network, two hidden layers": tw.FIRNetwork((1, 4, 3, 1), (8, 2, 1), activation=tw.LinearTanh(), delay=1),
}
for name, model in models.items():
    model.fit(intensity[:TRAINING], intensity[:TRAINING])
    error = (intensity - model.predict(intensity))[TRAINING:]
    print(f"{name}: {10 * np.log10(np.mean(error**2) / intensity[TRAINING:].var()):.1f} dB of the variance")
