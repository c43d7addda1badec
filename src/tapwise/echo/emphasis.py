"""Pre-emphasis, x[n] - a x[n - 1], and its inverse.

The rooms learn on emphasised signals, which are whiter than speech and free of rumble. Only the echo's
estimate is de-emphasised, so the wanted signal is never filtered.
"""

from tapwise.echo import TINY
from tapwise.engine.arrays import Array
from tapwise.engine.compiler import inline
from tapwise.engine.vectors import add_scaled, copy, span


@inline
def emphasise(target: Array, samples: Array, pole: float) -> None:
    """`samples` begins one sample before `target`."""
    copy(target, span(samples, 1, target.size))
    add_scaled(target, -pole, samples)


@inline
def de_emphasise(samples: Array, last: float, pole: float) -> float:
    """In place, after the sample `last`. Returns the new last sample."""
    for n in range(0, samples.size, 2):  # two at a time, which halves the chain of dependent steps
        first, second = samples[n], samples[n + 1]
        samples[n] = first + pole * last
        samples[n + 1] = last = (second + pole * first) + (pole * pole) * last
    return last if abs(last) > TINY else 0.0
