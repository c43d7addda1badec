"""Clean a signal, given a second sensor that hears only the noise.

The filter can predict only the noise, so `output` is the noise and `error` is the cleaned signal.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import lfilter

import tapwise as tw

samples = np.arange(3000)
wanted = 0.5 * np.sin(2 * np.pi * samples / 200)
reference = np.random.default_rng(0).standard_normal(len(samples))
noisy = wanted + lfilter([0.2, 0.8, -0.5, 0.3, 0.1], 1, reference)

output, error = tw.NLMS(taps=8, step=0.02).adapt(reference, noisy)

for name, signal in (("before", noisy), ("after", error)):
    ratio = np.var(wanted[-1000:]) / np.var((signal - wanted)[-1000:])
    print(f"signal to noise, {name}: {10 * np.log10(ratio):.1f} dB")

figure = Figure(figsize=(8, 4.6), layout="constrained")
panels = (
    ("d: the wanted signal, buried in noise", noisy, "#8793a0"),
    ("output: the filter's estimate of the noise", output, "#e8830c"),
    ("error = d - output: the cleaned signal", error, "#0b63b6"),
)
for axes, (title, signal, colour) in zip(figure.subplots(3, sharex=True, sharey=True), panels, strict=True):
    axes.plot(signal, color=colour, linewidth=0.5)
    axes.set_title(title, loc="left", size=11)
    axes.spines[["top", "right"]].set_visible(False)
axes.set(xlabel="sample", xlim=(0, len(samples)))
figure.savefig("noise_cancelling.png")
