"""How the canceller divides its time. Its latency is a block, the microphone's wait and the suppressor's overlap."""

import math
from typing import NamedTuple

SINC = 16  # taps on each side of the references' interpolator, which delays them by as many samples
USUAL_BLOCK = 0.016  # seconds; rates and memories are stated for blocks of this length
LOW_LATENCY = 0.02
LEAST_SPARE = 0.003  # seconds of it for the lead and the overlap


class Timing(NamedTuple):
    """All but the rate are in samples."""

    rate: float
    block: int
    lead: int  # by which an echo may come before its reference
    overlap: int  # of the suppressor's frames, or 0 without it
    frame: int  # their length

    @property
    def wait(self) -> int:
        """How long the microphone is held back."""
        return self.lead + SINC

    @property
    def latency(self) -> int:
        return self.block + self.wait + self.overlap


def timing(rate: float, suppressing: bool, low_latency: bool) -> Timing:
    """Blocks are a power of two. At low latency, the time that a block leaves goes mostly to the overlap."""
    octaves = math.log2(USUAL_BLOCK * rate)
    nearest = 2 ** round(octaves)
    if not low_latency:
        return Timing(rate, nearest, nearest // 2, suppressing * min(nearest, int(USUAL_BLOCK * rate)), 2 * nearest)
    block = 2 ** math.floor(octaves)
    spare = max(int(LOW_LATENCY * rate) - block - SINC, int(LEAST_SPARE * rate))
    overlap = suppressing * min(spare * 5 // 6, block)
    return Timing(rate, block, min(spare - overlap, block // 2), overlap, 2 * nearest)
