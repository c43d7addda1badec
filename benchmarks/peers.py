"""What speed.py races against. Peers return their errors where they can, so that a race can be seen to be fair."""

import cmath
import ctypes
import ctypes.util
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.interpolate import BSpline
from scipy.signal import lfilter

HAS_LIQUID = ctypes.util.find_library("liquid") is not None


@functools.cache
def library(avx512=True):
    source = Path(__file__).with_name("textbook.c")
    flags = ["-O3", "-march=native", "-ffast-math", "-w", *([] if avx512 else ["-mno-avx512f"])]
    liquid = (["-DLIQUID"], ["-lliquid"]) if HAS_LIQUID else ([], [])
    with tempfile.TemporaryDirectory() as folder:
        # Linked without -ffast-math, which would switch denormals off for the whole process.
        subprocess.run(["gcc", *flags, *liquid[0], "-fPIC", "-c", source, "-o", f"{folder}/c.o"], check=True)
        subprocess.run(["gcc", "-shared", f"{folder}/c.o", "-o", f"{folder}/c.so", "-lm", *liquid[1]], check=True)
        return ctypes.CDLL(f"{folder}/c.so")


def call(name, *arguments):
    from tapwise.engine.registers import REGISTER_BYTES

    function = getattr(library(REGISTER_BYTES == 64), name)
    function.restype = ctypes.c_double
    kinds = {np.ndarray: lambda a: ctypes.c_void_p(a.ctypes.data), float: ctypes.c_double}
    return function(*(kinds.get(type(argument), ctypes.c_long)(argument) for argument in arguments))


def padded(x, zeros):
    return np.r_[np.zeros(zeros, x.dtype), x]


def c_lms(x, d, taps, step, normalised=True):
    e, x = np.empty_like(d), padded(x, taps - 1)
    return lambda: (call(f"lms_{x.dtype}", x, d, e, np.zeros(taps, x.dtype), len(d), taps, step, normalised), e)[1]


def c_option(name, x, d, taps, step):
    e, x = np.empty_like(d), padded(x, taps)
    return lambda: (call(f"nlms_{name}", x, d, e, np.zeros(taps), len(d), taps, step), e)[1]


def c_ipnlms(x, d, taps, step):
    e, x = np.empty_like(d), padded(x, taps - 1)
    return lambda: (call("ipnlms", x, d, e, np.zeros(taps), len(d), taps, step), e)[1]


def c_projection(x, d, taps, step):
    e, x, d = np.empty_like(d), padded(x, taps + 2), padded(d, 3)
    return lambda: (call("projection", x, d, e, np.zeros(taps), len(e), taps, step), e)[1]


def c_rls(x, d, taps, forgetting):
    e, x = np.empty_like(d), padded(x, taps - 1)
    return lambda: (call("rls", x, d, e, np.zeros(taps), len(d), taps, forgetting), e)[1]


def c_cascade(x, d, first, second, window, step, kalman=False):
    e, x = np.empty_like(d), padded(x, len(first) + len(second))
    sizes, weights = (len(d), len(first), len(second)), np.r_[first[::-1], 0, 0, second[::-1], 0]
    return lambda: (call("cascade", x, d, e, weights.copy(), *sizes, window, step, kalman), e)[1]


def c_state_space(x, d, model, learn):
    (stage,), y = model.freeze().stages, np.empty_like(d)
    start = np.r_[stage.matrix.ravel(), stage.curves.parameters.ravel()]
    sizes = len(d), model.order, model.curves, model.activation.intervals, float(stage.span)
    return lambda: (call("state_space", x, d, y, start.copy(), *sizes, learn), y)[1]


def liquid_nlms(x, d, taps, step):
    e = np.empty_like(d)
    return lambda: (call("liquid_nlms", x, d, e, len(d), taps, step), e)[1]


def padasip(name, x, d, taps, **settings):
    from padasip import filters

    regressors = np.lib.stride_tricks.sliding_window_view(padded(x, taps - 1), taps).copy()
    return lambda: getattr(filters, f"Filter{name}")(taps, w="zeros", **settings).run(d, regressors)[1]


def pyroomacoustics(name, x, d, taps, **settings):
    from pyroomacoustics import adaptive

    def run():
        f = getattr(adaptive, name)(taps, **settings)
        for pair in zip(x, d, strict=True):
            f.update(*pair)

    return run


def scipy_cascade(model, x):
    """A Wiener-Hammerstein model with a spline, in NumPy and SciPy."""
    inner, outer = model.layers
    spline = inner.activation
    knots = np.arange(-3, spline.intervals + 4) * 2 * spline.span / spline.intervals - spline.span
    curve = BSpline(knots, inner.parameters[0], 3)

    def run():
        s = lfilter(inner.taps[0, 0], 1, x) + inner.biases[0]
        inside = s.clip(-spline.span, spline.span)
        z, beyond = curve(inside), np.flatnonzero(s != inside)
        z[beyond] += curve(inside[beyond], 1) * (s[beyond] - inside[beyond])
        return lfilter(outer.taps[0, 0], 1, z) + outer.biases[0]

    return run


def python_log(x, d, step=0.003):
    def run():
        log = 1j
        for sample, target in zip(x.tolist(), d.tolist(), strict=False):
            gain = cmath.exp(log)
            log += step * sample * gain.conjugate() * (target - sample * gain)

    return run
