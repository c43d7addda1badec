"""Made-up calls: something like speech, and rooms for it to echo in."""

import numpy as np
from scipy.signal import fftconvolve, lfilter
from signals import noise


def talk(seconds, rate=16000, seed=0):
    """Coloured noise in bursts as long as syllables, with a peak of 0.5."""
    time = np.arange(round(seconds * rate)) / rate
    loudness = np.interp(time, np.arange(8 * seconds + 1) / 8, abs(noise(int(8 * seconds + 1), seed + 50)))
    sound = lfilter([1, 1], [1, -np.exp(-2500 / rate)], noise(len(time), seed)) * loudness
    return 0.5 * sound / abs(sound).max()


def voice(seconds, pitch, rate=16000, seed=0):
    """Like `talk`, but voiced at about `pitch` hertz, with changing vowels and pauses between words."""
    time, random = np.arange(round(seconds * rate)) / rate, np.random.default_rng(seed + 300)
    marks = np.arange(8 * seconds + 1) / 8
    phase = 2 * np.pi * np.cumsum(pitch * np.exp(0.12 * np.interp(time, marks, random.normal(size=len(marks))))) / rate
    formant = np.interp(time, marks, random.uniform(400, 2000, len(marks)))
    sound = sum(np.sin(k * phase) / k / (1 + ((k * pitch - formant) / 600) ** 2) for k in range(1, 3000 // pitch))
    sound *= np.interp(time, marks, np.maximum(random.normal(0.7, size=len(marks)), 0))
    sound += 0.1 * sound * noise(len(time), seed)
    return 0.5 * sound / abs(sound).max()


def cleaned(canceller, x, d):
    """One live pass, aligned with the microphone."""
    return np.concatenate([canceller.adapt(x, d).error, canceller.flush().error])[canceller.latency :]


def room(delay, rate=16000, seed=0):
    """A direct sound after `delay` samples, and 60 ms of reverberation."""
    time = np.arange(round(0.06 * rate)) / rate
    response = 0.1 * noise(len(time), seed + 100) * np.exp(-time / 0.012) * (16000 / rate) ** 0.5
    response[0] = 0.6
    return np.r_[np.zeros(delay), response]


def echo(x, response):
    """With noise 50 dB down."""
    heard = fftconvolve(x, response)[: len(x)]
    return heard + 10**-2.5 * heard.std() * noise(len(x), 200)
