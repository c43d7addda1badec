"""The input statistics that govern LMS and NLMS, along the eigenvectors of the input's covariance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tapwise.engine.checks import check_count
from tapwise.theory.checks import check_not_negative, finite_vector

MOST_TAPS = 4096  # time grows with the cube

# Relative to the strongest mode, a weaker one than this is rounding error: the input does not excite it.
_UNEXCITED = 1e-12


@dataclass(frozen=True, eq=False)
class Modes:
    """Moments of the update e conj(u) / n, for Gaussian modes u and a normaliser n (1 for LMS)."""

    powers: NDArray
    """E |u_i|^2."""
    vectors: NDArray
    """(taps, modes) directions."""
    freedom: int
    """Real degrees of freedom in a mode: 2 for complex input."""
    pull: NDArray
    """E |u_i|^2 / n: how fast the mean error of a mode shrinks."""
    coupling: NDArray
    """E |u_i u_j|^2 / n^2: how the error in one mode disturbs another."""
    noise_gain: NDArray
    """E |u_i|^2 / n^2: how noise disturbs a mode."""

    def largest_step(self) -> float:
        """The step at which `decay` stops being positive definite."""
        root = np.sqrt(self.pull)
        return float(2 / np.linalg.eigvalsh(self.coupling / np.outer(root, root))[-1])

    def rare_energy(self, chance: float) -> float:
        """A level that |u|^2 passes with at most this probability, by Chernoff's bound."""
        scales = 2 * self.powers / self.freedom
        tilts = np.linspace(0, 1, 202)[1:-1] / scales.max()
        cumulants = -np.log1p(-np.outer(tilts, scales)).sum(axis=1) * self.freedom / 2
        return float(((cumulants - np.log(chance)) / tilts).min())

    def decay(self, step: float) -> NDArray:
        """The symmetric matrix D of the modal errors' recursion p' = p - D p + step^2 noise noise_gain."""
        return 2 * step * np.diag(self.pull) - step**2 * self.coupling

    def steady_errors(self, step: float) -> NDArray:
        """Each mode's final mean square weight error, per unit of noise power."""
        per_mode = self.decay(step) / self.pull[:, None]  # well conditioned however coloured the input
        return np.linalg.solve(per_mode, step**2 * self.noise_gain / self.pull)


def lms_modes(taps: int, autocorrelation: ArrayLike) -> Modes:
    powers, vectors, freedom = _eigenmodes(taps, autocorrelation)
    return Modes(powers, vectors, freedom, powers, _fourth_moments(powers[None], np.ones(1), freedom), powers)


def nlms_modes(taps: int, autocorrelation: ArrayLike, regulariser: float) -> Modes:
    """Exact moments for n = regulariser + |u|^2, where |u|^2 = its mean would be far off with few modes.

    1 / n and 1 / n^2 are the integrals of exp(-s n) and s exp(-s n) over s > 0, and a Gaussian weighted by
    exp(-s n) is a narrower Gaussian. The trapezoid rule in log s converges geometrically.
    """
    check_not_negative(regulariser=regulariser)
    powers, vectors, freedom = _eigenmodes(taps, autocorrelation)
    if freedom * len(powers) <= 2 and regulariser == 0:
        raise ValueError(
            "regulariser must be above 0: with so few taps or tones, the input's energy comes near 0 "
            "so often that NLMS's mean square error is infinite"
        )
    spacing = 0.25
    s = np.exp(np.arange(-36, 100, spacing)) / (powers.sum() + regulariser)
    narrowing = 1 + np.outer(s, powers) * 2 / freedom
    weights = spacing * s * np.exp(-s * regulariser - np.log(narrowing).sum(axis=1) * freedom / 2)
    narrowed = powers / narrowing
    coupling = _fourth_moments(narrowed, s * weights, freedom)
    return Modes(powers, vectors, freedom, weights @ narrowed, coupling, (s * weights) @ narrowed)


def _fourth_moments(powers: NDArray, weights: NDArray, freedom: int) -> NDArray:
    """E |u_i u_j|^2 for independent Gaussians, summed with `weights` over the rows of `powers`."""
    products = (powers.T * weights) @ powers
    return products + np.diag(products.diagonal()) * 2 / freedom


def _eigenmodes(taps: int, autocorrelation: ArrayLike) -> tuple[NDArray, NDArray, int]:
    """The excited modes' powers and directions, and the real degrees of freedom of each."""
    from scipy.linalg import toeplitz

    check_count("taps", taps, 1, MOST_TAPS)
    lags = finite_vector("autocorrelation", autocorrelation)[:taps]
    if not abs(lags[0].imag) < 1e-6 * lags[0].real:
        raise ValueError(f"autocorrelation[0] is the input's power and must be above 0, not {lags[0]}")
    powers, vectors = np.linalg.eigh(toeplitz(np.pad(lags, (0, taps - len(lags)))))
    if powers[0] < -1e-6 * powers[-1]:
        raise ValueError(
            f"no signal has this autocorrelation over {taps} taps (lags left out count as 0): "
            f"its matrix has the eigenvalue {powers[0]:.3g}"
        )
    excited = powers > _UNEXCITED * powers[-1]
    return powers[excited], vectors[:, excited], 2 if np.iscomplexobj(lags) else 1
