"""100,000 trials of 1,000 samples of the log filter, against NumPy vectorised across the trials.

python benchmarks/ensemble.py [--trials N]

Each contender runs in a process of its own, after a warm-up, so that its peak memory is its own.
Times are the least of five.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from functools import partial

import numpy as np

GAIN, STEP, START, SAMPLES = 7.0, 0.003, 0.1j, 1000
BLOCK = 8192  # trials at a time, so that NumPy's temporaries stay in the cache


def vectorised(trials, statistics):
    """Equation (26) in real arithmetic, which NumPy does faster than the complex exponential.

    With `statistics` it keeps what the ensemble does: both error curves, a histogram for the quantiles,
    and the gain's mean and covariance. Otherwise it keeps the excess MSE alone.
    """
    generator = np.random.Generator(np.random.SFC64(0))
    excess, squared, counts = np.zeros(SAMPLES), np.zeros(SAMPLES), np.zeros((SAMPLES, 2048), int)
    moments = np.zeros((SAMPLES, 5))
    for first in range(0, trials, BLOCK):
        size = min(BLOCK, trials - first)
        log_size, phase = np.full(size, START.real), np.full(size, START.imag)
        for n in range(SAMPLES):
            x, noise = generator.standard_normal((2, size))
            magnitude = np.exp(log_size)
            real, imaginary = magnitude * np.cos(phase), magnitude * np.sin(phase)
            y_real, y_imaginary = x * real, x * imaginary
            clean = GAIN * x
            miss, d = clean - y_real, clean + noise
            excess[n] += miss @ miss + y_imaginary @ y_imaginary
            error, leak = d - y_real, y_imaginary * y_imaginary
            log_size += STEP * (y_real * error - leak)
            phase -= STEP * d * y_imaginary
            if statistics:
                power = error * error + leak
                squared[n] += power.sum()
                counts[n] += np.bincount(power.astype(np.float32).view(np.int32) >> 20, minlength=2048)
                moments[n] += (real.sum(), imaginary.sum(), real @ real, real @ imaginary, imaginary @ imaginary)
    return excess / trials


def compiled(trials, jobs):
    import tapwise as tw

    f, plant = tw.LogFilter(step=STEP, initial_log=START), tw.experiments.LinearPlant(GAIN)
    return tw.ensemble(f, plant, trials=trials, samples=SAMPLES, weights=True, jobs=jobs).excess_mse


def measure(run, trials):
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        run(100)
        times = []
        for _ in range(5):
            wall, cpu = time.perf_counter(), time.process_time()
            steady = run(trials)[300:].mean()
            times.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = min(times)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return wall, cpu, peak / 1e6, steady


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    contenders = {
        "NumPy, excess MSE alone": partial(vectorised, statistics=False),
        "NumPy, the same statistics": partial(vectorised, statistics=True),
        "tapwise, one core": partial(compiled, jobs=1),
        "tapwise, two cores": partial(compiled, jobs=2),
    }
    print(f"{'':<28}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}{'steady excess MSE':>19}")
    results = []
    for name, run in contenders.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results.append(pool.apply(measure, (run, parser.parse_args().trials)))
        print("{:<28}{:>8.2f}{:>8.2f}{:>9.0f}{:>19.5f}".format(name, *results[-1]), flush=True)
    bare, numpy, one, two = (result[0] for result in results)
    print(f"Against NumPy: {numpy / two:.2f} times (target 2); {bare / two:.2f} against its bare curve")
    print(f"Two cores against one: {one / two:.2f} times (target 1.7)")
    print(f"Peak memory: {results[-1][2]:.0f} MB (target under 500)")
