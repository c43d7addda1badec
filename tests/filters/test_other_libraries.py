"""The tables of docs/choosing.md, run as they are written: against padasip and pyroomacoustics, and against the
equations of MATLAB's manual."""

import re
from pathlib import Path

import numpy as np
import pytest
from padasip import filters
from scipy.signal import lfilter
from signals import nmse_db, noise, path, through

import tapwise as tw

TAPS = 7
X = noise(200)
D = through(path(TAPS), X, floor=0.05)
REGRESSORS = np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(TAPS - 1), X], TAPS)  # the newest sample last
MANUAL = (Path(__file__).parents[2] / "docs" / "choosing.md").read_text(encoding="utf-8")


def table(library, start):
    """The first pieces of code on each side, of the rows that start so."""
    lines = MANUAL.partition(f"| {library} | tapwise |")[2].partition("\n\n")[0]
    return re.findall(rf"^\| `({start}[^`]*)`[^|]*\| `([^`]*)`", lines, re.MULTILINE)


def gradient(step, **options):
    return tw.FIRFilter(TAPS, rule=tw.Gradient(step, **options), scale=None)


NAMES = {
    **{"n": TAPS, "length": TAPS, "mu": 0.01, "eps": 0.7, "ro": 2e-4, "order": 3, "ifc": 0.02, "lambd": 0.2},
    **{"alpha": 3, "w": (3 * 0.2) ** (-1 / 3), "lmbd": 0.98, "delta": 0.4, "tw": tw, "G": gradient},
    "P": lambda step, **options: gradient(step, normalised=False, **options),
}


def assert_same(f, errors, weights):
    np.testing.assert_allclose(f.adapt(X, D).error, errors, atol=1e-9, rtol=0)
    np.testing.assert_allclose(f.weights, weights, atol=1e-9, rtol=0)


def test_the_tables_are_found():
    assert len(table("padasip", "Filter")) == 12
    assert len(table("pyroomacoustics", r"\w+\(")) == 2
    assert len(table("MATLAB", r"(?:dsp\.\w+\(|Method=)")) == len(MATLAB)


@pytest.mark.parametrize(("theirs", "ours"), table("padasip", "Filter"))
def test_padasip(theirs, ours):
    names = NAMES | {"mu": 0.98} if "RLS" in theirs else NAMES
    peer = eval(theirs.removesuffix(")") + ', w="zeros")', {**vars(filters), **names})
    assert_same(eval(ours, {**names}), peer.run(D, REGRESSORS)[1], peer.w[::-1])


@pytest.mark.parametrize(("theirs", "ours"), table("pyroomacoustics", r"\w+\("))
def test_pyroomacoustics(theirs, ours):
    names = NAMES | {"mu": 0.5}
    peer, f = eval(theirs, {**vars(pytest.importorskip("pyroomacoustics").adaptive), **names}), eval(ours, names)
    for x_n, d_n in zip(X, D, strict=True):
        peer.update(x_n, d_n)
        f.adapt(x_n, d_n)
        np.testing.assert_allclose(f.weights, peer.w, atol=1e-4 if "RLS" in theirs else 1e-9)  # its RLS is float32


MATLAB = {  # the change in the weights, for the regressor u and the error e
    "LMSFilter": lambda u, e: 0.01 * e * u,
    "Normalized LMS": lambda u, e: 0.01 * e * u / (np.finfo(float).eps + u @ u),
    "Sign-Error": lambda u, e: 0.01 * np.sign(e) * u,
    "Sign-Data": lambda u, e: 0.01 * e * np.sign(u),
    "Sign-Sign": lambda u, e: 0.01 * np.sign(e) * np.sign(u),
}


@pytest.mark.parametrize("factor", [1, 0.95, 0.5, 1e-3, 0])
@pytest.mark.parametrize(("theirs", "ours"), table("MATLAB", r"(?:dsp\.\w+\(|Method=)"))
def test_matlab_over_its_whole_range_of_leakage(theirs, ours, factor):
    change, w, errors = next(change for name, change in MATLAB.items() if name in theirs), np.zeros(TAPS), []
    for u, target in zip(REGRESSORS[:, ::-1], D, strict=True):
        errors.append(target - w @ u)
        w = factor * w + change(u, errors[-1])
    assert_same(eval(ours.removesuffix(")") + f", leakage=1 - {factor})", {**NAMES}), errors, w)


def test_full_leakage_is_finite_in_single_precision():
    x = noise(2000, dtype=np.float32)
    f = tw.NLMS(16, leakage=1)
    assert abs(nmse_db(f.adapt(x, d := lfilter(path(), 1, x).astype(np.float32)).error, d)) < 1
