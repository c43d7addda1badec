"""Whether one model is really better than another."""

from typing import NamedTuple, Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.state_space.residuals import correlation_time
from tapwise.identification.families.base import Candidate
from tapwise.identification.split import Split

PIECES = 12  # of the choosing part, to tell a gain from chance
SLACK, PLAIN = np.log(10) / 100, 0.6  # logs of error ratios: 0.1 dB is no gain, and 2.6 dB needs no test
STANDARD_ERRORS = 2.5


class Merit(NamedTuple):
    """Of a candidate, on the choosing part."""

    candidate: Candidate
    pieces: Array  # (pieces, targets): error powers relative to the target's level
    values: int  # how many errors there are
    independent: float  # about how many independent errors there are

    @classmethod
    def of(cls, candidate: Candidate, split: Split) -> Self:
        part = split.judged(split.choosing)
        targets = split.targets(part)
        with np.errstate(all="ignore"):
            e = np.where(np.isnan(targets), 0, (targets - candidate.response(part)) / split.levels[1].scale)
        e = np.where(abs(e) < 1e9, e, 1e9)
        pieces = [np.mean(abs(piece) ** 2, axis=0) + 1e-14 for piece in np.array_split(e, min(PIECES, len(e)))]
        return cls(candidate, np.array(pieces), e.size, max(len(e) * split.novel_share / correlation_time([e]), 4.0))

    @property
    def loss(self) -> float:
        """The log of the error power. Each target counts by its own error, whatever its units."""
        return float(np.log(self.pieces.mean(0)).mean())

    def beats(self, rival: "Merit", in_sample: bool, least: float = SLACK) -> bool:
        """By more than chance, or the best of many tries, would explain. In sample, by Schwarz's criterion."""
        gain, values = rival.loss - self.loss, self.independent * self.pieces.shape[1]
        if in_sample:
            added, spare = max(self.candidate.size - rival.candidate.size, 1), 1 - self.candidate.size / self.values
            return spare > 0.5 and gain > max(least, added * np.log(values) / values / spare**2)
        gains = ((rival.pieces - self.pieces) / np.maximum(rival.pieces, self.pieces).mean(0)).mean(1)
        steady = gains.mean() > STANDARD_ERRORS * gains.std() / max(len(gains) - 1, 1) ** 0.5
        return bool(gain > max(least, PLAIN) or (steady and gain > max(least, 12 / values)))
