"""The dead time of a state-space model. It is the shortest that no other fits convincingly better."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import fft

from tapwise.engine.arrays import Array
from tapwise.fitting.linear import pooled_equations
from tapwise.fitting.records import Record, filled
from tapwise.fitting.state_space import growth
from tapwise.fitting.state_space.fit import Fit

LAGS, REACH = 4, 48  # of the regression that is scanned, and how far before the peak it begins
SLIGHT, CLEAR, OVERWHELMING = 0.5, 4.0, 40.0  # logs of likelihood ratios
UNEXPLAINED = 0.3  # of the target's power


def dead_times(delayed: Callable[[int], Fit], peak: int, causal: bool, coloured: bool) -> dict[int, int]:
    """For the orders up to 1, 2 and 4, since further states can stand in for a part of it.

    `delayed` gives the data with the input shifted by a delay. `peak` is the lag of the strongest response.
    """
    earliest = 0 if causal or peak >= 0 else peak - REACH
    near_peak = 0 if abs(peak) < REACH else max(peak - 2 * LAGS, earliest)
    likely = {0, near_peak, *_likely(delayed(0).data.records, peak, earliest)}

    @functools.cache
    def fitted(order: int, delay: int, skipped: int = 0) -> Fit:
        like = delayed(delay).with_disturbance(coloured)
        for _, d in like.data.records:
            d[:skipped] = np.nan
        like = like.on_openings()
        return growth.linear(like, order, np.random.default_rng(0))

    def chosen(order: int, delays: set[int]) -> int:
        best = min(delays, key=lambda delay: fitted(order, delay).error)
        for step in (-1, 1) if delays != {0} else ():
            while earliest <= best + step <= max(delays) + LAGS:
                delays = delays | {best + step}
                if fitted(order, best + step).evidence_against(fitted(order, best)) < SLIGHT:
                    break
                best += step
        # Where a linear model explains little, some delay will suit it by chance, and the peak is a better guide.
        winner = fitted(order, best)
        usual, needed = (0, CLEAR) if winner.error < UNEXPLAINED else (near_peak, OVERWHELMING)
        shortest_first = sorted(delays | {usual}, key=lambda delay: (delay < min(usual, 0), abs(delay - usual)))
        for each in shortest_first:
            # A longer delay leaves out more of the first targets, which may be the hardest. So must its rival.
            skipped = max(best, 0) - max(each, 0)
            if (
                not winner.evidence_against(fitted(order, each, skipped) if skipped > 0 else fitted(order, each))
                > needed
            ):
                return each
        return best

    second = chosen(2, likely)
    return {1: chosen(1, likely | {second}), 2: second, 4: chosen(4, {0, second})}


def _likely(records: Sequence[Record], peak: int, earliest: int) -> list[int]:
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
