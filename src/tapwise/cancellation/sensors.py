"""Interference that reaches the signal by a short path: multichannel RLS, which starts from a least-squares fit."""

import numpy as np

from tapwise.cancellation.conditioning import bridged, own_offset, without_baseline
from tapwise.cancellation.continuation import FITTED, continued
from tapwise.cancellation.inputs import Inputs
from tapwise.cancellation.methods import Adaptive
from tapwise.engine.arrays import Array
from tapwise.engine.checks import check_count
from tapwise.filters.linear import RLS
from tapwise.signals.lags import CLEAR, strongest_lag
from tapwise.signals.outliers import gross, runs, unexplained

TAPS = 16
FIT_SAMPLES = 1 << 16
RIDGE = 1e-6  # a narrow reference leaves most of the taps undetermined
SAMPLES_PER_WEIGHT = 10  # with fewer, a filter would fit the wanted signal away too
MEMORY_PER_WEIGHT = 200  # samples; tracking then adds noise 26 dB below the wanted signal
SUSPECT = 5.0  # standard deviations of a reference
NOTICEABLE = 0.05  # a relative difference between what two fits leave


class LeastSquares(Adaptive):
    """If the signal is `wandering`, it learns without the signal's baseline, and its first fit is to differences."""

    name = "RLS"

    def __init__(self, inputs: Inputs, taps: int | None, delay: int, wandering: bool) -> None:
        references, signal = (each[: FIT_SAMPLES + abs(delay)] for each in inputs.opening)
        count, ordinary = references.shape[1], bridged(inputs.opening[0])
        taps = _affordable_taps(taps, count, max(len(signal) - abs(delay), 0))
        delay -= taps // 4  # sensors on one body or circuit may lead each other as well as lag
        self.wandering, self.x_offset, self.d_offset = wandering, ordinary.mean(0), bridged(inputs.opening[1]).mean(0)
        self.gains = 1 / np.where(ordinary.std(0) > 0, ordinary.std(0), 1.0)  # references may come in different units
        self.model = RLS(taps, forgetting=1 - 1 / (MEMORY_PER_WEIGHT * count * taps), delay=delay)

        # A rough fit tells bad values from true pulses. For the second fit, it stands in for the bad ones.
        self.fit(*map(bridged, self.centred(references, signal)))
        x, d, good = self.conditioned(references, signal)
        d = np.where(good[:, None], d, self.model.predict(x))
        self.fit(x, d)

        self.left = signal - self.d_offset - self.model.predict(x)
        by_chance = self.gains * (self.x_offset - own_offset(ordinary))
        self.mean_output = self.model.weights.reshape(d.shape[1], count, taps).sum(2) @ by_chance
        self.model.filter(continued(x[:FITTED][::-1], taps + max(delay, 0))[::-1])
        self.label = f"RLS with {taps} tap{'s' * (taps > 1)} on each reference"
        peaks = [strongest_lag(reference, d[:, 0], range(delay, delay + taps), None) for reference in x.T]
        self.delays = np.array([peak.lag if peak.clarity > CLEAR else np.nan for peak in peaks])
        if len(x) == len(ordinary):  # the fit saw all, so tracking has to earn the noise that it adds
            self.learning = not wandering and self.rehearse(inputs.opening).var(0).sum() < self.left.var(0).sum()

    def fit(self, x: Array, d: Array) -> None:
        fitted = (np.diff(x, axis=0), np.diff(d, axis=0)) if self.wandering else (x, d)
        self.model.fit(*fitted, ridge=RIDGE).restart()

    def centred(self, x: Array, d: Array) -> tuple[Array, Array]:
        return self.gains * (x - self.x_offset), without_baseline(d) if self.wandering else d - self.d_offset

    def conditioned(self, x: Array, d: Array) -> tuple[Array, Array, Array]:
        """A far-out value of a reference is bad unless the signal answers it. Bad values become the mean."""
        x, d = self.centred(x, d)
        suspects, good = gross(x) | (abs(x) > SUSPECT), np.ones(len(d), bool)
        for channel in np.flatnonzero(suspects.any(0)):
            answer = self.model.predict(x * suspects * (np.arange(x.shape[1]) == channel))
            rest = d - self.model.predict(x * ~suspects)
            for start, stop in runs(suspects[:, channel]):
                reach = slice(*np.maximum([start + self.model.delay, stop + self.model.delay + self.model.taps], 0))
                if not np.linalg.norm(rest[reach]) > np.linalg.norm(answer[reach]) / 2:
                    x[start:stop, channel], good[reach] = 0, False
        y = self.model.predict(x)
        return x, d, good & ~unexplained(np.where(good[:, None], d, y), y).any(1)


def best_fit(inputs: Inputs, taps: int | None, delay: int) -> LeastSquares:
    """The one for a wandering signal, if it leaves less roughness and no more size. A baseline would swamp a power."""
    fits = plain, wandering = LeastSquares(inputs, taps, delay, False), LeastSquares(inputs, taps, delay, True)
    roughness = [abs(np.diff(fit.left, axis=0)).mean() for fit in fits]
    size = [abs(fit.left - np.median(fit.left.real, 0)).mean() for fit in fits]
    is_better = roughness[1] < (1 - NOTICEABLE) * roughness[0] and size[1] < (1 + NOTICEABLE) * size[0]
    return wandering if is_better else plain


def _affordable_taps(taps: int | None, references: int, samples: int) -> int:
    """Those that were asked for, or up to TAPS."""
    most = samples // (SAMPLES_PER_WEIGHT * references)
    taps = max(min(TAPS, most), 1) if taps is None else taps
    check_count("--taps", taps, 1, 4096)
    if taps > most:
        weights = "one weight needs" if references * taps == 1 else f"{references * taps:,} weights need"
        raise ValueError(f"{weights} {SAMPLES_PER_WEIGHT * references * taps:,} samples, but there are {samples:,}")
    return taps
