"""Random plants: how often the nonlinear filters stall, how soon they converge, and how they track.

python benchmarks/plants.py [--seed N] [--jobs N]
"""

import argparse

import numpy as np
import records
from scipy.signal import lfilter

import tapwise as tw
from tapwise.experiments import CascadePlant, first_crossing, windowed_nmse

WINDOW = 500


def report(case, value, relation, target, unit):
    met = value <= target if relation == "<=" else value >= target
    print(f"{case:<62}{value:>9.1f} {unit:<8} target {relation} {target:<6g} {'met' if met else 'MISSED'}", flush=True)


def milestones(trial):
    """The last window's NMSE, and the samples taken to -25 and -40 dB."""
    curve = windowed_nmse(trial.error, trial.d, WINDOW)
    return curve[-1], first_crossing(curve, -25, WINDOW), first_crossing(curve, -40, WINDOW)


def outcomes(f, plant, options, **sizes):
    return tw.ensemble(f, plant, score=milestones, **sizes, **options).scores.T


def defaults(options):
    final, _, _ = outcomes(tw.WienerHammerstein((5, 10)), CascadePlant(), options, trials=200, samples=8000)
    report("200 plants of 5 + 10 taps, defaults: share ending above -20 dB", 100 * np.mean(final > -20), "<=", 3, "%")
    report("  median end", np.median(final), "<=", -55, "dB")


def speed(options):
    f = tw.WienerHammerstein((5, 10), activation=tw.LinearTanh())
    _, _, times = outcomes(f, CascadePlant(), options, trials=200, samples=8000)
    report("LinearTanh, 200 plants of 5 + 10 taps: median time to -40 dB", np.median(times), "<=", 1100, "samples")
    f = tw.WienerHammerstein((50, 10), activation=tw.LinearTanh())
    _, times, _ = outcomes(f, CascadePlant((50, 10)), options, trials=100, samples=8000)
    report("LinearTanh, 100 plants of 50 + 10 taps: median time to -25 dB", np.median(times), "<=", 3500, "samples")


def long_filters(options):
    for starts in (8, 16):
        f = tw.WienerHammerstein((50, 10), starts=starts)
        final, _, _ = outcomes(f, CascadePlant((50, 10)), options, trials=100, samples=14_000)
        print(f"100 plants of 50 + 10 taps, starts={starts}: {np.mean(final > -20):.0%} end above -20 dB")


def long_first_filter(generator, samples):
    """A decaying filter of 50 taps, tanh and 10 taps, with noise 50 dB down."""
    first, x = generator.normal(size=50) * np.exp(-np.arange(50) / 15), generator.normal(size=samples)
    clean = lfilter(generator.normal(size=10), 1, np.tanh(lfilter(first / np.linalg.norm(first), 1, x)))
    return x, clean + 10**-2.5 * clean.std() * generator.normal(size=samples)


def stalls(options):
    final, _, _ = outcomes(tw.WienerHammerstein((50, 10)), long_first_filter, options, trials=400, samples=30_000)
    report("400 plants with a long first filter: share ending above -30 dB", 100 * np.mean(final > -30), "<=", 2.5, "%")


def depth(options):
    plant, sizes = CascadePlant((4, 4, 4), drive=1.0), {"trials": 40, "samples": 20_000}
    shallow, _, _ = outcomes(tw.WienerHammerstein((7, 7)), plant, options, **sizes)
    deep, _, _ = outcomes(tw.FIRNetwork((1, 1, 1, 1), (4, 4, 4)), plant, options, **sizes)
    report("40 plants of two curves: median gain of two hidden layers", np.median(shallow - deep), ">=", 6, "dB")
    print(f"  median ends {np.median(shallow):.1f} and {np.median(deep):.1f} dB; "
          f"6 dB gained on {np.mean(shallow - deep >= 6):.0%} of the plants")  # fmt: skip


def channel(options):
    file = records.FOLDER / "small" / "mimotestbed8K.dat"
    if not file.exists():
        print(f"The time-varying channel is skipped: {file} is absent")
        return
    x, d = np.loadtxt(file, delimiter=",").T
    error = tw.WienerHammerstein((1, 4), rule=tw.Kalman(drift=1e-3)).adapt(x, d).error
    report("Time-varying channel, drift=1e-3: online MSE", 10 * np.log10(np.mean(error[1000:] ** 2)), "<=", -15, "dB")


def change(options):
    before, after, stretch = 1_000_000, 50_000, 10_000
    plant = CascadePlant(noise_power=1e-3)

    def switching(generator, samples):
        return tuple(map(np.concatenate, zip(plant(generator, before), plant(generator, after), strict=True)))

    def excess(trial):
        old, new = trial.error[before - stretch : before], trial.error[-stretch:]
        return 10 * np.log10(np.mean(new**2) / np.mean(old**2))

    f = tw.WienerHammerstein((5, 10))
    gaps = tw.ensemble(f, switching, trials=20, samples=before + after, score=excess, **options).scores
    report("20 changes of plant after 1e6 samples: median excess 50,000 on", np.median(gaps), "<=", 6, "dB")
    print(f"  within 6 dB on {np.mean(gaps <= 6):.0%} of the plants; the worst is {gaps.max():.1f} dB above")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    for row in (defaults, speed, long_filters, stalls, depth, channel, change):
        row(vars(parser.parse_args()))
