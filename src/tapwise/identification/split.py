"""Dividing a record into what is fitted, what chooses among fits, and what scores the choice."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record, Records, Segment
from tapwise.structures.levels import Level, measure

CHOOSING_SHARE, SCORING_SHARE = 0.2, 0.15
PIECES, SHORTEST = 400, 8


@dataclass(frozen=True)
class Split:
    """Stretches are (start, stop) in the target's time."""

    x: Array
    d: Array
    levels: tuple[Level, Level]
    fitting: tuple[int, int]
    choosing: tuple[int, int]
    scoring: tuple[int, int]

    @classmethod
    def of(cls, x: Array, d: Array, hold_out: bool, lags: tuple[int, int] = (0, 0)) -> Self:
        """Shares count only the pieces in which the target is alive and has an input at these lags, so
        that no part is all silence."""
        edges = np.unique(
            np.linspace(max(lags[1], 0), len(x) + min(lags[0], 0), min(PIECES, len(x) // 16) + 1).astype(int)
        )
        alive = np.ones(len(edges) - 1)
        for signal in (x, d) if max(map(abs, lags)) < edges[1] - edges[0] else (d,):
            swings = np.array([piece.var(0).sum() for piece in np.split(signal, edges)[1:-1]])
            alive *= np.where(swings > 1e-4 * np.quantile(swings, 0.98), 1.0, 1e-3)
        progress = np.r_[0, np.cumsum(alive)] / alive.sum()
        scored = SCORING_SHARE if hold_out else 0.0
        shares = [(1 - scored) * (1 - CHOOSING_SHARE), 1 - scored]
        first, second = np.maximum(np.interp(shares, progress, edges).round(), edges[0] + SHORTEST * np.array([2, 3]))
        second = min(second, edges[-1] - SHORTEST) if hold_out else len(x)
        first = min(first, min(second, edges[-1]) - SHORTEST)
        first, second = int(first), int(second)
        levels = measure(x[:second]), measure(d[:second])
        return cls(x, d, levels, (0, first), (first, second), (second, len(x)))

    @property
    def alive(self) -> bool:
        return all(level.rms.any() for level in self.levels)

    @property
    def known(self) -> tuple[int, int]:
        """All that may be seen before the score is taken."""
        return 0, self.scoring[0]

    def record(self, stretch: tuple[int, int], delay: int, memory: int) -> Records:
        """As much of a stretch as a model with this delay and memory has the inputs for."""
        record = Record(self.x, self.d).aligned(delay)
        start, stop = (edge - max(delay, 0) for edge in stretch)
        start = max(start, memory)
        return Records((Segment(record, start, max(min(stop, len(record.x)), start)),), memory)
