"""Predict a signal one step ahead: it is its own input, delayed by a sample.

The signal is the chaotic Henon map. Its next value is a parabola of its last, plus a share of the one
before, which two branches can learn and no linear filter can.
"""

import numpy as np

import tapwise as tw

series = np.zeros(6000)
for n in range(2, len(series)):
    series[n] = 1 - 1.4 * series[n - 1] ** 2 + 0.3 * series[n - 2]
series += 0.003 * np.random.default_rng(0).standard_normal(len(series))

predictors = {
    "linear": tw.RLS(taps=8, bias=True, delay=1),
    "nonlinear": tw.WienerHammerstein(taps=(2, 1), branches=2, delay=1),
}
for name, predictor in predictors.items():
    error = predictor.adapt(series, series).error
    print(f"{name}: {10 * np.log10(np.mean(error[-1000:] ** 2) / series.var()):.1f} dB")
