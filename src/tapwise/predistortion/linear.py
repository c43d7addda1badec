"""Linear responses, which may begin before lag zero."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cholesky, solve, solve_triangular
from scipy.signal import oaconvolve

from tapwise.engine.arrays import Array
from tapwise.fitting.linear import normal_equations
from tapwise.signals.spectra import inverse, transform

SINC = 32  # samples to each side


class Response(NamedTuple):
    taps: Array
    first: int = 0  # the lag of taps[0]

    @classmethod
    def delay(cls, samples: float) -> Self:
        """By a fraction of a sample too."""
        whole = round(samples)
        if whole == samples:
            return cls(np.ones(1), whole)
        times = np.arange(-SINC, SINC + 1) - (samples - whole)
        return cls(np.sinc(times) * np.i0(9 * np.sqrt(1 - (times / (SINC + 1)) ** 2)) / np.i0(9), whole - SINC)

    @classmethod
    def of(cls, spectrum: Array, like: Array, lags: Array) -> Self:
        """The taps at these neighbouring lags, of a spectrum on the grid of `like`."""
        return cls(inverse(spectrum, like)[lags], int(lags[0]))

    @property
    def lags(self) -> Array:
        return self.first + np.arange(self.taps.shape[-1])

    def at(self, lags: Array) -> Array:
        """The taps at these lags, which are zero beyond its ends."""
        return np.where(np.isin(lags, self.lags), self.taps.take(lags - self.first, mode="clip"), 0)

    def spectrum(self, like: Array) -> Array:
        """On the grid of the `transform` of such signals. `taps` may have a row for each of several responses."""
        wrapped = np.zeros((*self.taps.shape[:-1], like.shape[-1]), like.dtype)
        wrapped[..., self.lags] = self.taps
        return transform(wrapped)

    def __call__(self, x: Array) -> Array:
        """The response to a signal with zeros beyond its ends."""
        y = np.pad(oaconvolve(x, self.taps), (max(self.first, 0), max(-self.first, 0)))
        return y[max(-self.first, 0) :][: len(x)]


def best_linear(x: Array, y: Array, lead: int, longest: int) -> Response:
    """For signals of about unit gain and no delay. It is as long as the record can justify, and goes on smoothly
    into bands that x leaves empty."""
    taps = min(lead + longest, len(x) // 8)
    lead = min(lead, taps // 4)
    equations = normal_equations(x[lead:, None], (y - x)[: len(x) - lead, None], taps)
    factor = cholesky(equations.regularised(ridge=1e-9), lower=True)
    gains = abs(solve_triangular(factor, equations.cross[:, 0], lower=True)) ** 2  # what each further tap explains
    errors = np.maximum(equations.energy[0] - np.cumsum(gains), 1e-9 * equations.gram[1, 1].real)
    scores = np.log(errors) + np.arange(taps + 1) * 2 * np.log(len(x)) / len(x)  # twice the BIC's cost of a tap
    taps = 2 * lead + int(scores[2 * lead :].argmin())
    lags = np.arange(taps) - lead
    precision = np.r_[0, (1 + abs(lags)) ** 2] * 30 * errors[taps] / equations.samples
    gram = equations.regularised()[: taps + 1, : taps + 1] + np.diag(precision)
    return Response(solve(gram, equations.cross[: taps + 1, 0], assume_a="pos")[1:] + (lags == 0), -lead)
