"""The parts of the echo canceller. `canceller` joins them.

Rates and memories are per block of about 16 ms. Spectra are those of `engine.fourier`, of two blocks.
"""

TINY = 1e-100  # keeps silence from dividing by zero, and decays from reaching slow subnormal numbers
TRUST = 0.25  # neighbouring bins are not independent, so the small Kalman filters discount them
