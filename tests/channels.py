"""Random multipath channels for the equaliser, and the best that a fixed linear equaliser can do on them."""

import numpy as np


def qam(order):
    side = np.arange(1 - order**0.5, order**0.5, 2)
    points = (side[:, None] + 1j * side).ravel()
    return points / np.sqrt(np.mean(abs(points) ** 2))


def multipath(rng, samples_per_symbol=2):
    """Two to five Rayleigh paths within four symbols, through a raised-cosine pulse, after a delay of up to six."""
    delays = np.r_[0, rng.uniform(0, 4, rng.integers(1, 5))]
    gains = (rng.normal(size=(len(delays), 2)) @ [1, 1j]) * np.exp(-delays / 3)
    t = np.arange(16 * samples_per_symbol)[:, None] / samples_per_symbol - delays - rng.uniform(3, 6)
    response = (np.sinc(t) * np.cos(0.35 * np.pi * t) / (1 - (0.7 * t) ** 2)) @ gains
    return response * np.sqrt(samples_per_symbol) / np.linalg.norm(response)


def transmit(rng, sent, response, snr_db, samples_per_symbol=2):
    pulses = np.zeros(len(sent) * samples_per_symbol, sent.dtype)
    pulses[::samples_per_symbol] = sent
    clean = np.convolve(pulses, response)[: len(pulses)]
    noise = rng.normal(size=(len(clean), 2)) @ ([0.5**0.5, 0.5**0.5 * 1j] if np.iscomplexobj(clean) else [1, 0])
    return clean + noise * np.sqrt(np.mean(abs(clean) ** 2)) * 10 ** (-snr_db / 20)


def with_offset(received, cycles_per_symbol, samples_per_symbol=2):
    return received * np.exp(2j * np.pi * cycles_per_symbol / samples_per_symbol * np.arange(len(received)))


def least_squares_db(received, sent, taps=31, samples_per_symbol=2, symbols=4000):
    """The error of the taps fitted to the last symbols themselves, at the best of all places of the window."""
    windows = np.lib.stride_tricks.sliding_window_view(received, taps)
    chosen = np.arange(len(sent) - symbols, len(sent)) - 3 * taps
    errors = []
    for phase in range(samples_per_symbol):
        rows = windows[chosen * samples_per_symbol + phase]
        targets = sent[chosen[:, None] + np.arange(-taps, taps)]
        fitted = rows @ np.linalg.solve(rows.conj().T @ rows, rows.conj().T @ targets)
        errors.append(np.mean(abs(targets - fitted) ** 2, axis=0).min())
    return 10 * np.log10(min(errors))


def error_db(output, sent, symbols=4000):
    return 10 * np.log10(np.mean(abs(output - sent[: len(output)])[-symbols:] ** 2))


def blind_error_db(output, sent, symbols=4000, turns=4):
    """At the delay and the turn of the constellation that fit best, which no blind equaliser can know."""
    end = len(output) - 64
    late = output[end - symbols : end]
    shifted = np.lib.stride_tricks.sliding_window_view(sent[end - symbols - 64 : end + 64], symbols)
    products = shifted @ late.conj()
    best = abs(products).argmax()
    turn = np.exp(2j * np.pi / turns * np.round(np.angle(products[best]) * turns / (2 * np.pi)))
    return 10 * np.log10(np.mean(abs(late * turn - shifted[best]) ** 2))
