"""Pre-emphasis, x[n] - a x[n - 1], and its inverse.

The rooms learn on emphasised signals, which are whiter than speech and free of rumble. Only the echo's
estimate is de-emphasised, so the wanted signal is never filtered.
"""

from tapwise.echo import TINY
from tapwise.engine.arrays import Array
from tapwise.engine.compiler import inline
from tapwise.engine.vectors import add_scaled, copy, span

TAPER = 32  # the ends of a stretch of error are tapered over this fraction of it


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


@inline
def taper_ends(samples: Array) -> None:
    """Emphasis boosts any hiss above the speech band, and at abrupt ends that would leak into every bin."""
    length = samples.size // TAPER
    for n in range(length):
        place = (n + 0.5) / length
        gain = place * place * (3 - 2 * place)
        samples[n] *= gain
        samples[samples.size - 1 - n] *= gain
