"""Scenes made at random of all that a live filter meets. benchmarks/bursts.py runs more of them."""

import numpy as np
from scipy.signal import fftconvolve, lfilter

import tapwise as tw

FILTERS = {
    "NLMS": tw.NLMS,
    "AffineProjection": tw.AffineProjection,
    "IPNLMS": tw.IPNLMS,
    "FrequencyDomainFilter": tw.FrequencyDomainFilter,
    "RLS": lambda taps: tw.RLS(min(taps, 64)),
    "WienerHammerstein": lambda taps: tw.WienerHammerstein((2, min(taps, 16))),
    "StateSpace": lambda taps: tw.StateSpace(2, 1),
}


def speech(random, samples):
    """Syllables at 16 kHz: a gliding pitch or a hiss, through three formants."""
    syllables = []
    while sum(map(len, syllables)) < samples:
        length = random.integers(800, 4000)
        pulses = np.diff(np.cumsum(np.linspace(*random.uniform(80, 260, 2), length + 1) / 16000) // 1)
        sound = (
            lfilter([1, -1], [1, -1.9, 0.902], pulses) if random.random() < 0.8 else 0.02 * random.normal(size=length)
        )
        for formant in random.uniform((250, 900, 2200), (850, 2200, 3300)):
            sound = lfilter([1], [1, -1.94 * np.cos(2 * np.pi * formant / 16000), 0.97**2], sound)
        syllables.append(sound / sound.std() * np.hanning(length) * random.uniform(0.03, 0.15))
    return np.concatenate(syllables)[:samples]


def path(random, taps):
    """A decaying response after a delay."""
    length = random.integers(taps // 2, taps + 1)
    h = random.normal(size=length) * np.exp(-5 * np.arange(length) / length)
    return np.r_[np.zeros(random.integers(taps - length + 1)), h / np.linalg.norm(h)]


def _sound(random, samples, talker):
    """Speech, noise or a tone, at a level of its own and perhaps faded or clipped; or nothing."""
    time = np.arange(samples)
    match random.integers(6):
        case 0 | 1:
            sound = talker(random, samples)
        case 2:
            sound = 0.1 * random.normal(size=samples)
        case 3:
            sound = 0.2 * np.sin(10 ** random.uniform(-2, 0.45) * time + random.uniform(0, 7))
        case _:
            return np.zeros(samples)
    match random.integers(6):
        case 0 | 1:
            fade = 1000 ** np.minimum(time / random.uniform(100, samples) - 1, 0)
            sound = sound * fade[:: random.choice([1, -1])]
        case 2:
            sound = np.clip(sound, -sound.std(), sound.std())
    return sound * random.choice([1, 1, 0.1, 0.01])


def _clicks(random, samples):
    clicks = np.zeros(samples)
    if random.random() < 0.15:
        clicks[random.integers(samples)] = random.choice([-1, 1]) * 10 ** random.uniform(-1, 2)
    return clicks


def scene(seed, talker=speech, longest=6000):
    """The input, the target, and a filter's length. Clicks are in the input, in the target, or go through the path."""
    random = np.random.default_rng(seed)
    taps, lengths = int(random.choice([16, 64, 256, 1024])), random.integers(300, longest, random.integers(3, 8))
    floors = random.choice([0, 1e-7, 1e-5, 1e-4, 1e-3], 2)
    x = np.concatenate([_sound(random, length, talker) + _clicks(random, length) for length in lengths])
    x += floors[0] * random.normal(size=len(x))
    d, echo = floors[1] * random.normal(size=len(x)), None
    for stop, length in zip(np.cumsum(lengths), lengths, strict=True):
        if echo is None or random.random() < 0.2:
            echo = fftconvolve(x, path(random, taps) * 10 ** random.uniform(-1.5, 0.5))
        part = slice(stop - length, stop)
        d[part] += echo[part] + _clicks(random, length) + _sound(random, length, talker) * (random.random() < 0.6)
    return x + np.concatenate([_clicks(random, length) for length in lengths]), d, taps


def worst_peak(error, d):
    """The greatest ratio of an error to the target's largest sample so far."""
    return np.max(abs(error) / np.maximum(np.maximum.accumulate(abs(d)), 1e-300))
