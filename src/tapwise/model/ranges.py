"""Input beyond what a nonlinear model learned from, where its curves are a guess."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.warning import warn

MARGIN = 0.1  # of the range. Any long record of noise passes the peaks of another by a little.


class OutOfRangeWarning(UserWarning):
    """A model was given input well outside its `input_range`."""


class RangeWatch:
    """Counts the samples beyond the limits, (2, inputs), which are amplitudes for complex signals."""

    def __init__(self, limits: Array | None, complex_signals: bool) -> None:
        self.limits, self.amplitudes, self.count = limits, complex_signals, 0
        self.worst = (0.0, 0.0, 0)  # how far outside as a share of the range, the value and the channel

    def see(self, x: Array) -> None:
        if self.limits is None or not len(x):
            return
        (low, high), values = self.limits, (abs(x) if self.amplitudes else x).reshape(len(x), -1)
        if (low <= values.min(0)).all() and (values.max(0) <= high).all():
            return
        excess = np.maximum(low - values, values - high) / np.maximum(high - low, 1e-12 * (abs(high) + 1e-290))
        sample, channel = divmod(int(excess.argmax()), values.shape[1])
        self.count += int((excess > 0).any(1).sum())
        self.worst = max(self.worst, (excess[sample, channel], values[sample, channel], channel))

    @property
    def matters(self) -> bool:
        return self.worst[0] > MARGIN

    def notes(self, names: Sequence[str] = ()) -> Iterator[str]:
        if self.count and self.limits is not None:
            _, value, channel = self.worst
            low, high = self.limits[:, channel]
            name = names[channel] if names[channel:] else f"input {channel + 1}" if self.limits.shape[1] > 1 else "it"
            yield (
                f"the input leaves the model's range ({low:.4g} to {high:.4g}) in {self.count:,} "
                f"sample{'s' * (self.count > 1)}, where the curve is a guess: {name} reaches {value:.4g}"
            )


def warn_of_range(x: Array, limits: Array | None, names: Sequence[str]) -> bool:
    """Warn if x lies well outside the limits, and say whether it does."""
    watch = RangeWatch(limits, x.dtype.kind == "c")
    watch.see(x)
    if watch.matters:
        warn(next(watch.notes(names)), OutOfRangeWarning)
    return watch.matters


@contextmanager
def without_range_warnings() -> Iterator[None]:
    """For a caller that keeps its own watch."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OutOfRangeWarning)
        yield
