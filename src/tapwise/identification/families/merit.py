"""Whether one model is really better than another."""

from typing import NamedTuple, Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.state_space.residuals import correlation_time
from tapwise.identification.families.base import Candidate
from tapwise.identification.split import Split

PIECES = 12  # of the choosing part, to tell a gain from chance
SLACK, PLAIN = np.log(10) / 100, 0.6  # logs of error ratios: 0.1 dB is no gain, and 2.6 dB needs no test
AHEAD = np.log(10) * np.array([0.02, 1.0])  # the same for looking ahead: 0.2 and 10 dB
STANDARD_ERRORS, FLOOR = 2.5, 0.02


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
        """The mean log of the error power, so that each target counts by its own error, whatever its units.

        So does each piece, down to a floor. One that goes where the fit had no data then does not decide alone,
        and the last fit will have that data.
        """
        return float(np.log(self.pieces + FLOOR * self.pieces.mean(0)).mean())

    def gain(self, rival: "Merit") -> float:
        """The log of the ratio of errors. Where few of them are independent, those of the fits have a say too."""
        fitted = np.log((rival.candidate.fitted_error + 1e-14) / (self.candidate.fitted_error + 1e-14))
        share = 1 / (1 + min(self.independent, rival.independent) / 1.5)
        return float((1 - share) * (rival.loss - self.loss) + share * fitted)

    def growth(self, rival: "Merit") -> float:
        """The log of the ratio of sizes, in which the first few parameters count for little."""
        return float(np.log(max((self.candidate.size + 10) / (rival.candidate.size + 10), 1)))

    def luck(self, rival: "Merit") -> float:
        """What a larger model may gain only because it had more ways to suit the few independent errors."""
        return self.growth(rival) / self.independent**0.5

    def beats(self, rival: "Merit", in_sample: bool, ahead: bool = False) -> bool:
        """By more than chance, or the best of many tries, would explain. In sample, by Schwarz's criterion."""
        least, plain = AHEAD if ahead else (SLACK, PLAIN)
        gain, values = self.gain(rival), self.independent * self.pieces.shape[1]
        if in_sample:
            # The error of a model that is too simple is smooth too, and there the count above is too small.
            values = max(values, 1.5 * self.values**0.5)
            added, spare = max(self.candidate.size - rival.candidate.size, 1), 1 - self.candidate.size / self.values
            return spare > 0.5 and gain > max(least, added * np.log(values) / values / spare**2)
        gains = np.log(rival.pieces / self.pieces).mean(1)
        steady = gains.mean() > STANDARD_ERRORS * gains.std() / max(len(gains) - 1, 1) ** 0.5
        gain -= self.luck(rival)
        return bool(gain > plain or (steady and gain > max(least, 12 / values)))
