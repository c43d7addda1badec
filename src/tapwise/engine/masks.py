"""Which samples are learned from. A mask has an entry for each sample, or none to learn from all."""

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.compiler import inline
from tapwise.engine.scalars import square, widened
from tapwise.engine.vectors import energy, row, span

ALWAYS = np.zeros(0, bool)


@inline
def learns(learn: Array, n: int | np.uintp) -> bool:
    return not len(learn) or learn[np.uintp(n)]  # unsigned, to spare the test for a negative index


@inline
def within(learn: Array, start: int, samples: int) -> Array:
    """The mask of a stretch."""
    return span(learn, start if len(learn) else 0, samples if len(learn) else 0)


@inline
def learned_count(learn: Array, samples: int) -> int:
    count = 0 if len(learn) else samples
    for n in range(len(learn)):
        count += learn[n]
    return count


@inline
def learned_energy(signal: Array, learn: Array) -> float:
    total = 0.0 if len(learn) else widened(energy(signal))
    for n in range(len(learn)):
        sample = row(signal, n)
        for channel in range(sample.size):
            total += square(widened(sample[channel])) if learn[n] else 0.0
    return total


@inline
def learned_peak(signal: Array, learn: Array, peak: float) -> float:
    """The greater of `peak` and the greatest power."""
    values, above = span(signal, 0, signal.size), 0
    for k in range(values.size):  # counting vectorises; a maximum does not
        above += square(widened(values[k])) > peak
    for k in range(values.size if above else 0):
        if learns(learn, k // signal.shape[1]):
            peak = max(peak, square(widened(values[k])))
    return peak


@inline
def next_run(learn: Array, start: int, most: int) -> tuple[bool, int]:
    """Whether a sample is learned from, and how many in a row are treated alike."""
    if not len(learn):
        return True, most
    run = 0
    while run < most and learn[start + run] == learn[start]:
        run += 1
    return learn[start], run
