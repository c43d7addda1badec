"""How well a prediction meets its target, and whether what it leaves is noise."""

from typing import NamedTuple, Self

import numpy as np
from scipy import fft
from scipy.special import ndtri

from tapwise.engine.arrays import Array

LAGS, FALSE_ALARMS = 40, 0.01
MOSTLY_GAIN = 0.5  # the rms of an error of gain, over that of the rest of the error, from which it is named
MATTERS = 0.02  # the share of the error that a correlation must account for, however sure it is


def nmse_db(target: Array, prediction: Array) -> float:
    """Error energy over target energy, where the target is not missing."""
    error, energy = (np.nansum(abs(signal) ** 2, dtype=float) for signal in (target - prediction, target))
    return float(10 * np.log10(np.clip(error / energy, 1e-32, 1e32))) if energy else 0.0


class Scores(NamedTuple):
    """For each target: the rms error, and its power over the target's variance."""

    rmse: Array
    shares: Array

    @classmethod
    def of(cls, target: Array, prediction: Array) -> Self:
        counts = np.maximum(np.count_nonzero(~np.isnan(target), axis=0), 1)
        swing = target - np.nansum(target, axis=0) / counts
        error, variance = (np.nansum(abs(signal) ** 2, axis=0) / counts for signal in (target - prediction, swing))
        return cls(np.sqrt(error), np.where(variance > 0, np.clip(error / (variance + 1e-300), 1e-32, 1e32), 1.0))

    @property
    def fit_percent(self) -> Array:
        """100 for no error, and 0 for the error of the target's mean."""
        return 100 * (1 - np.sqrt(self.shares))

    @property
    def error_db(self) -> float:
        """NMSE about the mean, averaged over the targets in decibels."""
        return float(10 * np.log10(self.shares).mean())


class Residuals(NamedTuple):
    """Correlations of the error from lag -LAGS to LAGS, and the bounds that noise keeps at all lags together.

    With several channels, each is that of the pair which comes nearest to its bound.
    """

    lags: Array
    autocorrelation: Array
    autocorrelation_bound: float
    input_correlation: Array  # at positive lags the input comes first
    input_correlation_bound: float
    verdict: str  # "white noise", "coloured noise", or "unmodelled" and "gain", "dynamics" or "nonlinearity"

    @classmethod
    def of(cls, x: Array, error: Array, prediction: Array, independent: float = 1.0) -> Self:
        """x is aligned with the error. `independent` is the share of the samples that are no repeats."""
        error, reach = np.nan_to_num(error - np.nanmean(error, axis=0)), min(LAGS, len(error) // 4)
        tests = _Tests(error, reach, independent)
        own, own_bound, coloured = tests.worst(error, itself=True)
        linear, linear_bound, dynamic = tests.worst(x)
        bent = any(tests.worst(_bends(signal))[2] for signal in (x, prediction))
        verdicts = {
            "unmodelled gain": _gain_differs(error, prediction, reach, independent),
            "unmodelled dynamics": dynamic,
            "unmodelled nonlinearity": bent,
            "coloured noise": coloured,
        }
        verdict = next((name for name, holds in verdicts.items() if holds), "white noise")
        return cls(np.arange(-reach, reach + 1), own, own_bound, linear, linear_bound, verdict)


def _gain_differs(error: Array, prediction: Array, reach: int, independent: float) -> bool:
    """Whether most of some target's error is a multiple of the prediction, beyond what the rest gives by chance.

    The whole error would not do as the measure of chance: it is as smooth as the prediction, because of that multiple.
    """
    for own, swing in zip(error.T, (prediction - prediction.mean(0)).T, strict=True):
        scaled = swing * np.vdot(swing, own) / (np.vdot(swing, swing) + 1e-300)
        rest = (own - scaled)[:, None]
        bound = _Tests(rest, reach, independent).worst(swing[:, None])[1]
        if np.linalg.norm(scaled) > max(bound, MOSTLY_GAIN) * np.linalg.norm(rest):
            return True
    return False


def _bends(signal: Array) -> Array:
    """Each channel's square and cube, less what is linear in it."""
    s = (signal - signal.mean(0)) / (signal.std(0) + 1e-300)
    powers = np.hstack([abs(s) ** 2, abs(s) ** 2 * s])
    s = np.hstack([s, s])
    return powers - s * np.mean(powers * s.conj(), axis=0)


class _Tests:
    def __init__(self, error: Array, reach: int, independent: float) -> None:
        self.size, self.lags = fft.next_fast_len(len(error) + reach), np.arange(-reach, reach + 1)
        self.samples, self.independent, self.errors = len(error), independent, self._spectra(error)
        self.real = not np.iscomplexobj(error)

    def _spectra(self, signal: Array) -> Array:
        swing = signal - signal.mean(0)
        return fft.fft(swing / (np.linalg.norm(swing, axis=0) + 1e-300), self.size, axis=0).T

    def worst(self, signal: Array, itself: bool = False) -> tuple[Array, float, bool]:
        """The correlation, its bound, and whether the error's dependence on the past is both sure and large."""
        sources = self.errors if itself else self._spectra(signal)
        pairs = list(zip(sources, sources, strict=True)) if itself else [(e, s) for e in self.errors for s in sources]
        sigmas, found = -ndtri(FALSE_ALARMS / (8 * len(self.lags) * len(pairs))), []
        for error, source in pairs:
            correlation = fft.ifft(error * source.conj())[self.lags]
            # Bartlett's variance: where both signals are coloured, chance correlations are larger.
            overlap = (
                1.0
                if itself
                else np.sum((fft.ifft(abs(error) ** 2) * fft.ifft(abs(source) ** 2).conj())[self.lags]).real
            )
            bound = min(sigmas * np.sqrt(max(overlap, 1.0) / (self.samples * self.independent)), 1.0)
            past = abs(correlation[self.lags >= itself])
            found.append(
                (past.max(initial=0) / bound, correlation.real if self.real else abs(correlation), bound, past)
            )
        _, correlation, bound, past = max(found, key=lambda each: each[0])
        return correlation, float(bound), bool(np.sum(past[past > bound] ** 2) > MATTERS)
