"""Undo a channel's echoes: train on known QPSK symbols, then follow the equaliser's own decisions."""

import numpy as np
from scipy.signal import lfilter

import tapwise as tw

TRAINING, LOOKAHEAD = 300, 6


def decide(signal):
    return (np.sign(signal.real) + 1j * np.sign(signal.imag)) / np.sqrt(2)


generator = np.random.default_rng(0)
draws, noise = generator.standard_normal((2, 5000)) + 1j * generator.standard_normal((2, 5000))
sent = decide(draws)
received = lfilter([0.35 + 0.2j, 1, -0.45 + 0.4j, 0.2j], 1, sent) + 0.04 * noise

# The equaliser's target is the symbol sent a little earlier, which lets it use what came after.
due = np.roll(sent, LOOKAHEAD)
equaliser = tw.RLS(taps=21)
equaliser.adapt(received[:TRAINING], due[:TRAINING])

decisions = np.zeros_like(sent)
for n in range(TRAINING, len(sent)):
    window = received[n : n - equaliser.taps : -1]
    decisions[n] = decide(equaliser.weights @ window)
    equaliser.adapt(received[n], decisions[n])

print(f"symbols wrong without equaliser: {np.mean(decide(received[1:]) != sent[:-1]):.2%}")
print(f"symbols wrong with equaliser: {np.mean(decisions[TRAINING:] != due[TRAINING:]):.2%}")
