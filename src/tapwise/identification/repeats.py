"""Input that comes more than once. A model that was fitted to one copy has seen them all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record, joined
from tapwise.identification.excitation import changes
from tapwise.signals.outliers import runs
from tapwise.signals.spectra import whitened

MISMATCH = 0.01  # of the input's variance, which leaves room for the noise of a measured input
CANDIDATES, SHORTEST_MATCH, FEWEST_CHANGES = 8, 32, 24


class Repeats(NamedTuple):
    """Samples are numbered through all the records."""

    origins: Array  # for each sample, the first with the same input around it
    period: int  # the commonest distance between copies, or 0

    @property
    def novel(self) -> Array:
        return self.origins == np.arange(len(self.origins))

    def noise(self, x: Array, d: Array) -> Array | None:
        """The power of each target's noise, from the differences between copies. The first may hold a transient.

        None unless the targets differ far more than the inputs do, which the cycles of a dying note do not.
        """
        origins, period = self.origins, self.period
        later = np.flatnonzero(origins[period:] == origins[: len(origins) - period])
        if not period or len(later) < SHORTEST_MATCH:
            return None
        later = later[len(later) // 2 :]
        mismatch, noise = (np.nanmean(abs(s[later + period] - s[later]) ** 2, axis=0) / 2 for s in (x, d))
        explained = (mismatch / (x.var(0) + 1e-300)).max() * np.nanvar(d, axis=0)
        return noise if (noise >= 10 * explained).all() else None


def find_repeats(records: Sequence[Record]) -> Repeats:
    x, lengths = joined(records).x, [len(x) for x, _ in records]
    x = ((x - x.mean(0)) / (x.std(0) + 1e-300)).astype(np.complex64 if np.iscomplexobj(x) else np.float32)
    origins, period, most = np.arange(len(x)), 0, 0
    for lag in _likely_periods(x):
        alike = _matches(x, np.maximum(np.arange(len(x)) - lag, 0), lag, lengths)
        alike[:lag] = False
        if (count := int(np.count_nonzero(fresh := alike & (origins == np.arange(len(x)))))) > 0:
            origins[fresh] -= lag
            period, most = (lag, count) if count > most else (period, most)
    while not np.array_equal(origins, earlier := origins[origins]):
        origins = earlier
    if period:  # a note that dies away is like its last cycle, but not like its first
        origins = np.where(_matches(x, origins, period, lengths), origins, np.arange(len(x)))
    repeated = np.count_nonzero(origins != np.arange(len(x))) >= SHORTEST_MATCH
    return Repeats(origins, period) if repeated else Repeats(np.arange(len(x)), 0)


def _likely_periods(x: Array) -> list[int]:
    """The highest peaks of the whitened input's autocorrelation, and the fractions of the highest."""
    mix = (x.real + x.imag if np.iscomplexobj(x) else x).sum(1)
    size = fft.next_fast_len(2 * len(x), real=True)
    correlation = fft.irfft(abs(whitened(fft.rfft(mix, size))) ** 2, size)[: len(x)]
    peaks = 2 + np.flatnonzero((correlation[2:-1] > correlation[1:-2]) & (correlation[2:-1] >= correlation[3:]))
    peaks = peaks[correlation[peaks] > 0.005 * correlation[0]]
    highest = peaks[np.argsort(-correlation[peaks])[:CANDIDATES]].tolist()
    return sorted({*highest, *(lag // k for lag in highest[:1] for k in range(2, 9) if lag % k == 0 and lag > k)})


def _matches(x: Array, others: Array, lag: int, lengths: Sequence[int]) -> Array:
    """The samples that lie in a long window within which the input varies, and equals that at `others`."""
    masks, start = [], 0
    for length in lengths:
        own, window = x[start : start + length], min(max(length // 16, min(lag, length // 4), SHORTEST_MATCH), length)

        def sums(values: Array, window: int = window) -> Array:
            totals = np.cumsum(np.pad(values, ((1, 0), (0, 0))), axis=0, dtype=np.result_type(values, float))
            return totals[window:] - totals[:-window]

        mismatch = sums(abs(own - x[others[start : start + length]]) ** 2).sum(1)
        swing = (sums(abs(own) ** 2) - abs(sums(own)) ** 2 / window).sum(1)
        good = (mismatch < MISMATCH * swing) & (swing > 1e-4 * window)
        masks.append(mask := sums(np.pad(good, window - 1)[:, None])[:, 0] > 0)
        for first, last in runs(mask):  # a few steps may come again by chance
            mask[first:last] = last - first > 0.4 * length or changes(own[first:last]) > FEWEST_CHANGES
        start += length
    return np.concatenate(masks)
