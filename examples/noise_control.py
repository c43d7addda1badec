"""Active noise control in a duct: a loudspeaker cancels a fan's noise at a microphone further down (filtered-x).

The filter knows only a model of the path from the loudspeaker to the microphone.
"""

import numpy as np
from scipy.signal import butter, lfilter

import tapwise as tw

fan = lfilter(*butter(2, [0.05, 0.4], "bandpass"), np.random.default_rng(0).normal(size=20_000))
noise = lfilter(np.r_[np.zeros(30), 0.8, 0.4, -0.3, 0.1], 1, fan)  # at the microphone
path = np.r_[np.zeros(12), 0.6, 0.3, -0.1]

# In a simulation the noise is known, and one call does it all.
drive, error = tw.NLMS(64, through=path).adapt(fan, noise)
print(f"noise left, simulated: {10 * np.log10(error[-2000:].var() / noise.var()):.1f} dB")

# On hardware only the microphone is heard, block by block, and the model of the path is a little wrong.
controller = tw.NLMS(64, through=np.r_[np.zeros(12), 0.5, 0.4])
air, heard = np.zeros(len(path) - 1), [None]
for reference, arriving in zip(fan.reshape(-1, 32), noise.reshape(-1, 32), strict=True):
    sound, air = lfilter(path, 1, -controller.control(reference, heard[-1]), zi=air)  # the drive is played inverted
    heard.append(arriving + sound)
print(f"noise left, by the microphone alone: {10 * np.log10(np.var(heard[-60:]) / noise.var()):.1f} dB")
