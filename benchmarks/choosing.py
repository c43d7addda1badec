"""The figure of docs/choosing.md, and ten million samples of speech: python benchmarks/choosing.py FIGURE"""

import sys
import time
import tracemalloc

import numpy as np
import records
import soundfile
from matplotlib.figure import Figure
from scipy.signal import fftconvolve, lfilter

import tapwise as tw

TAPS, SAMPLES, TRIALS, SMOOTHING = 64, 16_000, 20, 200
FILTERS = {
    "NLMS": lambda: tw.NLMS(TAPS),
    "IPNLMS": lambda: tw.IPNLMS(TAPS),
    "AffineProjection": lambda: tw.AffineProjection(TAPS),
    "FrequencyDomainFilter": lambda: tw.FrequencyDomainFilter(TAPS, block=32),
    "RLS": lambda: tw.RLS(TAPS),
    "WienerHammerstein": lambda: tw.WienerHammerstein((1, TAPS)),
}
OPTIONS = [{"loss": loss} for loss in ("sign", "fourth", "log-cosh", "correntropy")]
OPTIONS += [{"vary": "gngd"}, {"vary": "mathews"}, {"sign_data": True}]
SCENES = {
    "White input": (0.0, lambda x: x),
    "Coloured input, AR(1) at 0.95": (0.95, lambda x: x),
    "White input into a soft clipper": (0.0, np.tanh),
}


def room(generator):
    h = generator.normal(size=TAPS) * np.exp(-np.arange(TAPS) / 12)
    return h / np.linalg.norm(h)


def learning_curve(make, pole, curve):
    energies = np.zeros((2, SAMPLES // SMOOTHING))
    for seed in range(TRIALS):
        generator = np.random.default_rng(seed)
        x = lfilter([(1 - pole**2) ** 0.5], [1, -pole], generator.normal(size=SAMPLES))
        before, after = (lfilter(room(generator), 1, curve(x)) for _ in range(2))
        d = np.where(np.arange(SAMPLES) < SAMPLES // 2, before / before.std(), after / after.std())
        error = make().adapt(x, d + 3e-3 * generator.normal(size=SAMPLES)).error
        energies += np.stack([error**2, d**2]).reshape(2, -1, SMOOTHING).sum(2)
    return 10 * np.log10(energies[0] / energies[1])


def draw(path):
    figure = Figure(figsize=(12, 3.9), layout="constrained")
    for axes, (title, scene) in zip(figure.subplots(1, 3, sharey=True), SCENES.items(), strict=True):
        for name, make in FILTERS.items():
            axes.plot(np.arange(SMOOTHING, SAMPLES + 1, SMOOTHING), learning_curve(make, *scene), label=name)
        axes.set(title=title, xlabel="Sample", xticks=range(0, SAMPLES + 1, 4000))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("NMSE (dB)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=90)


def endure():
    """Sentences in random order at random levels, with pauses of up to two seconds, over a steady noise."""
    generator = np.random.default_rng(0)
    sentences = [soundfile.read(file)[0] for file in sorted((records.FOLDER / "speech").glob("*.wav"))]
    pieces = []
    while sum(map(len, pieces)) < 10_000_000:
        pause = generator.normal(size=generator.integers(32_000)) * generator.choice([0, 1e-7, 1e-4])
        pieces += [sentences[generator.integers(len(sentences))] * generator.uniform(0.1, 1), pause]
    x = np.concatenate(pieces)[:10_000_000]
    d = fftconvolve(x, room(generator))[: len(x)] + 1e-4 * generator.normal(size=len(x))
    floor = records.nmse_db(d[-1_000_000:], d[-1_000_000:] + 1e-4)
    print(f"| Filter | NMSE at the end (noise: {floor:.1f} dB) | Memory gained | ns a sample |\n|---|--:|--:|--:|")
    makers = FILTERS | {str(each): lambda each=each: tw.FIRFilter(TAPS, tw.Gradient(**each)) for each in OPTIONS}
    for name, make in makers.items():
        f, blocks = make(), list(zip(x.reshape(10, -1), d.reshape(10, -1), strict=True))
        f.adapt(*blocks[0])
        tracemalloc.start()
        for block in blocks[1:-1]:
            f.adapt(*block)
        gained = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        start = time.perf_counter()
        error = f.adapt(*blocks[-1]).error
        nanoseconds = (time.perf_counter() - start) * 1e3
        score = records.nmse_db(blocks[-1][1], blocks[-1][1] - error)
        print(f"| {name} | {score:.1f} dB | {gained / 1e3:.0f} kB | {nanoseconds:.0f} |")


if __name__ == "__main__":
    draw(sys.argv[1])
    endure()
