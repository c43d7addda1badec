"""Linearise a power amplifier by fitting its inverse (indirect learning).

    python predistortion.py                         a made-up amplifier
    python predistortion.py INPUT.csv OUTPUT.csv    a measured one, with I and Q columns

A model that turns the amplifier's output back into its input is put in front of the amplifier. The pair
is checked on a fitted model of the amplifier, with a stretch of signal that neither fit has seen. That
is a simulation: only a new measurement can show what the hardware does.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy import signal

import tapwise as tw

EDGE = 64  # samples at each end, which the models cannot know


def made_up_record(samples=5000):
    generator = np.random.default_rng(0)
    symbols, noise = generator.standard_normal((2, samples, 2)) @ [1, 1j]
    x = signal.lfilter(signal.firwin(101, 0.2, window="blackman"), 1, 0.45 * symbols)
    s = signal.lfilter([1, 0.15j, -0.05], 1, x)
    z = 10 * s / (1 + abs(s) ** 2) ** 0.5 * np.exp(0.4j * abs(s) ** 2)  # compression and AM/PM
    return x, signal.lfilter([1, -0.1 + 0.05j], 1, z) + 0.002 * noise


def measured_record(*paths):
    (x,), (y,) = (tw.read(path).values() for path in paths)
    return x, y


x, y = measured_record(*sys.argv[1:]) if sys.argv[1:] else made_up_record()
split = len(x) * 4 // 5
x, y, wanted = x[:split], y[:split], x[split:]

# Aim for the gain at the peaks: the amplifier has no more to give there.
gain = abs(y).max() / abs(x).max() * np.exp(1j * np.angle(np.vdot(x, y)))

# x has no power outside its band, where predistortion must also work. So in both models the filter on
# x's side of the curve, which the record could not pin down there, gets a single tap.
amplifier = tw.identify(x, y, taps=(1, 32), branches=2, effort=0.03)
predistorter = tw.identify(y / gain, x, taps=(32, 1), branches=2, effort=0.03)
print(f"model of the amplifier: {amplifier.nmse_db:.1f} dB")
print(f"model of its inverse: {predistorter.nmse_db:.1f} dB")

figure = Figure(figsize=(8, 4.5), layout="constrained")
axes = figure.add_subplot(xlabel="frequency (cycles a sample)", ylabel="power density (dB)", xlim=(-0.5, 0.5))
ideal = wanted[EDGE:-EDGE]
for name, drive in (("without predistortion", wanted), ("with predistortion", predistorter.model.predict(wanted))):
    result = amplifier.model.predict(drive)[EDGE:-EDGE]
    result /= np.vdot(ideal, result) / np.vdot(ideal, ideal)  # a constant gain is not distortion
    print(f"distortion {name}: {20 * np.log10(np.linalg.norm(result - ideal) / np.linalg.norm(ideal)):.1f} dB")
    frequencies, density = np.fft.fftshift(signal.welch(result, return_onesided=False, detrend=False), axes=1)
    axes.plot(frequencies, 10 * np.log10(density), label=name)
axes.legend()
figure.savefig("predistortion.png")
