"""The carrier's phase and frequency: a second-order loop that follows them, and a search that starts it."""

import math
from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, Scalar, aligned_rows, record
from tapwise.engine.compiler import inline, part
from tapwise.engine.scalars import square
from tapwise.engine.vectors import row, set_product, span, total


@inline
def phasor(angle: float) -> complex:
    return complex(math.cos(angle), math.sin(angle))


@inline
def _turned(phasor: complex, angle: float) -> complex:
    """By a small angle, and drawn back to the unit circle."""
    return phasor * complex(1.5 - 0.5 * square(phasor), angle)


@part
class Carrier(NamedTuple):
    loop: Array  # unit phasors: the `phase` at the next symbol, and its `turn` from each symbol to the next
    work: Array  # rows: a tone, and what shifts it by one step of the search

    def steer(self, phase_error: float, bandwidth: float) -> None:
        """The gains give a damping of 0.707, and a noise bandwidth of this share of the symbol rate."""
        now = self.loop[0]
        now.phase = _turned(now.phase * now.turn, 8 / 3 * bandwidth * phase_error)
        now.turn = _turned(now.turn, 32 / 9 * bandwidth**2 * phase_error)

    def note_output(self, index: int, output: Scalar, symmetry: int) -> None:
        """Raised to the constellation's symmetry, the outputs hold a tone at that multiple of the carrier."""
        tone = output
        for _ in range(symmetry - 1):
            tone *= output
        self.work[0, index] = tone

    def tune(self, count: int, symmetry: int, moment: complex) -> None:
        """Set the loop for the first of so many noted outputs, from the peak of their tone's periodogram."""
        tone, shift, steps = span(row(self.work, 0), 0, count), row(self.work, 1), 4 * count
        for k in range(count):
            shift[k] = phasor(-2 * math.pi * k / steps)
        peak, best = 0j, 0
        for step in range(steps):
            amplitude = total(tone)
            if square(amplitude) > square(peak):
                peak, best = amplitude, step if 2 * step < steps else step - steps
            set_product(tone, tone, shift)
        offset = peak * moment.conjugate()
        self.loop[0].phase = phasor(math.atan2(offset.imag, offset.real) / symmetry)
        self.loop[0].turn = phasor(2 * math.pi * best / steps / symmetry)


def carrier(longest: int) -> Carrier:
    """For searches over up to so many symbols."""
    loop = record(phase=complex, turn=complex)
    loop["phase"] = loop["turn"] = 1
    return Carrier(loop, aligned_rows(2, longest, np.complex128))
