"""What a whole column of times says of its rows: their order, their step, and where some were lost."""

from dataclasses import dataclass, field, replace

import numpy as np

from tapwise.io.blocks import BLOCK, Vector, blocks_of

RATE_TOLERANCE = 2e-5  # A rate taken from rounded times is not exact.
LONGEST_LOSS = 100  # More lost samples than this begin a new record.
WINDOW = 32  # Within so many rows, a stamp that was only late is followed by one on time.
FEW = 0.15  # The share of steps that may be odd in a log that still has one rate.


@dataclass(frozen=True)
class Timeline:
    """Times are in the column's own unit. Uneven rows have the `step` of the grid that suits them."""

    rows: range | np.ndarray  # Those that have a time, in its order.
    step: float
    doubt: float = 0.0  # The step's relative uncertainty.
    gaps: dict[int, int] = field(default_factory=dict)  # The samples lost before an ordered row; 0 for a new record.
    restarts: int = 0  # Steps back in time that no order cures.
    is_even: bool = True
    wandering: "Timeline | None" = None  # Uneven rows as samples all the same, if they keep to about one pace.

    @property
    def is_reordered(self) -> bool:
        return self.rows.step < 0 if isinstance(self.rows, range) else bool((np.diff(self.rows) < 0).any())

    def rate(self, seconds: float) -> float:
        """The roundest rate, or period, that the times allow, if their unit is so many seconds."""
        rate = 1 / (self.step * seconds)
        if abs(round(rate) / rate - 1) < RATE_TOLERANCE:
            return float(round(rate))
        for digits in range(1, 7):
            for tidy in _rounded(rate, digits), 1 / _rounded(1 / rate, digits):
                if abs(tidy / rate - 1) <= max(self.doubt, 1e-7):
                    return tidy
        return _rounded(rate, 7)


def straight(times: Vector) -> Timeline | None:
    """The timeline of times that keep to a straight line, as most do. This takes no memory."""
    first, count = times[:1][0], len(times)
    if not np.isfinite(first + times[-1:][0]):
        return None
    step = (times[-1:][0] - first) / max(count - 1, 1)
    low = high = 0.0
    line = first + step * np.arange(min(count, BLOCK))
    for at, block in enumerate(blocks_of(times)):
        offsets, ahead = block - line[: len(block)], at * BLOCK * step
        low, high = min(offsets.min() - ahead, low), max(offsets.max() - ahead, high)
        if not high - low < abs(step) / 2:
            return None
    return Timeline(range(count)[:: int(np.sign(step))], abs(step), 2 * (high - low) / abs(step * count))


def survey(saved: np.ndarray) -> Timeline:
    """The timeline of any times that change."""
    rows = _in_order(saved)
    steps = np.diff(saved[rows])
    # A time that comes twice among even steps is a row written again, or an hourly clock that was set back.
    is_repeat = (steps == 0) & (np.sum(steps == 0) < 8) & np.isclose(np.roll(steps, 1), np.roll(steps, -1), 0.01, 0)
    is_restart = (steps < 0) | (is_repeat & (np.roll(steps, 1) > 0) & (np.mean(steps == 0) < FEW))
    steps[is_restart] = np.median(steps[steps > 0])
    breaks = np.where(is_restart, np.inf, 0)
    found = _as_even(steps, breaks) or _as_uneven(steps, breaks)
    return replace(found, rows=rows, restarts=int(is_restart.sum()))


def _in_order(times: np.ndarray) -> np.ndarray:
    """Sorting is right unless times overlap, as when a clock is set back or each run starts from zero."""
    rows = np.flatnonzero(~np.isnan(times))
    rows = rows[::-1] if np.sign(np.diff(times[rows])).sum() < 0 else rows
    if (np.diff(times[rows]) >= 0).all():
        return rows
    order = rows[np.argsort(times[rows], kind="stable")]
    steps = np.diff(times[order])
    return order if steps.min() > np.median(steps) / 4 else rows


def _as_even(steps: np.ndarray, breaks: np.ndarray) -> Timeline | None:
    """The timeline, if the rows were taken at one rate and only their stamps are irregular.

    A stamp that is late, rounded or shared is soon followed by one on time. A lost row leaves all later ones late.
    So rows were lost where the least lateness of the rows to come jumps.
    """
    from scipy.ndimage import minimum_filter1d

    step, window = _first_guess(steps)
    times = np.r_[0, np.cumsum(steps)]
    for _ in range(2):
        late = times / step - np.arange(len(times))
        floor = minimum_filter1d(late, window, origin=-(window // 2), mode="nearest")
        scatter = np.quantile(late - floor, 0.9)
        # The last stamps may be late too, and a bunch that a pause cuts short ends late.
        floor[-window:] = np.minimum(floor[-window:], max(late[-1] - scatter, floor[-window - 1]))
        jumps = np.diff(floor)
        is_bunch = (scatter > 1) & (steps < step * (1.25 * scatter + 2))
        lost = np.where((jumps > max(1, scatter) / 2) & ~is_bunch, np.round(jumps), 0).astype(int)
        step, doubt = _fitted_step(steps, lost)

    slack = max(1, scatter / 3)
    floor[1:] -= np.cumsum(lost)
    drifts = np.mean(abs(floor[window:] - floor[:-window]) > slack) > 0.03
    has_extra_rows = jumps.min() < -0.75 * max(1, scatter) or late[0] - floor[0] > scatter + 0.75 * slack
    is_sparse = lost[lost <= LONGEST_LOSS].sum() > len(times)
    shares_times = np.mean(steps == 0) > FEW  # Such rows have no times to be placed by.
    if (drifts or has_extra_rows or is_sparse or _changes_pace(steps, lost > 0)) and not shares_times:
        return None
    return Timeline(range(0), step, doubt, _gaps(lost + breaks))


def _first_guess(steps: np.ndarray) -> tuple[float, int]:
    """The step, and a number of rows that spans several of the clock's ticks."""
    multiples = steps / np.median(steps[steps > 0])
    whole = np.round(multiples)
    spacings = np.diff(np.flatnonzero(whole != 1))  # Rounding is regular: 950 Hz in milliseconds skips every 20th.
    is_rounded = len(spacings) >= 7 and np.ptp(np.quantile(spacings, [0.05, 0.95])) <= 2
    beat = np.median(spacings) if is_rounded and np.median(whole[whole != 1]) <= 2 else 0
    window = int(min(max(WINDOW, 2 * beat, 4 * len(steps) / np.count_nonzero(steps)), (len(steps) + 4) / 5))
    times = np.r_[0, np.cumsum(steps)]
    means = (times[window:] - times[:-window]) / window
    middle = np.quantile(means[means > 0], 0.5, method="lower")
    # Where many rows are lost the mean step misleads, and where they come in bunches the usual one does.
    is_lattice = np.mean((abs(multiples - whole) < 0.25) & (whole > 0)) > 0.9 and not beat
    if is_lattice and np.quantile(means, 0.05) < 4 * (usual := steps[whole == 1].mean()):
        return float(usual), window
    return float(means[abs(means - middle) < 0.3 * middle].mean()), window


def _fitted_step(steps: np.ndarray, lost: np.ndarray) -> tuple[float, float]:
    """The least-squares slope of time between the gaps, which weighs steps by a parabola, and its uncertainty."""
    edges = np.r_[-1, np.flatnonzero(lost), len(steps)]
    stretch, at = np.cumsum(lost > 0), np.arange(len(steps), dtype=float)
    weights = (at - edges[stretch]) * (edges[stretch + 1] - at) + 1e-9 * (lost == 0)
    step = float(weights @ steps / weights.sum()) if weights @ steps else float(steps.mean())
    return step, float(3 * np.sqrt(weights @ (steps / step - 1) ** 2 / (weights.sum() or 1)) / np.diff(edges).max())


def _changes_pace(steps: np.ndarray, is_long: np.ndarray) -> bool:
    """Whether the long steps come in runs of one length, which a logger makes on purpose and chance does not."""
    is_repeated = np.isclose(steps[1:], steps[:-1], rtol=0.1, atol=0)
    return bool(np.sum(is_long[1:-1] & is_repeated[1:] & is_repeated[:-1]) > is_long.sum() / 4)


def _as_uneven(steps: np.ndarray, breaks: np.ndarray) -> Timeline:
    """The grid has the fastest pace that the log keeps for a while, or else its median step. Pauses cut it."""
    moving = steps[steps > 0]
    fast, median = np.quantile(moving, [0.1, 0.5], method="lower")
    padded = np.pad(steps, 2, constant_values=median)
    is_pause = steps > 10 * np.max([padded[:-4], padded[1:-3], padded[3:-1], padded[4:]], 0).clip(median)
    paced = moving[abs(moving / fast - 1) < 0.05]
    is_pace = len(paced) >= 0.1 * len(moving)
    most = max(4 * len(steps), 2**22 if is_pace else 0)  # The grid must not dwarf the file.
    pace = Timeline(range(0), paced.mean(), 3 * paced.std() / paced.mean() / np.sqrt(len(paced)))
    step = 1 / pace.rate(1) if is_pace else _rounded(median, 2)
    is_usual = (steps > 0.3 * median) & (steps < 2.5 * median)
    lost = np.where(steps < 2.5 * median, 0, np.round(steps / median) - 1)
    wandering = Timeline(range(0), steps[lost == 0].mean(), 1 / len(steps), _gaps(lost + breaks))
    is_wandering = is_usual.mean() > 0.9 and np.mean(abs(steps / median - 1) < 0.05) < 0.8
    gaps = _gaps(np.where(is_pause, np.inf, breaks))
    step = max(step, _rounded(steps[~is_pause].sum() / most, 2))
    return Timeline(range(0), step, gaps=gaps, is_even=False, wandering=wandering if is_wandering else None)


def _gaps(lost: np.ndarray) -> dict[int, int]:
    """From the samples lost in each step."""
    return {int(at) + 1: int(lost[at]) if lost[at] <= LONGEST_LOSS else 0 for at in np.flatnonzero(lost)}


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
