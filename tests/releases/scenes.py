"""Filters caught at every stage of their lives, for the files that each release must go on opening.

To add a format's files, run this with that release installed: `python scenes.py FOLDER`.
"""

import gzip
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import tapwise as tw

PIECES, PROBE = (100, 500, 2000, 6000), 120


def white(shape, seed):
    return np.random.RandomState(seed).normal(size=shape)  # NumPy keeps this stream the same for ever


def linear(samples):
    x = white(samples, 0)
    return x, lfilter([0.8, -0.4, 0.2], 1, x) + 1e-3 * white(samples, 1)


def offset(samples):
    x, d = linear(samples)
    return 500 + x, d - 80


def single(samples):
    return tuple(signal.astype(np.float32) for signal in linear(samples))


def unlike_units(samples):
    x, d = linear(samples)
    other = white(samples, 2)
    return np.c_[x, 1e-3 * other], d + lfilter([0.3, 0.6], 1, other)


def two_by_two(samples):
    x, d = unlike_units(samples)
    return x + np.array([40, 0]), np.c_[d + 9, 100 * linear(samples)[1]]


def one_by_two(samples):
    x, d = linear(samples)
    return x, np.c_[1e-4 * d, np.roll(d, 1)]


def saturating(samples):
    x = white(samples, 0)
    return x, lfilter([0.6, 0.4], 1, np.tanh(lfilter([0.8, 0.5], 1, x))) + 1e-3 * white(samples, 1)


def changing(samples):
    x, d = saturating(samples)
    return x, np.where(np.arange(samples) < 6000, d, -np.roll(d, 1))


def radio(samples):
    s = lfilter([1, 0.3j], 1, x := white((samples, 2), 0) @ [0.7, 0.7j])
    return x, s / np.sqrt(1 + abs(s) ** 2 / 3) + 1e-3 * white(samples, 1)


def gain(samples):
    return white(samples, 0), 0.7 * white(samples, 0) + 1e-3 * white(samples, 1)


def call(samples):
    x = 0.1 * lfilter([1], [1, -0.6], white(samples, 0))
    return x, lfilter(np.r_[np.zeros(300), 0.6, 0.2, -0.1], 1, x) + 1e-4 * white(samples, 1)


def network(**settings):
    return tw.WienerHammerstein((2, 3), **{"activation": tw.Spline(6), "starts": 3, **settings})


def adapted(make, *arguments, **settings):
    def learn(x, d):
        f = make(*arguments, **settings)
        f.adapt(x, d)
        return f

    return learn


class Scene(NamedTuple):
    learn: Callable
    signals: Callable
    stop: int  # where the filter is saved

    def future(self, f):
        """The error power in dB over ever longer pieces of the signals that follow."""
        x, d = self.signals(self.stop + PIECES[-1])
        pieces = np.split(f.adapt(x[self.stop :], d[self.stop :]).error, PIECES[:-1])
        return [float(10 * np.log10(np.mean(abs(piece) ** 2))) for piece in pieces]

    def prediction(self, f):
        y = f.predict(self.signals(PROBE + 400)[0])[-PROBE:]
        return np.stack([y.real, y.imag]).tolist()


SCENES = {
    "nlms-young": Scene(adapted(tw.NLMS, 8), linear, 37),
    "nlms-single": Scene(adapted(tw.NLMS, 8, delay=-2), single, 900),
    "nlms-textbook": Scene(adapted(tw.NLMS, 8, scale=None), linear, 900),
    "nlms-before-offsets": Scene(adapted(tw.NLMS, 8, bias=True), offset, 200),
    "nlms-offsets": Scene(adapted(tw.NLMS, 8, bias=True), offset, 900),
    "nlms-mid-trial": Scene(adapted(tw.NLMS, 8), unlike_units, 350),
    "nlms-balanced": Scene(adapted(tw.NLMS, 8), unlike_units, 3000),
    "nlms-two-by-two": Scene(adapted(tw.NLMS, 4, bias=True), two_by_two, 3000),
    "rls-offsets": Scene(adapted(tw.RLS, 8, bias=True), offset, 900),
    "rls-mid-trial": Scene(adapted(tw.RLS, 4), unlike_units, 350),
    "rls-balanced": Scene(adapted(tw.RLS, 4), unlike_units, 3000),
    "rls-two-outputs": Scene(adapted(tw.RLS, 4), one_by_two, 900),
    "rls-two-by-two": Scene(adapted(tw.RLS, 4, bias=True), two_by_two, 3000),
    "rls-two-by-two-mid-trial": Scene(adapted(tw.RLS, 4, bias=True), two_by_two, 600),
    "rls-fitted": Scene(lambda x, d: tw.RLS(8, bias=True).fit(x, d), offset, 900),
    "sign-data": Scene(adapted(tw.FIRFilter, 8, tw.Gradient(sign_data=True, loss="sign")), linear, 900),
    "mathews": Scene(adapted(tw.FIRFilter, 8, tw.Gradient(vary="mathews")), linear, 900),
    "projection-balanced": Scene(adapted(tw.AffineProjection, 8), unlike_units, 3000),
    "frequency-domain-mid-trial": Scene(adapted(tw.FrequencyDomainFilter, 32, block=16), unlike_units, 350),
    "frequency-domain-balanced": Scene(adapted(tw.FrequencyDomainFilter, 32, block=16), unlike_units, 5003),
    "network-listening": Scene(adapted(network), saturating, 50),
    "network-mid-race": Scene(adapted(network), saturating, 350),
    "network-settled": Scene(adapted(network), saturating, 5500),
    "network-challenged": Scene(adapted(network), changing, 8500),
    "network-gradient": Scene(adapted(network, rule=tw.Gradient(reading="wan")), saturating, 700),
    "network-textbook": Scene(adapted(network, scale=None, starts=1), saturating, 900),
    "network-complex": Scene(adapted(network, conjugate=True, starts=1), radio, 900),
    "network-fitted": Scene(lambda x, d: network(delay=-1).fit(x, d), saturating, 2000),
    "identified": Scene(lambda x, d: tw.identify(x, d, effort=0.05).model, saturating, 2000),
    "identified-linear": Scene(lambda x, d: tw.identify(x, d, branches=0).model, offset, 2000),
    "product": Scene(adapted(tw.ProductFilter, 2, 0.02), gain, 300),
    "echo-young": Scene(adapted(tw.EchoCanceller, 8000, tail=0.05), call, 1500),
    "echo-settled": Scene(adapted(tw.EchoCanceller, 8000, tail=0.05), call, 12_001),
    # From format 2 on.
    "echo-suppressing": Scene(adapted(tw.EchoCanceller, 8000, tail=0.05, suppress=True), call, 4001),
    "state-space-mid-race": Scene(adapted(lambda: tw.StateSpace(2, 1, starts=3)), saturating, 900),
    "state-space-fitted": Scene(lambda x, d: tw.StateSpace(2, 1).fit(x, d), saturating, 2000),
    "filtered-x": Scene(adapted(tw.NLMS, 8, through=[1, 0.3]), linear, 900),
    "network-through": Scene(adapted(network, through=[1, 0.3]), saturating, 5500),
}


def write(folder):
    expected = {}
    for name, scene in SCENES.items():
        x, d = scene.signals(scene.stop + PIECES[-1])
        f = scene.learn(x[: scene.stop], d[: scene.stop])
        f.about["scene"] = {"name": name, "real": [1.5], "imag": None}
        with tempfile.TemporaryDirectory() as scratch:
            f.save(file := Path(scratch) / "model.json")
            (folder / f"{name}.json.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))
        expected[name] = {"prediction": scene.prediction(f), "future": scene.future(f)}
    (folder / "expected.gz").write_bytes(gzip.compress(json.dumps(expected).encode(), mtime=0))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
