"""`StateSpace` at given sizes: python benchmarks/state_space.py [measured] [live] [plants] [peer]."""

import sys
import time
from pathlib import Path

import numpy as np
from dynamic import experiment

import tapwise as tw

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from feedback_plants import random_plant

F16_ORDERS = (8, 12, 16, 20, 24, 32)


def timed(work, *arguments, **options):
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def figures(errors):
    return " / ".join(f"{error:.3g}" for error in errors)


def f16_order(period=8192):
    """The input repeats, so fit three quarters of one period of the training record, and score the rest of it."""
    x, d = (signal[period : 2 * period] for signal in experiment("f16").records[0])
    cut = 3 * period // 4
    errors = {n: (tw.StateSpace(n).fit(x[:cut], d[:cut]).predict(x) - d)[cut:].std(0).mean() for n in F16_ORDERS}
    print("F-16, error on the rest of the period by order:", {n: round(float(error), 3) for n, error in errors.items()})
    return min(errors, key=errors.get)


def measured():
    print("| Record | Order, curves | Test error | Seconds | Largest pole |\n|---|---|--:|--:|--:|")
    for name, order, curves in (
        ("silverbox", 4, 2),
        ("silverbox", 2, 2),
        ("bouc_wen", 3, 4),
        ("ced", 3, 3),
        ("f16", None, 0),
    ):
        case, order = experiment(name), order or f16_order()
        f, seconds = timed(tw.StateSpace(order, curves).fit, records=case.records)
        print(f"| {name} | {order}, {curves} | {figures(case.errors(f))} | {seconds:.1f} | {abs(f.poles).max():.4f} |")


def live():
    case, errors, times = experiment("silverbox"), [], []
    ((x, d),) = case.records
    for seed in range(100, 120):
        f = tw.StateSpace(3, 2, seed=seed)
        times.append(timed(f.adapt, x, d)[1] / len(x))
        errors.append(case.errors(f)[0])
    print(
        f"Silverbox live, 20 seeds: {min(errors):.3f} to {max(errors):.3f} mV, {1e6 * np.median(times):.2f} us a sample"
    )


def plants(count=200, samples=4000):
    """Orders 1 to 6, one or two curves, and noise 40 dB down. The score is on a new input."""
    excess, peaks, times = [], [], []
    for seed in range(count):
        generator, order, curves = np.random.default_rng(seed), 1 + seed % 6, 1 + seed // 6 % 2
        plant, (x, new, noise) = random_plant(generator, order, curves), generator.normal(size=(3, samples))
        d, due = plant(x), plant(new)
        f, seconds = timed(tw.StateSpace(order, curves).fit, x, d + 0.01 * d.std() * noise)
        y = f.predict(new)
        excess.append(10 * np.log10(1 + np.mean((y - due)[100:] ** 2) / (0.01 * d.std()) ** 2))
        peaks.append(abs(y).max() / abs(due).max())
        times.append(seconds)
    print(
        f"{count} plants: {np.mean(np.array(excess) < 3):.1%} within 3 dB of the noise, "
        f"median {np.median(excess):.2f} dB, "
        f"worst {max(excess):.1f} dB; largest peak {max(peaks):.2f} times the plant's; median {np.median(times):.2f} s"
    )


def peer(samples=20_000, order=4, hidden=16):
    """jax-sysid's recurrent model, set up as in its own examples, on the start of the Silverbox's training record.

    It pins an older SciPy, so install it and flax in an environment of their own.
    """
    import flax.linen as nn
    import jax
    from jax_sysid.models import RNN

    jax.config.update("jax_enable_x64", True)

    class Layer(nn.Module):
        outputs: int

        @nn.compact
        def __call__(self, v):
            return nn.Dense(self.outputs)(nn.swish(nn.Dense(hidden)(v)))

    class StateLayer(Layer):
        outputs: int = order

    class OutputLayer(Layer):
        outputs: int = 1

    case = experiment("silverbox")
    x, d = (signal[:samples, None] for signal in case.records[0])
    model = RNN(order, 1, 1, FX=StateLayer, FY=OutputLayer, x_scaling=0.1)
    model.loss(rho_x0=1e-4, rho_th=1e-8)
    model.optimization(adam_epochs=1000, lbfgs_epochs=2000, iprint=-1)
    seconds = timed(model.fit, (d - d.mean()) / d.std(), (x - x.mean()) / x.std())[1]
    new, due, _, _ = case.tests[0]
    y = d.mean() + d.std() * np.ravel(model.predict(np.zeros(order), (new[:, None] - x.mean()) / x.std())[0])
    ours, our_seconds = timed(tw.StateSpace(order, 2).fit, x[:, 0], d[:, 0])
    for name, response, took in (("jax-sysid", y, seconds), ("tapwise", ours.predict(new), our_seconds)):
        error = 1e3 * np.sqrt(np.mean((response - due)[500:] ** 2))  # both start from rest, so not the transient
        print(f"{name}: {error:.3f} mV on the multisine, in {took:.1f} s")


if __name__ == "__main__":
    warm = np.random.default_rng(0).normal(size=300)
    tw.StateSpace(1, 1).fit(warm, np.tanh(warm)).adapt(warm, warm)
    tw.StateSpace(1, 1).adapt(warm, warm)
    tw.StateSpace(4, 2).fit(np.tile(warm, 30), np.tanh(np.tile(warm, 30)).cumsum())
    for section in sys.argv[1:] or ("measured", "live", "plants"):
        globals()[section]()
