"""The textbook equations (`scale=None`) against a peer. padasip keeps its taps in reverse order."""

import numpy as np
import pytest
from padasip import filters
from signals import noise, path, through

import tapwise as tw

TAPS = 7


def gradient(step, normalised=False, **options):
    return tw.FIRFilter(TAPS, rule=tw.Gradient(step, normalised=normalised, **options), scale=None)


PAIRS = {
    "LMS": (tw.LMS(TAPS, step=0.03), {"mu": 0.03}),
    "NLMS": (tw.NLMS(TAPS, step=0.7, regulariser=0.02), {"mu": 0.7, "eps": 0.02}),
    "LMF": (gradient(0.005, loss="fourth"), {"mu": 0.005}),
    "NLMF": (gradient(0.1, True, loss="fourth"), {"mu": 0.1}),
    "SSLMS": (gradient(0.01, loss="sign", sign_data=True), {"mu": 0.01}),
    "NSSLMS": (gradient(0.1, True, loss="sign", sign_data=True), {"mu": 0.1}),
    "Llncosh": (gradient(0.02 * 3, loss="log-cosh", width=1 / 3), {"mu": 0.02, "lambd": 3}),
    "GMCC": (gradient(2 * 0.1 * 0.2, loss="correntropy", width=0.4**-0.5), {"mu": 0.1, "lambd": 0.2}),
    "GNGD": (gradient(0.8, True, vary="gngd", vary_rate=0.1, regulariser=1.0), {"mu": 0.8, "eps": 1, "ro": 0.1}),
    "VSLMS_Mathews": (gradient(0.02, vary="mathews", vary_rate=2e-4), {"mu": 0.02, "ro": 2e-4}),
    "AP": (tw.AffineProjection(TAPS, 0.4, order=3, scale=None), {"mu": 0.4, "order": 3, "ifc": 0.001}),
    "RLS": (tw.RLS(TAPS, forgetting=0.98, regulariser=0.1), {"mu": 0.98, "eps": 0.1}),
}


def compare(ours, theirs):
    x = noise(200)
    d = through(path(TAPS), x, floor=0.05)
    regressors = np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(TAPS - 1), x], TAPS)
    np.testing.assert_allclose(ours.adapt(x, d).error, theirs.run(d, regressors)[1], atol=1e-9, rtol=0)
    np.testing.assert_allclose(ours.weights, theirs.w[::-1], atol=1e-9, rtol=0)


@pytest.mark.parametrize("name", PAIRS)
def test_agreement(name):
    ours, settings = PAIRS[name]
    compare(ours, getattr(filters, f"Filter{name}")(TAPS, w="zeros", **settings))


def test_generalised_correntropy():
    width = (3 * 0.2) ** (-1 / 3)
    ours = gradient(0.1 / width**2, loss="correntropy", width=width, exponent=3)
    compare(ours, filters.FilterGMCC(TAPS, w="zeros", mu=0.1, lambd=0.2, alpha=3))
