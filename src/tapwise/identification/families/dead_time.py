"""The dead times that a state-space model might have."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from tapwise.engine.arrays import Array
from tapwise.fitting.linear import pooled_equations
from tapwise.fitting.records import Record, filled

LAGS, REACH = 4, 48  # of the regression that is scanned, and how far before the peak it begins


def likely_dead_times(records: Sequence[Record], peak: int, earliest: int) -> list[int]:
    """For normalised records. `peak` is the lag of the strongest response, if that is known."""
    x, d = max(records, key=lambda record: len(record.x))
    latest = max(min(len(x) // 2, peak + 2000), earliest)
    found = [_of_first_order_lag(x[:20_000], filled(d[:20_000]), earliest, latest)]
    first = max(peak - REACH, earliest)
    taps = min(peak + REACH // 2 - first, (len(x) - abs(first)) // 4, 400 // (x.shape[1] + d.shape[1]))
    if taps > 2 * LAGS:
        found.append(first + _of_regression([record.aligned(first) for record in records], taps))
    return found


def _of_first_order_lag(x: Array, d: Array, earliest: int, latest: int) -> int:
    """The best over time constants and all delays, which suits step tests. Before the record the input is held."""
    held = max(latest, 0)
    padded = np.pad(x - x[0], ((held, max(-earliest, 0)), (0, 0)), "edge")
    size, delays = fft.next_fast_len(3 * len(padded), real=True), np.arange(earliest, latest + 1)
    spectrum, target = fft.rfft(padded, size, axis=0), fft.rfft(d - d.mean(0), size, axis=0).conj()
    best = np.zeros(len(delays))
    for tau in np.geomspace(0.5, len(x) / 2, 24):
        lagged = fft.irfft(spectrum * fft.rfft(np.exp(-np.arange(len(padded)) / tau), size)[:, None], size, axis=0)
        lagged, starts = lagged[: len(padded)], held - delays
        sums, squares = (np.cumsum(np.pad(lagged**power, ((1, 0), (0, 0))), axis=0) for power in (1, 2))
        swings = squares[starts + len(x)] - squares[starts] - (sums[starts + len(x)] - sums[starts]) ** 2 / len(x)
        products = fft.irfft(fft.rfft(lagged, size, axis=0)[:, :, None] * target[:, None], size, axis=0)[starts]
        best = np.maximum(best, np.sum(np.sum(products**2, axis=2) / (swings + 1e-9 * swings.max() + 1e-300), axis=1))
    return int(delays[best.argmax()])


def _of_regression(records: Sequence[Record], taps: int) -> int:
    """The delay at which a few inputs add most to the targets' own past, which suits systems that ring."""
    inputs, width = records[0].x.shape[1], records[0].x.shape[1] + records[0].d.shape[1]
    gram = pooled_equations(((both := np.c_[x, filled(d)], both[:, :1]) for x, d in records), taps).regularised(
        ridge=1e-9
    )
    places = 1 + np.arange(taps * width).reshape(taps, width)

    def error(delay: int) -> float:
        sources = np.r_[0, places[1 : LAGS + 1, inputs:].ravel(), places[delay : delay + LAGS, :inputs].ravel()]
        cross = gram[np.ix_(sources, places[0, inputs:])]
        explained = np.sum(cross * np.linalg.solve(gram[np.ix_(sources, sources)], cross), axis=0)
        return float(np.log(np.maximum(gram.diagonal()[places[0, inputs:]] - explained, 1e-300)).sum())

    return min(range(taps - LAGS + 1), key=error)
