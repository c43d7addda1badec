"""Run by test_compiler.py with NUMBA_BOUNDSCHECK=1: each part once, then deliberate overruns."""

import numpy as np
import pytest

import tapwise as tw
from tapwise.engine.kernel import Kernel
from tapwise.engine.vectors import dot, span

x = np.random.default_rng(0).normal(size=(3000, 2))
d = x[:, 0] + 0.5 * np.roll(x[:, 0], 1)
wan = tw.Gradient(reading="wan", window=2)
for f, signal in (
    (tw.NLMS(3, bias=True), x[:, 0]),
    (tw.NLMS(13), x),
    (tw.RLS(11, forgetting=0.99), x),
    (tw.WienerHammerstein((11, 3), starts=1), x[:, 0]),
    (tw.AffineProjection(5), x),
    (tw.IPNLMS(5), x),
    (tw.FrequencyDomainFilter(40, block=16), x[:, 0]),
    (tw.WienerHammerstein((2, 3), starts=2), x),
    (tw.WienerHammerstein((2, 3), branches=2, activation=tw.ScaledTanh(0.1), rule=wan), x),
):
    error = np.r_[f.adapt(signal[:1001], d[:1001]).error, f.adapt(signal[1001:], d[1001:]).error]
    assert np.mean(error[-300:] ** 2) < 0.05, f
    assert np.mean((f.predict(signal) - d)[1:] ** 2) < 0.05, f


@Kernel
def overrun(a, start, length):
    return dot(span(a, start, length), span(a, 0, 4))


assert overrun(np.ones(8), 4, 4) == 4
for arguments in ((5, 4), (-1, 4), (0, 5)):
    with pytest.raises(IndexError):
        overrun(np.ones(8), *arguments)
print("the checks bite")
