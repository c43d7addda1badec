"""Each kind of filter and its exported object, taken through the same change of plant, silence, click and pause.

Every scene returns the object's results and weights, each beside Python's.
"""

import itertools

import numpy as np
from channels import qam, transmit, with_offset
from objects import Call, Program, numbers
from scipy.signal import lfilter

import tapwise as tw

BEFORE, AFTER, PATH = [0.8, -0.4, 0.2], [0.3, 0.6, -0.2], np.array([0, 0, 0.9, 0.4, -0.2])
SAMPLES = 6000


def blocks(start, stop, sizes=(1, 7, 160, 256, 33)):
    for size in itertools.cycle(sizes):
        if start >= stop:
            return
        yield slice(start, min(start + size, stop))
        start += size


def signals(dtype, inputs=1, outputs=1, curve=lambda s: s, paths=(BEFORE, AFTER), click=30, offset=0):
    """All are rounded to single precision, so that the object is given the same numbers."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(SAMPLES, inputs, 2)) @ ([1, 1j] if np.dtype(dtype).kind == "c" else [1, 0])
    x[3500:4000] = 0
    mixed = x @ rng.uniform(0.5, 1, (inputs, outputs))
    d = curve(np.where(np.arange(SAMPLES)[:, None] < 2500, *(lfilter(path, 1, mixed, axis=0) for path in paths)))
    d += 1e-3 * rng.normal(size=d.shape)
    x[4500] += click
    d[4800] += click
    single = np.complex64 if np.iscomplexobj(x) else np.float32
    return (signal.astype(single).astype(dtype) for signal in (x + offset, d + offset))


def learning(part):
    return not 5200 <= part.start < 5600


def adapting(
    f, folder, toolchain, x, d, start=1000, weights=lambda f: f.weights, sizes=(1, 7, 160, 700, 33), **options
):
    f.adapt(x[:start], d[:start])
    program, parts = Program(f, folder, toolchain, **options), list(blocks(start, len(x), sizes))
    errors, flags = [], []
    for part in parts:
        errors.append(f.adapt(x[part], d[part], learn=None if learning(part) else False).error)
        flags.append(getattr(f, "near_end_talking", False))
    outcome = program(
        [Call(x[p], d[p], numbers(e, float).size, learning(p)) for p, e in zip(parts, errors, strict=True)]
    )
    assert not any(outcome.statuses) and outcome.flags == flags
    return compared(outcome.results, errors, outcome.weights, weights(f))


def compared(results, expected, weights, expected_weights):
    return (np.concatenate(results), numbers(np.concatenate(expected), float)), (
        weights,
        numbers(expected_weights, float),
    )


def linear(make, dtype=np.float32, start=1000, **scene):
    return lambda folder, toolchain: adapting(make(), folder, toolchain, *signals(dtype, **scene), start)


def one_tap(make, dtype=np.float32):
    return linear(make, dtype, paths=([0.8], [0.3]), click=5)


def nonlinear(make, dtype=np.float32):
    """Python's later races stay behind, so the filter is one without them."""

    def weights(f):
        return f._leader().structure.weights

    return lambda folder, toolchain: adapting(
        make(), folder, toolchain, *signals(dtype, curve=np.tanh, click=5), weights=weights
    )


def control(make, inputs=1, path=PATH):
    def scene(folder, toolchain):
        taps = np.array(path, ndmin=3)
        f, (x, d) = (
            make(path),
            signals(np.float32, inputs, len(taps), paths=[np.r_[0, 0, 0, p] for p in (BEFORE, AFTER)]),
        )
        drives, calls, error = np.zeros((SAMPLES + 8, taps.shape[1])), [], None
        for part in blocks(0, SAMPLES):
            if part.start >= 1000 and not calls:
                program, start = Program(f, folder, toolchain), part.start
            if part.start >= 1000:
                calls.append(Call(x[part], error, len(x[part]) * taps.shape[1], learning(part)))
            first = np.zeros((0, len(taps)), np.float32)
            heard = first if error is None else error if learning(part) else None
            drives[8:][part] = f.control(x[part], heard).reshape(len(x[part]), -1)
            past = np.stack([drives[8 - k :][part] for k in range(taps.shape[2])], axis=2)
            error = (d[part] - np.einsum("tdk,ndk->nt", taps, past)).astype(np.float32)
        outcome = program(calls)
        assert not any(outcome.statuses)
        return compared(outcome.results, [drives[8 + start :]], outcome.weights, f.weights)

    return scene


def call(rate=8000):
    """The delay jumps, a talker joins in, and the loudspeaker falls silent and clicks."""
    rng, time = np.random.default_rng(0), np.arange(7 * rate) / rate
    far = lfilter([0.1], [1, -0.7], rng.normal(size=len(time))) * (np.sin(9 * time) > -0.7) * (abs(time - 5.2) > 0.2)
    far[6 * rate] = 1
    room = rng.normal(size=200) * 0.2 * np.exp(-np.arange(200) / 40)
    early, late = (lfilter(np.r_[np.zeros(lag), room], 1, np.tanh(far)) for lag in (300, 900))
    voice = sum(np.sin(2 * np.pi * 170 * k * time) / k for k in range(1, 12)) * 0.1 * (abs(time - 2.2) < 0.4)
    microphone = np.where(time < 3.5, early, late) + voice + 1e-4 * rng.normal(size=len(time))
    return far.astype(np.float32), microphone.astype(np.float32)


def echo(folder, toolchain):
    f = tw.EchoCanceller(8000, tail=0.064, suppress=True)
    return adapting(f, folder, toolchain, *call(), sizes=(80, 1, 700))


def equaliser(folder, toolchain):
    """Trained in Python and then in the object. After a silence it finds another channel blind."""
    rng, points = np.random.default_rng(0), qam(16)
    sent = rng.choice(points, SAMPLES)
    first, second = (transmit(rng, sent, np.array(path), 28) for path in ([0.3j, 1, 0.8, -0.2], [1, 0.9, 0.2j, 0.3j]))
    x = with_offset(np.r_[first[:3000], np.zeros(500), second[3500:]], 1e-3).astype(np.complex64)
    x[2000] = 100
    known = np.where(np.arange(SAMPLES) < 300, sent, np.nan).astype(np.complex64)
    f = tw.Equaliser(points, taps=15, feedback=1)
    f.equalise(x[:201], known[:100])
    program, calls, outputs, flags = Program(f, folder, toolchain), [], [], []
    for part in blocks(201, len(x)):
        training, learn = known[part.start // 2 : part.stop // 2], part.start < 11_000
        outputs.append(f.equalise(x[part], training, learn=learn).output)
        calls.append(Call(x[part], training, 2 * len(outputs[-1]), learn))
        flags.append(f.locked)
    outcome = program(calls)
    assert outcome.statuses == [len(output) for output in outputs]
    # Without a lock, rounding decides some decisions, and from then on the two differ until the next lock.
    assert np.mean(np.equal(outcome.flags, flags)) > 0.95 and flags[-1] and not all(flags[10:])
    chosen = [k for k, part in enumerate(blocks(201, len(x))) if not 3000 < part.stop < 9000]
    return compared([outcome.results[k] for k in chosen], [outputs[k] for k in chosen], outcome.weights, f.weights)


PATHS = np.array([[PATH, 0.3 * PATH[::-1]], [-0.2 * PATH, PATH]])
SCENES = {
    "NLMS": linear(lambda: tw.NLMS(19, delay=1), start=0, paths=([0, *BEFORE], [0, *AFTER])),
    "RLS": linear(lambda: tw.RLS(11, forgetting=0.99, delay=-3, bias=True), outputs=2, offset=20),
    "FrequencyDomainFilter": linear(lambda: tw.FrequencyDomainFilter(41, block=18), start=0),
    "LogFilter": one_tap(lambda: tw.LogFilter(2, step=0.02), np.complex64),
    "WienerHammerstein": nonlinear(lambda: tw.WienerHammerstein((3, 2), starts=1, scale=None), float),
    "StateSpace": nonlinear(lambda: tw.StateSpace(2, 1, starts=1, scale=None), float),
    "control": control(lambda path: tw.NLMS(12, through=path)),
    "EchoCanceller": echo,
    "Equaliser": equaliser,
    # Those from here on are left to benchmarks/object_files.py, since each takes seconds to compile.
    "LMS": linear(lambda: tw.LMS(5, step=0.01), click=5),
    "NLMS, complex with several channels": linear(lambda: tw.NLMS(9), np.complex64, inputs=2, outputs=2),
    "NLMS, double with a bias": linear(lambda: tw.NLMS(9, bias=True), float, start=0),
    "RLS, fresh": linear(lambda: tw.RLS(7, forgetting=0.99), start=0),
    "AffineProjection": linear(lambda: tw.AffineProjection(6), start=0),
    "IPNLMS": linear(lambda: tw.IPNLMS(9), start=0),
    "FIRFilter": linear(
        lambda: tw.FIRFilter(7, rule=tw.Gradient(loss="log-cosh", vary="mathews", leakage=1e-5)), start=0
    ),
    "ProductFilter": one_tap(lambda: tw.ProductFilter(3, step=0.01)),
    "FIRNetwork under Gradient": nonlinear(
        lambda: tw.FIRNetwork((1, 2, 1), (4, 2), rule=tw.Gradient(0.1), starts=1, scale=None)
    ),
    "StateSpace under Gradient": nonlinear(lambda: tw.StateSpace(2, 1, rule=tw.Gradient(0.02), starts=1, scale=None)),
    "control with several channels": control(lambda path: tw.NLMS(12, through=path, delay=1), 2, PATHS),
    "control by RLS": control(lambda path: tw.RLS(12, forgetting=0.995, through=path)),
}


def mismatch_db(ours, theirs):
    return 10 * np.log10(np.sum((ours - theirs) ** 2) / np.sum(theirs**2) + 1e-30)
