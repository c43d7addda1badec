"""The worst burst of each filter over random scenes: python benchmarks/bursts.py [--scenes N] [--seed N] [FILTER ...]

The scenes are those of tests/filters/random_scenes.py. If the measured records are there, every other scene has
recorded speech. A peak is an error over the target's largest sample so far.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import records
import soundfile

import tapwise as tw

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "filters"))
from random_scenes import FILTERS, scene, speech, worst_peak

OTHERS = {"EchoCanceller": lambda taps: tw.EchoCanceller(16000), "LMS": tw.LMS}
SENTENCES = [soundfile.read(file)[0] for file in sorted((records.FOLDER / "speech").glob("*.wav"))]


def recorded(random, samples):
    sentence = SENTENCES[random.integers(len(SENTENCES))]
    return np.resize(np.roll(sentence, random.integers(len(sentence))), samples)


def outcome(f, x, d):
    """The worst peak, and the error's energy over the target's. Both are NaN after divergence."""
    try:
        error = np.r_[f.adapt(x, d).error, f.flush().error][f.latency :]
    except tw.DivergenceError:
        return np.nan, np.nan
    return worst_peak(error, d), records.nmse_db(d + 1e-30, d - error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", default=[*FILTERS, *OTHERS])
    parser.add_argument("--scenes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=10_000)
    options = parser.parse_args()
    outcomes = {name: [] for name in options.filters}
    for seed in range(options.seed, options.seed + options.scenes):
        x, d, taps = scene(seed, recorded if SENTENCES and seed % 2 else speech)
        for name, each in outcomes.items():
            each.append(outcome((FILTERS | OTHERS)[name](taps), x, d))
    print("| Filter | Worst peak | Scenes above 3 | Diverged | NMSE, 95th percentile |\n|---|--:|--:|--:|--:|")
    for name, each in outcomes.items():
        peaks, scores = np.transpose(each)
        counts = f"{np.sum(peaks > 3)} | {np.isnan(peaks).sum()}"
        print(f"| `{name}` | {np.nanmax(peaks):.3g} | {counts} | {np.nanpercentile(scores, 95):+.1f} dB |")
