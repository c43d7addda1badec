"""Every filter and job beside the fastest peer, in one run: python benchmarks/speed.py [SECTION ...]

Needs gcc, the "benchmark" extra and, for one row, liquid-dsp (Debian's libliquid-dev). Each time is the
least of several, with ours and the peer's taken in turn. --no-avx512 switches AVX-512 off for both.
"""

import os
import sys

if "--no-avx512" in sys.argv:
    sys.argv.remove("--no-avx512")
    os.environ.update(NUMBA_CPU_NAME="x86-64-v3", NUMBA_CPU_FEATURES="+avx2,+fma,-avx512f")

import itertools
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import peers
from scipy.signal import lfilter, oaconvolve
from threadpoolctl import threadpool_limits

import tapwise as tw

ROUNDS, PLANTS = 7, 6
SECTIONS = {}


def section(function):
    SECTIONS[function.__name__] = function
    return function


def least_times(*jobs, rounds=ROUNDS):
    times = np.empty((rounds, len(jobs)))
    for attempt, k in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[k]()
        times[attempt, k] = time.perf_counter() - start
    return times.min(0)


def row(work, ours, peer, theirs, target=None, unit="ns"):
    verdict = "" if target is None else f"{target:.3g}" + ("" if theirs / ours >= target else ", **missed**")
    print(f"| {work} | {ours:,.1f} {unit} | {peer} | {theirs:,.1f} {unit} | {theirs / ours:.2f} | {verdict} |")


def race(work, samples, ours, peer, theirs, target=None, their_samples=None, same=False):
    """`same` checks that the two compute the same thing."""
    first = ours(), theirs()
    if same:
        np.testing.assert_allclose(first[0][200:1000], first[1][200:1000], atol=1e-2)
    times = 1e9 * least_times(ours, theirs) / (samples, their_samples or samples)
    row(work, times[0], peer, times[1], target)


def noise(shape, dtype="float64"):
    values = generator.normal(size=shape)
    return (values + 1j * generator.normal(size=shape) if "complex" in dtype else values).astype(dtype)


def record(samples, dtype="float64"):
    x = noise(samples, dtype)
    return x, (lfilter(noise(8) / 3, 1, x) + 1e-3 * noise(samples)).astype(dtype)


def adapting(f, x, d):
    def run():
        f.reset()
        return f.adapt(x, d).error

    return run


def in_turn(jobs):
    def run():
        for job in jobs[:-1]:
            job()
        return jobs[-1]()

    return run


def samples_for(cost):
    return int(np.clip(2e8 / cost, 20_000, 400_000))


@section
def lms():
    sizes = {"float64": (8, 16, 37, 64, 256, 1000, 4096)}
    for dtype in ("float64", "float32", "complex128", "complex64"):
        for taps in sizes.get(dtype, (8, 64, 256, 1024, 4096)):
            x, d = record(samples_for(4 * taps), dtype)
            target = {"float64": 1 + (taps >= 256), "float32": 1 + 2 * (taps >= 1024)}.get(dtype, 1)
            ours = adapting(tw.NLMS(taps), x, d)
            race(f"NLMS, {taps} taps, {dtype}", len(x), ours, "C", peers.c_lms(x, d, taps, 0.5), target)


@section
def family():
    x, d = record(200_000)
    for taps in (16, 256, 1024):
        step, target = 0.1 / taps, 2 if taps >= 256 else 1
        plain = peers.c_lms(x, d, taps, step, normalised=False)
        race(f"LMS, {taps} taps", len(x), adapting(tw.LMS(taps, step), x, d), "C", plain, target, same=True)
    options = {
        "sign": {"loss": "sign"},
        "log_cosh": {"loss": "log-cosh"},
        "gngd": {"vary": "gngd"},
        "leakage": {"leakage": 1e-5},
        "sign_data": {"sign_data": True},
        "bias": {},
    }
    for (name, settings), taps in itertools.product(options.items(), (256, 2048)):
        part = x[: samples_for(4 * taps)], d[: samples_for(4 * taps)]
        ours = adapting(tw.FIRFilter(taps, tw.Gradient(**settings), bias=name == "bias"), *part)
        work = f"NLMS with {name.replace('_', '-')}, {taps} taps"
        race(work, len(part[0]), ours, "C", peers.c_option(name, *part, taps, 0.5), 2)


@section
def libraries():
    x, d = record(400_000)
    for taps, target in ((64, 50), (256, 150)):
        theirs = peers.padasip("NLMS", x[:10_000], d[:10_000], taps, mu=0.5)
        race(f"NLMS, {taps} taps", len(x), adapting(tw.NLMS(taps), x, d), "padasip", theirs, target, 10_000)
    if peers.HAS_LIQUID:
        single = x.astype("float32"), d.astype("float32")
        theirs = peers.liquid_nlms(single[0][:50_000], single[1][:50_000], 256, 0.5)
        race("NLMS, 256 taps, float32", len(x), adapting(tw.NLMS(256), *single), "liquid-dsp", theirs, 15, 50_000)
    x, d, short = x[:100_000], d[:100_000], (x[:3000], d[:3000])
    for name, theirs in (
        ("padasip", peers.padasip("RLS", *short, 32, mu=0.999)),
        ("pyroomacoustics", peers.pyroomacoustics("RLS", *short, 32, lmbd=0.999, dtype=np.float64)),
    ):
        race("RLS, 32 taps", len(x), adapting(tw.RLS(32), x, d), name, theirs, 50, 3000)
    theirs = peers.padasip("AP", *short, 64, mu=0.25, order=4)
    race(
        "Affine projection, 64 taps, order 4",
        len(x),
        adapting(tw.AffineProjection(64), x, d),
        "padasip",
        theirs,
        None,
        3000,
    )


def race_cascades(work, taps, rule, samples, settings, target):
    """Over several plants, since the time depends on how often the curve is in its straight part."""
    jobs = []
    for _ in range(PLANTS):
        start = [generator.uniform(-0.1, 0.1, length) for length in taps]
        f = tw.WienerHammerstein(taps, activation=tw.LinearTanh(), rule=rule, initial_weights=start, scale=None)
        x = generator.uniform(-1, 1, samples)
        s = lfilter(generator.uniform(-1, 1, taps[0]) * (5 / taps[0]) ** 0.5, 1, x)
        d = lfilter(generator.uniform(-1, 1, taps[1]), 1, tw.LinearTanh(0.5)(s)) + 1e-3 * noise(samples)
        jobs.append((adapting(f, x, d), peers.c_cascade(x, d, *start, *settings)))
    ours, theirs = (in_turn(side) for side in zip(*jobs, strict=True))
    race(work, PLANTS * samples, ours, "C", theirs, target, same=True)


@section
def kalman():
    for taps in (32, 128):
        x, d = record(samples_for(taps * taps))
        race(
            f"RLS, {taps} taps",
            len(x),
            adapting(tw.RLS(taps), x, d),
            "C",
            peers.c_rls(x, d, taps, 0.999),
            1.5,
            same=True,
        )
    for taps in ((19, 10), (100, 25)):
        work = f"Kalman, {sum(taps) + 3} parameters"
        race_cascades(work, taps, tw.Kalman(drift=1e-6), 1_000_000 // sum(taps), (taps[1], 1e-6, True), 1.5)


@section
def networks():
    for taps, window in itertools.product(((5, 10), (50, 10)), (3, 10)):
        work = f"Gradient, {taps[0]} + 10 taps, window {window}"
        race_cascades(work, taps, tw.Gradient(window=window), 100_000, (window, 0.5), 2)


@section
def state_space():
    x = noise(100_000).clip(-3, 3)
    d = lfilter([0.3], [1, -0.7], np.tanh(lfilter([0.4], [1, -1.2, 0.6], x))) + 1e-3 * noise(len(x))
    for order, curves in ((2, 1), (3, 2), (8, 4)):
        f, sizes = tw.StateSpace(order, curves, starts=1), f"order {order}, {curves} curves"
        f.adapt(1.2 * x, d)
        theirs = peers.c_state_space(x, d, f, False)
        race(f"`StateSpace.predict`, {sizes}", len(x), partial(f.predict, x), "C", theirs, 2, same=True)
        part = x[:20_000], d[:20_000]
        theirs = peers.c_state_space(*part, f, True)
        race(f"`StateSpace.adapt`, {sizes}", len(part[0]), partial(f.adapt, *part), "C", theirs, 2)


@section
def predict():
    x = noise(1_000_000)
    for taps in (16, 64, 256, 1024, 16384):
        h = noise(taps)
        f, rivals = tw.NLMS(taps, initial_weights=h), {"oaconvolve": lambda h=h: oaconvolve(x, h)}
        if taps <= 1024:
            rivals["lfilter"] = lambda h=h: lfilter(h, 1, x)
        name = min(rivals, key=lambda name: least_times(rivals[name], rounds=3)[0])
        race(f"predict, {taps} taps", len(x), lambda f=f: f.predict(x), name, rivals[name], 1, same=True)
    f = tw.WienerHammerstein((48, 96), starts=1)
    f.adapt(1.5 * x[:5000], np.tanh(1.5 * x[:5000]))
    race(
        "predict, 48 + 96 taps, spline", len(x), lambda: f.predict(x), "SciPy", peers.scipy_cascade(f, x), 2, same=True
    )


@section
def calls():
    from padasip.filters import FilterNLMS

    x, d = record(160_000)
    f, blocks = tw.NLMS(256), list(zip(x.reshape(-1, 160), d.reshape(-1, 160), strict=True))
    whole = adapting(tw.NLMS(256), x, d)
    race("NLMS, 256 taps, calls of 160", len(x), lambda: [f.adapt(*b) for b in blocks], "ours, one call", whole, 1 / 3)
    for taps in (16, 256):
        f, rival = tw.NLMS(taps), FilterNLMS(taps, mu=0.5, w="zeros")
        pairs = list(zip(x[:10_000], d[:10_000], strict=True))
        windows = list(zip(d[:10_000], np.lib.stride_tricks.sliding_window_view(x, taps)[:10_000].copy(), strict=True))
        ours, theirs = (
            lambda each=each, data=data: all(each.adapt(*item) or True for item in data)
            for each, data in ((f, pairs), (rival, windows))
        )
        race(f"NLMS, {taps} taps, calls of 1", 10_000, ours, "padasip", theirs, 1)
    for name, make, signal in (
        ("NLMS, 2 inputs of 256 taps", lambda: tw.NLMS(256), np.c_[x, x[::-1]]),
        ("NLMS with bias, 256 taps", lambda: tw.NLMS(256, bias=True), x),
        ("RLS, 32 taps", lambda: tw.RLS(32), x),
        ("WienerHammerstein, 16 + 32 taps", lambda: tw.WienerHammerstein((16, 32)), x),
        ("StateSpace, order 3, 2 curves", lambda: tw.StateSpace(3, 2), x),
        ("NLMS through 64 taps, 256 taps", lambda: tw.NLMS(256, through=0.9 ** np.arange(64)), x),
        ("EchoCanceller, suppressing", lambda: tw.EchoCanceller(16000, suppress=True), x),
    ):
        f, blocks = make(), list(zip(np.split(signal, 1000), np.split(d, 1000), strict=True))
        ours, whole = in_turn([partial(f.adapt, *block) for block in blocks]), partial(make().adapt, signal, d)
        race(f"{name}, calls of 160", len(x), ours, "ours, one call", whole)


@section
def fit():
    from tapwise.fitting.network.fitter import NetworkFitter
    from tapwise.fitting.records import Record, Records
    from tapwise.structures.levels import measure
    from tapwise.structures.network.design import Design

    for taps, branches, dtype in (((48, 96), 1, "float64"), ((9, 24), 3, "complex128")):
        x, d = (signal[:, None] for signal in record(50_000, dtype))
        design = Design((1, branches, 1), taps, (tw.Spline(), None), "complex" in dtype)
        job = NetworkFitter(Records.whole([Record(x, d)], design.memory), (measure(x), measure(d)))
        trial = job.blank(design)
        trial.network.weights[:] += 0.1 * noise(design.size, dtype)
        jacobian = noise((len(x) * (1 + design.complex), design.unknowns))
        work = f"fit, one iteration, {design.unknowns} parameters, {dtype}"
        race(
            work,
            len(x),
            lambda t=trial, j=job: t.descend(j.records, 1),
            "J'J by BLAS",
            lambda j=jacobian: j.T @ j,
            1 / 3,
        )


@section
def peak():
    x, d = record(100_000)
    result, f = np.array([0.5]), tw.NLMS(2048)
    count = peers.call("multiply_adds", 2_000_000, result.copy())
    times = least_times(adapting(f, x, d), lambda: peers.call("multiply_adds", 2_000_000, result.copy()))
    row("NLMS, 2048 taps", 1e9 * times[0] / len(x), "the core's arithmetic peak", 1e9 * times[1] / count * 4096)


@section
def growth():
    """Against ourselves: awkward input, and ten times the length or the taps."""
    x, d = record(300_000)
    fading = 10.0 ** -np.linspace(0, 330, len(x))
    for name, make in (
        ("NLMS", lambda n: tw.NLMS(30 * n + 1)),
        ("RLS", lambda n: tw.RLS(2 * n + 1)),
        ("Affine projection", lambda n: tw.AffineProjection(10 * n + 1)),
        ("IPNLMS", lambda n: tw.IPNLMS(10 * n + 1)),
        ("WienerHammerstein", lambda n: tw.WienerHammerstein((n // 2, n))),
    ):
        usual = adapting(make(10), x, d)
        race(f"{name}, silence", len(x), adapting(make(10), 0 * x, 0 * d), "ours, on noise", usual)
        race(
            f"{name}, fading to denormals", len(x), adapting(make(10), x * fading, d * fading), "ours, on noise", usual
        )
        short = x[:30_000], d[:30_000]
        race(f"{name}, 10 x the length", len(x), usual, "ours, 1 x", adapting(make(10), *short), None, 30_000)
        race(f"{name}, 10 x the taps", 30_000, adapting(make(100), *short), "ours, 1 x", adapting(make(10), *short))


@section
def scaling():
    """Ten times the samples, or ten records, against one. The ratio is of the time for a sample."""

    def plant(samples):
        x = noise(samples)
        return x, lfilter([0.3], [1, -0.7], np.tanh(lfilter([0.4], [1, -1.2, 0.6], x))) + 1e-3 * noise(samples)

    for name, job, samples in (
        ("`NLMS(64).fit`", lambda records: tw.NLMS(64).fit(records=records), 50_000),
        ("`WienerHammerstein.fit`", lambda records: tw.WienerHammerstein((16, 16)).fit(records=records), 20_000),
        ("`StateSpace.fit`", lambda records: tw.StateSpace(3, 1).fit(records=records), 20_000),
        ("`identify`", lambda records: tw.identify(records=records), 2000),
    ):
        sets = [plant(samples)], [plant(10 * samples)], [plant(samples) for _ in range(10)]
        one, *others = 1e6 * least_times(*(partial(job, records) for records in sets), rounds=2) / samples
        for kind, time_taken in zip(("10 x the samples", "10 records"), others, strict=True):
            row(f"{name}, {kind}", time_taken / 10, f"ours, {samples:,} samples", one, 1, "us")


@section
def channels():
    x, d = noise((200_000, 2)), noise((200_000, 2))
    mono = peers.c_lms(x[:, 0].copy(), d[:, 0].copy(), 512, 0.5)
    race(
        "NLMS, 2 x 2 paths of 256 taps",
        len(x),
        adapting(tw.NLMS(256), x, d),
        "C, 512 taps twice",
        lambda: (mono(), mono()),
    )


@section
def outputs():
    """Eight outputs against one, on the same inputs."""
    for name, f, inputs, target in (
        ("RLS, 32 taps", tw.RLS(32), 1, 1 / 2),
        ("RLS, 2 inputs of 32 taps", tw.RLS(32), 2, 1 / 2),
        ("NLMS, 256 taps", tw.NLMS(256), 1, None),
        ("FrequencyDomainFilter, 4096 taps", tw.FrequencyDomainFilter(4096), 1, None),
    ):
        x = noise((100_000, inputs))
        d = lfilter(noise(8), 1, x @ noise((inputs, 8)), axis=0) + 1e-3 * noise((len(x), 8))
        race(f"{name}, 8 outputs", len(x), adapting(f, x, d), "ours, 1 output", adapting(f, x, d[:, 0].copy()), target)


@section
def control():
    """What a live program does between its calls."""
    x, d = record(200_000)
    f, whole = tw.NLMS(256), adapting(tw.NLMS(256), x, d)
    for name, mask in (("talk spurts", np.repeat(noise(100) > 0, 2000)), ("half at random", noise(len(x)) > 0)):
        race(
            f"NLMS, 256 taps, `learn` mask: {name}",
            len(x),
            partial(f.adapt, x, d, learn=mask),
            "ours, no mask",
            whole,
            1 / 1.3,
        )
    pairs, network = list(zip(x[:10_000], np.tanh(x[:10_000]), strict=True)), tw.WienerHammerstein((4, 8))
    network.adapt(x, np.tanh(x) + 1e-3 * noise(len(x)))
    single, settled = (in_turn([partial(each.adapt, *pair) for pair in pairs]) for each in (tw.NLMS(256), network))
    race("A settled network, 4 + 8 taps, calls of 1", len(pairs), settled, "ours, NLMS", single, 1 / 2.5)
    steps = in_turn([partial(setattr, f, "step", step) for step in np.linspace(0.1, 1, len(pairs)).tolist()])
    race("Setting `step`", len(pairs), steps, "ours, a call of 1", single, 1 / 5)


@section
def rules():
    for taps in (64, 256, 2048):
        x, d = record(samples_for(16 * taps))
        for name, f, theirs in (
            ("IPNLMS", tw.IPNLMS(taps, scale=None), peers.c_ipnlms(x, d, taps, 0.5)),
            (
                "Affine projection of order 4",
                tw.AffineProjection(taps, scale=None),
                peers.c_projection(x, d, taps, 0.25),
            ),
        ):
            race(f"{name}, {taps} taps", len(x), adapting(f, x, d), "C", theirs, 2 if taps >= 256 else None, same=True)


@section
def others():
    """What has no target. Each peer is the nearest thing there is."""
    x, d = record(100_000)
    gain = 7 * x + noise(len(x))
    race("LogFilter", len(x), adapting(tw.LogFilter(), x, gain), "Python", peers.python_log(x[:5000], gain), None, 5000)
    for taps in (4096, 65536):
        theirs = peers.c_lms(x[:5000], d[:5000], taps, 0.5)
        ours = adapting(tw.FrequencyDomainFilter(taps), x, d)
        race(f"FrequencyDomainFilter, {taps} taps", len(x), ours, "C, NLMS", theirs, None, 5000)
    exact, wan = (
        adapting(tw.FIRNetwork((1, 4, 3, 1), (8, 4, 2), rule=tw.Gradient(reading=reading), starts=1), x, d)
        for reading in ("exact", "wan")
    )
    race("FIRNetwork (1, 4, 3, 1), exact", len(x), exact, "ours, Wan's form", wan)

    def theory():
        return tw.theory.log_filter(gain=7, step=0.003, initial_log=0.1j, samples=1000)

    def trials():
        return tw.ensemble(
            tw.LogFilter(initial_log=0.1j), tw.experiments.LinearPlant(7), trials=1000, samples=1000, jobs=1
        )

    race("theory.log_filter", 1000, theory, "ours, 1,000 trials", trials)


@section
def start():
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "NUMBA_CACHE_DIR": folder}
        np.savetxt(table := f"{folder}/x.csv", np.c_[record(2000)], delimiter=",")
        tw.NLMS(8).save(model := f"{folder}/model.json")

        def python(*arguments):
            return lambda: subprocess.run(
                [sys.executable, *arguments], env=environment, check=True, capture_output=True
            )

        example = Path(__file__).parents[1] / "examples" / "amplifier.csv"
        cold = least_times(python("-m", "tapwise", "identify", example), rounds=1)[0]
        row("`identify` on the example, first run", cold, "the allowance", 20, 1, "s")
        for name, call, allowance in (("`NLMS`", "NLMS(8)", 5), ("`EchoCanceller`", "EchoCanceller(16000)", 6.5)):
            cold = least_times(python("-c", f"import tapwise as tw; tw.{call}.adapt(0.1, 0.1)"), rounds=1)[0]
            row(f"{name}, first use", cold, "the allowance", allowance, 1, "s")
        imports = python("-c", "import numba, scipy.linalg")
        for name, arguments, target in (
            ("--help", ["--help"], None),
            ("apply", ["apply", model, table, "--input", "1", "-o", f"{folder}/y.csv"], 0.5),
            ("adapt", ["adapt", table, "--resume", model, "-o", f"{folder}/y.csv"], 0.5),
        ):
            times = 1e3 * least_times(python("-m", "tapwise", *arguments), imports)
            row(f"`tapwise {name}`", times[0], "importing Numba and SciPy", times[1], target, "ms")


if __name__ == "__main__":
    print("| Work | Ours | Peer | Theirs | Speed ratio | Target |\n|---|--:|---|--:|--:|---|")
    with threadpool_limits(1):
        for name in sys.argv[1:] or SECTIONS:
            generator = np.random.default_rng(0)  # so that a section alone has the signals of a whole run
            SECTIONS[name]()
