"""What a whole column of times says of its rows: their order, step, gaps and evenness. Memory is constant."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise

import numpy as np

from tapwise.io.blocks import BLOCK, Spool, in_records, spooled

RATE_TOLERANCE = 2e-5  # A rate taken from rounded times is not exact.
FEW = 0.15  # The share of steps that may be odd in a log that still has one rate.
GROWTH = 4  # Resampling gives at most so many samples for each row.


@dataclass(frozen=True)
class Timeline:
    """How a file's rows become records of evenly spaced samples. Times are in the column's own unit."""

    step: float = 0.0
    doubt: float = 0.0  # The step's relative uncertainty.
    begin: float = 0.0
    backwards: bool = False
    order: np.ndarray | None = field(default=None, repr=False)  # Of rows that need sorting.
    setbacks: int = 0  # Steps back in time that no order cures.
    cuts: tuple[int, ...] = ()  # The rows, once in order, that begin a later record.
    lengths: tuple[int, ...] = ()  # The samples in each record.
    is_uneven: bool = False

    def rate(self, seconds: float) -> float:
        """The roundest rate, or period, that the times allow, if their unit is so many seconds."""
        rate = 1 / (self.step * seconds)
        if not self.is_uneven and abs(round(rate) / rate - 1) < RATE_TOLERANCE:
            return float(round(rate))
        for digits in range(1, 7):
            for tidy in _rounded(rate, digits), 1 / _rounded(1 / rate, digits):
                if abs(tidy / rate - 1) <= max(self.doubt, 1e-7):
                    return _rounded(tidy, 15)
        return _rounded(rate, 7)

    def samples(self, chunks: Iterable[np.ndarray], dtype: type) -> Iterator[np.ndarray]:
        """Rows as saved become samples. If the steps are uneven, the last column must hold the times."""
        if self.backwards or self.order is not None:
            chunks = self._in_order(iter(chunks), dtype)
        if not self.is_uneven:
            return iter(chunks)
        records = zip(in_records(zip(chunks), self.cuts), self.lengths, strict=True)
        return (
            block for record, length in records for block in _resampled(chain.from_iterable(record), self.step, length)
        )

    def _in_order(self, chunks: Iterator[np.ndarray], dtype: type) -> Iterator[np.ndarray]:
        first = next(chunks)
        with spooled(chain([first], chunks), np.dtype((dtype, first.shape[1:]))) as rows:
            yield from rows.blocks(backwards=True) if self.order is None else [rows[:][self.order]]


def survey(chunks: Iterable[np.ndarray]) -> Timeline:
    """The timeline of these times."""
    with spooled(chunks, np.dtype(float)) as times:
        steps = _some_steps(times)
        if np.count_nonzero(steps) < min(8, len(steps) / 2):  # A few values, such as the day of each test.
            return Timeline(lengths=(len(times),))
        if np.sign(steps).sum() >= 0:
            found = _measure(times)
        else:
            with spooled(times.blocks(backwards=True), times.row) as forwards:
                found = replace(_measure(forwards), backwards=True)
        if found.setbacks:
            # Sorting is right unless times overlap, as when a clock is set back or each run starts from zero.
            saved = times[:]
            order = np.argsort(saved, kind="stable")
            steps = np.diff(saved[order])
            if steps.min() > 0.25 * np.median(steps):
                with spooled([saved[order]], times.row) as in_order:
                    return replace(_measure(in_order), order=order)
        return found


def _some_steps(times: Spool) -> np.ndarray:
    """All the steps of a short column, and stretches from all over a long one."""
    stride = max(len(times) // 16, 4096)
    return np.concatenate([np.diff(times[start : start + 4097]) for start in range(0, len(times), stride)])


def _share_times(steps: np.ndarray) -> bool:
    repeats = steps[:-1] == 0
    return bool(repeats.sum() > FEW * len(steps) and (steps[1:][repeats] > 0).any())


def _usual_step(steps: np.ndarray) -> tuple[float, float, int]:
    """The median step forward, the mean step, and the rows that it takes to tell a mean step.

    The first two differ where times are rounded, and most where several rows share each time.
    """
    median = float(np.median(steps[steps > 0]))
    if _share_times(steps):  # The clock's tick, which grows where times keep only so many digits.
        median = float(np.quantile(steps[1:][(steps[:-1] == 0) & (steps[1:] > 0)], 0.9, method="lower"))
    near = steps[(steps >= 0) & (steps < 2.5 * median)]
    span = max(8, round(4 * median / near.mean()))
    if len(near) <= span:
        return median, median if near.all() else float(near.mean()), span
    total = np.cumsum(near)
    return median, float(np.median(total[span:] - total[:-span])) / span or float(near.mean()), span


def _measure(times: Spool) -> Timeline:
    steps = _some_steps(times)
    median, step, span = _usual_step(steps)
    rows = len(times)
    found = [_odd_steps(times, start, step, max(step, median), span) for start in range(0, rows - 1, BLOCK)]
    back, long, lone, short, adrift = (np.concatenate(each) for each in zip(*found, strict=True))
    has_one_rate = len(long) + short.sum() <= max(FEW * rows, 1) and adrift.sum() <= 0.03 * rows
    if len(long) >= 8 and _stray(times, step) < 1.05 * median:  # Rounding: 950 Hz in milliseconds skips every 20th.
        long = long[:0]
    cuts = np.union1d(back, long if has_one_rate else lone) + 1
    edges = np.r_[0, cuts, rows]
    shared = Timeline(begin=float(times[:1][0]), setbacks=len(back), cuts=tuple(cuts.tolist()))
    if (has_one_rate and not short.any()) or _share_times(steps):  # Rows that share times have none to resample by.
        step, doubt = _fitted_step(times, edges, step)
        return replace(shared, step=step, doubt=doubt, lengths=tuple(np.diff(edges).tolist()))
    spans = np.array([times[b - 1 : b][0] - times[a : a + 1][0] for a, b in pairwise(edges)])
    step = _rounded(median, 5) if has_one_rate else _rounded(max(median, spans.sum() / (GROWTH * rows)), 2)
    lengths = (spans / step + 1e-3).astype(int) + 1
    return replace(shared, step=step, lengths=tuple(lengths.tolist()), is_uneven=True)


def _odd_steps(times: Spool, start: int, step: float, tick: float, span: int) -> tuple[np.ndarray, ...]:
    """In one block: the places of steps back, long steps and lone huge steps; counts of short ones and of drift.

    Jitter and rounding make odd steps too, but only a real one leaves the rows after it late or early.
    """
    first = max(start - span, 0)
    steps = np.diff(times[first : start + BLOCK + 2 * span + 1])
    own = slice(start - first, start - first + BLOCK)
    excess = np.where(steps < 0, 0, steps - step)
    late = np.r_[0, np.cumsum(excess)]
    odd = np.flatnonzero(((steps > 1.5 * tick) | (excess < -tick / 2))[own]) + own.start
    before, after = odd[:, None] - np.arange(span), odd[:, None] + 1 + np.arange(span)
    slip = np.median(late.take(after, mode="clip"), 1) - np.median(late.take(before, mode="clip"), 1)
    long = odd[(excess[odd] > 0) & ((slip > tick / 2) | (excess[odd] > span * tick))]
    short = np.sum((excess[odd] < 0) & (slip < -tick / 2))
    neighbours = np.pad(steps, 2)[long[:, None] + [0, 1, 3, 4]]
    lone = long[steps[long] > 10 * np.maximum(neighbours.max(1), tick)]
    excess[long] = 0
    late = np.r_[0, np.cumsum(excess)]
    adrift = np.sum(abs(late[2 * span :] - late[: -2 * span])[own] > tick)
    return np.flatnonzero(steps[own] < 0) + start, long + first, lone + first, np.array([short]), np.array([adrift])


def _stray(times: Spool, step: float) -> float:
    """The width of the band in which the times lie, about the best straight line."""
    slope, _ = _fitted_step(times, np.array([0, len(times)]), step)
    offsets = (block - slope * (at * BLOCK + np.arange(len(block))) for at, block in enumerate(times.blocks()))
    return float(np.ptp([(each.min(), each.max()) for each in offsets]))


def _fitted_step(times: Spool, edges: np.ndarray, guess: float) -> tuple[float, float]:
    """The least-squares slope of time within the records, which weighs steps by a parabola, and its uncertainty."""
    sums = np.zeros(3)
    for start in range(0, len(times) - 1, BLOCK):
        errors = np.diff(times[start : start + BLOCK + 1]) / guess - 1
        rows = np.arange(start + 1, start + 1 + len(errors))
        record = np.searchsorted(edges, rows, "right")
        weights = (rows - edges[record - 1]) * (edges[record] - rows).astype(float)
        sums += weights.sum(), weights @ errors, weights @ errors**2
    mean, square = sums[1:] / (sums[0] or 1)
    return guess * float(1 + mean), float(2 * np.sqrt(abs(square - mean**2)) / np.diff(edges).max())


def _resampled(chunks: Iterator[np.ndarray], step: float, length: int) -> Iterator[np.ndarray]:
    """One record at even steps from its first time, which is in the last column.

    The cubic is local, so blocks join exactly, and monotone, so it does not ring beside a simulator's sharp edges.
    """
    from scipy.interpolate import PchipInterpolator

    rows, done = next(chunks), 0
    origin = rows[0, -1].real
    for chunk in chain(chunks, [None]):
        rows = np.ascontiguousarray(rows[np.diff(rows[:, -1].real, append=np.inf) > 0])  # One row for each time.
        times = rows[:, -1].real - origin
        stop = length if chunk is None else min(int(times[-2:][0] / step), length)
        if len(rows) > 1:
            curve = PchipInterpolator(times, rows.view(float))
            for start in range(done, stop, BLOCK):
                yield curve(np.arange(start, min(start + BLOCK, stop)) * step).view(rows.dtype)
            done = stop
        elif chunk is None:
            yield rows
        if chunk is not None:
            needed = max(np.searchsorted(times, done * step, "right") - 2, 0)
            rows = np.concatenate([rows[needed:], chunk])


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
