"""Accuracy on measured hardware, by the published protocols: python benchmarks/accuracy.py [SECTION ...]

Models see only each record's training part. Times are taken once the kernels are compiled.
"""

import json
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import records

import tapwise as tw

RATE = 51200  # of the circuit


def timed(job, *arguments):
    start = time.perf_counter()
    return job(*arguments), time.perf_counter() - start


def shifted(x, lag):
    padded = np.pad(x, abs(lag))
    return padded[abs(lag) - lag :][: len(x)]


def polynomial_terms(x, lags, order, cross):
    """A generalised memory polynomial (Morgan et al., 2006): x[n - m] |x[n - m - c]|^k, and a constant."""
    envelope = abs(x) if np.iscomplexobj(x) else x
    terms = [np.ones(len(x))] + [shifted(x, lag) for lag in lags]
    for offset in range(-cross, cross + 1):
        for power in range(1, order):
            product = x * shifted(envelope, offset) ** power
            terms += [shifted(product, lag) for lag in lags]
    return np.stack(terms, axis=1)


def least_squares(terms, d):
    gram = terms.conj().T @ terms
    return np.linalg.solve(gram + np.diag(1e-10 * gram.diagonal().real + 1e-30), terms.conj().T @ d)


def memory_polynomial(case):
    """The best of a grid on the last fifth of the training part, refitted on all of it."""
    mean, scale, cut = case.x.mean(), case.x.std(), len(case.x) * 4 // 5
    x, scores = (case.x - mean) / scale, {}
    for memory in (8, 24, 64):
        for order in (3, 5, 9):
            for cross in (0, 1, 2):
                shape = (range(-memory // 8, memory), order, cross)
                if len(shape[0]) * (1 + (order - 1) * (2 * cross + 1)) < min(1200, cut // 4):
                    terms = polynomial_terms(x, *shape)
                    error = case.d[cut:] - terms[cut:] @ least_squares(terms[memory:cut], case.d[memory:cut])
                    scores[shape] = np.linalg.norm(error[: -memory // 8])
    shape = min(scores, key=scores.get)
    inside = slice(shape[0].stop, shape[0].start)
    weights = least_squares(polynomial_terms(x, *shape)[inside], case.d[inside])
    return polynomial_terms((case.test_x - mean) / scale, *shape) @ weights, weights.view(float).size


def identify():
    cases = {
        "Wiener-Hammerstein circuit": records.circuit(),
        "APA_200MHz amplifier": records.amplifier("APA_200MHz"),
        "DPA_200MHz amplifier": records.amplifier("DPA_200MHz"),
        "Full-duplex radio": records.full_duplex(),
    }
    for case in (cases["Wiener-Hammerstein circuit"], cases["Full-duplex radio"]):
        tw.identify(case.x[:2000], case.d[:2000], branches=1, effort=0.01)
    print("| Record | tapwise | Parameters | Seconds | Linear | Polynomial | Parameters | Seconds |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, case in cases.items():
        found, seconds = timed(tw.identify, case.x, case.d)
        (y, size), their_seconds = timed(memory_polynomial, case)
        outputs = found.model.predict(case.test_x), found.linear_model.predict(case.test_x), y
        ours, linear, theirs = (f"{case.score(y):.{2 if case.unit == 'dB' else 3}f} {case.unit}" for y in outputs)
        ours = f"{ours} | {found.model.parameter_count} | {seconds:.1f}"
        print(f"| {name} | {ours} | {linear} | {theirs} | {size} | {their_seconds:.1f} |")


def circuit():
    case, from_noise = records.circuit(), records.circuit(start=0)
    warm = tw.WienerHammerstein((2, 2))
    warm.adapt(case.x[:500], case.d[:500])
    warm.fit(case.x[:500], case.d[:500])
    print("| Method | Error | Seconds |\n|---|--:|--:|")
    for name, f, way, each in (
        ("`WienerHammerstein((48, 96)).fit`", tw.WienerHammerstein((48, 96)), "fit", case),
        ("`WienerHammerstein((40, 64)).adapt`, one pass", tw.WienerHammerstein((40, 64)), "adapt", case),
        ("The same from sample 0, which opens with noise", tw.WienerHammerstein((40, 64)), "adapt", from_noise),
    ):
        seconds = timed(getattr(f, way), each.x, each.d)[1]
        print(f"| {name} | {each.score(f.predict(each.test_x)):.3f} mV | {seconds:.2f} |")
    for file in sorted((records.FOLDER / "wiener-hammerstein").iterdir()):
        command = [sys.executable, "-m", "tapwise", "identify", file, "--json"]
        output, seconds = timed(subprocess.check_output, command)
        print(f"| `tapwise identify {file.name}` | {json.loads(output)['nmse_db']:.1f} dB | {seconds:.1f} |")

    live = tw.WienerHammerstein((40, 64))
    blocks = zip(case.x[:99840].reshape(-1, 512), case.d[:99840].reshape(-1, 512), strict=True)
    load = 100 * np.array([timed(live.adapt, *block)[1] for block in blocks]) * RATE / 512
    print(f"\nLive in 10 ms blocks, share of real time: worst {load.max():.0f}%, ", end="")
    print(f"first 3,000 samples {load[:6].mean():.0f}%, after the race {np.median(load[50:]):.0f}%")


def growth():
    print("| Samples | Seconds | Peak memory | The signals |\n|--:|--:|--:|--:|")
    generator = np.random.default_rng(0)
    first, second = generator.normal(size=(2, 12)) / 12**0.5
    for samples in (2000, 100_000, 1_000_000, 10_000_000):
        x = generator.normal(size=samples)
        d = np.convolve(np.tanh(np.convolve(x, first)), second)[:samples] + 1e-2 * generator.normal(size=samples)
        seconds = timed(tw.identify, x, d)[1]
        tracemalloc.start()
        tw.identify(x, d)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        if samples > 2000:  # the first only compiles
            print(f"| {samples:,} | {seconds:.1f} | {peak / 1e6:.0f} MB | {2 * x.nbytes / 1e6:.0f} MB |")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (circuit, identify, growth)}
    for name in sys.argv[1:] or sections:
        sections[name]()
        print()
