"""The parts of the echo canceller. `canceller` joins them.

Rates and memories are per block, which `timing` sets. Spectra are those of `engine.fourier`.
"""

TINY = 1e-100  # keeps silence from dividing by zero, and decays from reaching slow subnormal numbers
