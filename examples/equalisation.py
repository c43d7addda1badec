"""Undo a channel's echoes and carrier offset: train on 300 known 16-QAM symbols, then follow the decisions."""

import numpy as np
from matplotlib.figure import Figure

import tapwise as tw

TRAINING = 300

levels = np.array([-3, -1, 1, 3])
constellation = (levels[:, None] + 1j * levels).ravel()
generator = np.random.default_rng(0)
sent = generator.choice(constellation, 5000)

# Two samples a symbol, two echoes, a carrier offset of 0.002 cycles a symbol, and noise.
echoed = np.convolve(np.repeat(sent, 2), [1, 0, 0, 0.35 + 0.2j, 0, -0.25j])[: 2 * len(sent)]
noise = generator.normal(size=(len(echoed), 2)) @ [0.12, 0.12j]
received = echoed * np.exp(2j * np.pi * 0.001 * np.arange(len(echoed))) + noise

equaliser = tw.Equaliser(constellation, taps=31, samples_per_symbol=2)
output, symbols = equaliser.equalise(received, training=sent[:TRAINING])

unequalised = constellation[abs(received[::2, None] - constellation).argmin(1)]
print(f"symbols wrong without equaliser: {np.mean(unequalised != sent):.2%}")
print(f"symbols wrong with equaliser: {np.mean((symbols != sent[: len(symbols)])[TRAINING:]):.2%}")

figure = Figure(figsize=(7, 3.6), layout="constrained")
panels = ("received", received[::2], "#e8830c"), ("equalised", output, "#0b63b6")
for axes, (title, points, colour) in zip(figure.subplots(1, 2, sharex=True, sharey=True), panels, strict=True):
    axes.plot(points[TRAINING:].real, points[TRAINING:].imag, ".", color=colour, markersize=1.5)
    axes.set(title=title, xlabel="in phase", ylabel="quadrature", aspect="equal")
    axes.label_outer()
figure.savefig("equalisation.png")
