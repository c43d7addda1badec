"""The figures of docs/correcting.md: python benchmarks/correcting.py [SECTION ...] [--seeds N]

The sections are speed (which needs gcc), ducts, loudspeaker, amplifiers and speakers. Times are of the processor.
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import amplifiers as bench
import numpy as np
from scipy.signal import butter, lfilter

import tapwise as tw


def timed(job):
    start = time.process_time()
    return job(), time.process_time() - start


def decibels(error, target):
    return 10 * np.log10(error.var() / target.var())


def duct(random, samples, length=64):
    """Coloured noise, a band-pass loudspeaker, and a floor 30 dB down."""
    x = lfilter([1], [1, -0.7], random.normal(size=samples))
    ringing = lfilter(*butter(1, [0.04, 0.7], "bandpass"), random.normal(size=length) * 0.7 ** np.arange(length))
    path = np.r_[np.zeros(length // 4), ringing][:length]
    d = lfilter(path, 1, lfilter(np.r_[np.zeros(8), random.normal(size=40) * 0.9 ** np.arange(40)], 1, x))
    return x, d + 0.03 * d.std() * random.normal(size=samples), path


def textbook_loop():
    source, flags = Path(__file__).with_name("filtered_x.c"), ["-O3", "-march=native", "-ffast-math", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["gcc", *flags, "-c", source, "-o", f"{folder}/c.o"], check=True)
        subprocess.run(["gcc", "-shared", f"{folder}/c.o", "-o", f"{folder}/c.so"], check=True)
        function = ctypes.CDLL(f"{folder}/c.so").filtered_x

    def run(x, d, path, taps, step):
        pad, e = taps + len(path), np.empty_like(d)
        arrays = np.r_[np.zeros(pad), x], d, path[::-1].copy(), np.zeros(taps), *np.zeros((2, pad + len(x))), e
        sizes = map(ctypes.c_long, (len(d), taps, len(path), pad))
        function(*(ctypes.c_void_p(array.ctypes.data) for array in arrays), *sizes, ctypes.c_double(step))
        return e

    return run


def speed(seeds):
    peer = textbook_loop()
    for taps, length in ((64, 16), (64, 64), (512, 64), (512, 256)):
        x, d, path = duct(np.random.default_rng(0), 200_000, length)

        def ours(scale, x=x, d=d, path=path, taps=taps):
            return tw.NLMS(taps, 0.01, through=path, scale=scale).adapt(x, d).error

        jobs = partial(ours, "auto"), partial(ours, None), partial(peer, x, d, path, taps, 0.01)
        np.testing.assert_allclose(jobs[1](), jobs[2](), atol=1e-6)
        times = np.min([[timed(job)[1] for job in jobs] for _ in range(7)], axis=0) * 1e9 / len(x)
        print(f"{taps} taps, path {length}: {times[0]:.0f} ns a sample, scale=None {times[1]:.0f}, C {times[2]:.0f}")


def ducts(seeds):
    peer = textbook_loop()
    for taps in (64, 512):
        ends = []
        for random in seeds():
            x, d, path = duct(random, 400_000)
            ours = (tw.NLMS(taps, through=path, **step).adapt(x, d).error for step in ({"step": 0.02}, {}))
            ends.append([decibels(e[-40_000:], d) for e in (peer(x, d, path, taps, 0.02), *ours)])
        gaps = (np.array(ends)[:, 1:] - np.array(ends)[:, :1]).max(0)
        print(f"{taps} taps: at worst {gaps[0]:+.2f} dB on the textbook at step 0.02, {gaps[1]:+.2f} at the default")


def loudspeaker(seeds):
    for random in seeds():
        before, after = (np.r_[1, 0.3 * random.uniform(-1, 1, 2)] for _ in range(2))

        def speaker(u, before=before, after=after):
            return lfilter(np.r_[0, 0, after], 1, np.tanh(lfilter(before, 1, u)))

        probe, x = random.normal(size=5000), random.uniform(-0.93, 0.93, 30_000)
        plant, d = tw.WienerHammerstein((3, 5)).fit(probe, speaker(probe)), lfilter(np.r_[0, 0, 0, after], 1, x)
        linear, f = tw.NLMS(32, through=plant).fit(x, d).predict(x), tw.WienerHammerstein((4, 12), through=plant)
        drives = linear, f.adapt(x, d).output, f.fit(x[:5000], d[:5000]).predict(x)
        left = [decibels((d - speaker(drive))[-5000:], d) for drive in drives]
        print("best linear {:.1f} dB, nonlinear by adapt {:.1f}, by fit {:.1f}".format(*left))


def predistorted(random, plant, make, score, captures):
    x, unseen = make(random, 30_000), make(random, 20_000)
    records, figures = [(x, bench.captured(random, plant(x)))], [f"untreated {score(unseen, plant(unseen)):.1f}"]
    if np.iscomplexobj(x):
        figures.append(f"memory polynomial {score(unseen, plant(bench.memory_polynomial(*records[0], unseen))):.1f}")
    for count in range(1, captures + 1):
        result, seconds = timed(partial(tw.predistort, records=records))
        figures.append(f"from {count}: {score(unseen, plant(result.model.predict(unseen))):.1f} in {seconds:.0f} s")
        records.append((drive := result.model.predict(x), bench.captured(random, plant(drive))))
    return ", ".join(figures)


def amplifiers(seeds):
    for kind in (bench.solid_state, bench.tube, bench.doherty):
        for random in seeds():
            print(kind.__name__, predistorted(random, kind(random), bench.carrier, lambda _, y: bench.aclr_db(y), 3))


def speakers(seeds):
    for kind in (bench.saturating_speaker, bench.moving_coil):
        for random in seeds():
            print(kind.__name__, predistorted(random, kind(random), bench.programme, bench.distortion_db, 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["speed", "ducts", "loudspeaker", "amplifiers", "speakers"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.sections:
        globals()[name](lambda: map(np.random.default_rng, range(arguments.seeds)))
