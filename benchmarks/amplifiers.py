"""Made-up amplifiers and loudspeakers for correcting.py, none of them in the predistorter's model class."""

import numpy as np
from scipy.signal import butter, lfilter, welch

WIDTH = 0.2  # of the radio channel, in cycles a sample


def noise(random, samples, like):
    return random.normal(size=(samples, 2)) @ [1, 1j] / 2**0.5 if np.iscomplexobj(like) else random.normal(size=samples)


def carrier(random, samples):
    """Band-limited noise whose peaks are cut to 9.5 dB over its mean, as a transmitter's are."""
    x, inside = noise(random, samples, 1j), abs(np.fft.fftfreq(samples)) < 0.49 * WIDTH
    for _ in range(6):
        x = np.fft.ifft(np.fft.fft(x / np.maximum(abs(x) / x.std() / 2.9, 1)) * inside)
    return x / x.std() / 3


def programme(random, samples):
    x = lfilter(*butter(2, 0.25), random.normal(size=samples))
    return np.tanh(x / x.std() / 4) * 4 / 3


def _taps(random, count, size):
    taps = np.r_[1, size * noise(random, count - 1, 1j) * 0.5 ** np.arange(count - 1)]
    return taps / abs(taps.sum())


def solid_state(random):
    """Rapp's curve between two filters, with a supply that sags under the envelope."""
    before, after, pole = _taps(random, 4, 0.25), _taps(random, 3, 0.2), random.uniform(0.8, 0.95)

    def run(u):
        s = lfilter(before, 1, u)
        supply = 1.05 - 0.25 * lfilter([1 - pole], [1, -pole], abs(s) ** 2)
        return lfilter(after, 1, s * supply / (1 + abs(s) ** 5) ** 0.2 * np.exp(0.3j * np.tanh(abs(s) ** 2)))

    return run


def tube(random):
    """Saleh's travelling-wave tube between resonant filters."""
    before, after = 0.3 * noise(random, 2, 1j) / 2**0.5

    def run(u):
        s = 0.6 * lfilter([1 - before], [1, -before], u)
        return lfilter([1], [1, -after], 2 * s / (1 + abs(s) ** 2) * np.exp(1j * abs(s) ** 2 / (1 + abs(s) ** 2)))

    return run


def doherty(random):
    """A second device, with a filter of its own, joins in above half the amplitude."""
    main, peaking, after = _taps(random, 3, 0.15), _taps(random, 3, 0.3), _taps(random, 4, 0.15)

    def run(u):
        a, b = (lfilter(taps / taps.sum(), 1, u) for taps in (main, peaking))
        joined = 0.35 * b * (1 + np.tanh(5 * (abs(b) - 0.7))) / 2 * np.exp(0.4j)
        return lfilter(after, 1, a / (1 + (abs(a) / 0.6) ** 4) ** 0.25 + joined)

    return run


def saturating_speaker(random):
    """A lopsided limit between a low-pass and a resonant band-pass."""
    before, after = butter(1, random.uniform(0.3, 0.5)), butter(2, [random.uniform(0.01, 0.03), 0.6], "bandpass")
    return lambda u: lfilter(*after, np.tanh(1.2 * lfilter(*before, u) + 0.15) - np.tanh(0.15))


def moving_coil(random):
    """The force falls and the suspension stiffens with the cone's displacement."""
    turn, damping = 2 * np.pi * random.uniform(0.012, 0.02), 1.0

    def run(u):
        place = speed = 0.0
        y = np.empty(len(u))
        for n, voltage in enumerate(u.tolist()):
            force = voltage / (1 + 0.2 * place + 0.8 * place**2) - place * (1 + 0.6 * place**2) - damping * speed
            speed += turn * force
            place += turn * speed
            y[n] = force
        return y

    return run


def captured(random, y, level=1e-3):
    return y + level * y.std() * noise(random, len(y), y)


def aclr_db(y):
    f, density = welch(y[300:-300], 1, "blackmanharris", 2048, return_onesided=False, detrend=False)
    main, above, below = (density[abs(f - centre) <= WIDTH / 2].sum() for centre in (0, 1.02 * WIDTH, -1.02 * WIDTH))
    return 10 * np.log10(max(above, below) / main)


def distortion_db(x, y, taps=600):
    """What no linear filter of x explains."""
    from tapwise import NLMS

    rest = y - NLMS(taps, delay=-100, bias=True).fit(x, y).predict(x)
    return 10 * np.log10(rest[taps:-taps].var() / y.var())


def memory_polynomial(x, y, wanted):
    """The usual predistorter: the least-squares inverse, of order 5 over 20 samples."""

    def terms(u):
        return np.stack([np.roll(u * abs(u) ** k, lag) for k in range(5) for lag in range(-4, 16)], axis=1)

    return terms(wanted) @ np.linalg.lstsq(terms(y * abs(x).max() / abs(y).max())[20:-20], x[20:-20], rcond=1e-6)[0]
