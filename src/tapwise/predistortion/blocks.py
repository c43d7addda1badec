"""The blocks of a cascade. Each is linear in its own parameters, and takes signals as periodic along their last axis.

A block's numbers are `start + parameters @ basis`, and the basis is scaled so that the prior of every parameter
is a unit normal. What a record leaves open therefore stays at the start, or goes on smoothly from what it shows.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Chebyshev
from numpy.polynomial.polynomial import polyder, polyval
from scipy.linalg import block_diag

from tapwise.activations import Activation, Spline
from tapwise.engine.arrays import Array
from tapwise.fitting.network.curves import grid, through
from tapwise.model.stages import Polynomial
from tapwise.predistortion.linear import Response
from tapwise.signals.spectra import inverse, transform

Tangent = Callable[[Array], Array]  # from small changes of a block's input, a row each, to those of its output
INTERVALS = 16


@dataclass(frozen=True, eq=False)
class Block:
    start: Array
    basis: Array  # (parameters, numbers)

    def numbers(self, parameters: Array) -> Array:
        return self.start + parameters @ self.basis

    def run(self, numbers: Array, x: Array) -> Array:
        raise NotImplementedError

    def slopes(self, x: Array) -> Array:
        """The derivative of the output by each parameter, for one period."""
        raise NotImplementedError

    def tangent(self, numbers: Array, x: Array) -> Tangent:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Convolution(Block):
    lags: Array

    def run(self, numbers: Array, x: Array) -> Array:
        return inverse(transform(x) * Response(numbers, self.lags[0]).spectrum(x).astype(np.result_type(x, 1j)), x)

    def slopes(self, x: Array) -> Array:
        delayed = np.lib.stride_tricks.sliding_window_view(np.r_[x, x], len(x))[-self.lags % len(x)]
        return self.basis.astype(x.dtype) @ delayed

    def tangent(self, numbers: Array, x: Array) -> Tangent:
        return lambda changes: self.run(numbers, changes)


def convolution(start: Response, lags: Array, dense: int, size: float, reach: float) -> Convolution:
    """Taps of about `size` near lag zero, which shrink beyond `reach`. Within `dense` of it each is free. Farther
    out they are joined by ever longer straight lines, since what rings that long is slow."""
    far = np.unique(np.round(dense * (1 + max(1.8 / dense, 0.08)) ** np.arange(60)))
    knots = np.unique(np.clip(np.r_[-far, -dense:dense, far], lags[0], lags[-1]))
    hats = np.array([np.interp(lags, knots, row) for row in np.eye(len(knots))])
    return Convolution(start.at(lags), hats * (size / (1 + (knots / reach) ** 2))[:, None], lags)


@dataclass(frozen=True, eq=False)
class Bend(Block):
    """A curve without memory."""

    activation: Activation

    def run(self, numbers: Array, x: Array) -> Array:
        return self.activation(x, numbers)

    def slopes(self, x: Array) -> Array:
        return self.basis @ self.activation.derivatives(x)[1].T

    def tangent(self, numbers: Array, x: Array) -> Tangent:
        slope = self.activation.derivatives(x, numbers)[0]
        mirror = (slope * x - self.run(numbers, x)) / np.where(x == 0, 1, x.conj()) if np.iscomplexobj(x) else 0 * x
        return lambda changes: _widely(slope, mirror, changes)


def _widely(direct: Array, mirror: Array, changes: Array) -> Array:
    """The widely linear map: direct * changes + mirror * conj(changes)."""
    if np.isrealobj(changes):
        return (direct + mirror).astype(changes.dtype) * changes
    return direct.astype(changes.dtype) * changes + mirror.astype(changes.dtype) * changes.conj()


def bend(is_complex: bool) -> Bend:
    """A spline up to an amplitude of 1, which starts straight and passes through zero."""
    spline = Spline(INTERVALS if is_complex else 2 * INTERVALS, 1.0)
    points, centres = grid(spline, is_complex), spline.centres(is_complex)
    distances = np.subtract.outer(centres, centres) ** 2
    covariance = 0.3**2 * np.exp(-distances / 0.5) + 0.05**2 * np.exp(-distances / 0.04) + 0.01**2 * (distances == 0)
    basis = np.linalg.cholesky(covariance).T
    if not is_complex:
        basis = basis - (basis @ spline.derivatives(0.0)[1])[:, None]
    return Bend(through(spline, points, points), basis, spline)


@dataclass(frozen=True, eq=False)
class Memory(Block):
    """A generalised memory polynomial: the sum of c x[n - a] e[n - b]^p over terms (a, b, p), for the envelope e."""

    terms: Array  # as in `Polynomial`, with lags of either sign
    stride: int

    def run(self, numbers: Array, x: Array) -> Array:
        y = np.zeros_like(x)
        for number, product in zip(numbers, self._products(x), strict=True):
            y += number * product
        return y

    def slopes(self, x: Array) -> Array:
        return self.basis.astype(x.dtype) @ np.array(list(self._products(x)))

    def tangent(self, numbers: Array, x: Array) -> Tangent:
        """Of the terms within a stride. The others are small."""
        lags, envelope = (-self.stride, 0, self.stride), Polynomial.envelope(x)
        direct, mirror = ({lag: np.zeros_like(x) for lag in lags} for _ in range(2))
        turn = (np.sign(x) if np.iscomplexobj(x) else 1) * (abs(x) < 1) / 2  # de = conj(turn) dx + turn conj(dx)
        for a, b in itertools.product(lags, lags):
            if (chosen := (self.terms[:, :2] == (a, b)).all(1)).any():
                curve = numbers[chosen] @ np.eye(self.terms[:, 2].max() + 1)[self.terms[chosen, 2]]
                e, turned = np.roll(envelope, b), np.roll(turn, b)
                bend = np.roll(x, a) * polyval(e, polyder(curve))
                direct[a] += polyval(e, curve)
                direct[b] += bend * turned.conj()
                mirror[b] += bend * turned

        def tangent(changes: Array) -> Array:
            late = {lag: np.roll(changes, lag, axis=-1) for lag in direct}
            return sum(_widely(direct[lag], mirror[lag], late[lag]) for lag in direct)  # type: ignore[return-value]

        return tangent

    def _products(self, x: Array) -> Iterator[Array]:
        size, envelope = x.shape[-1], Polynomial.envelope(np.concatenate([x, x], axis=-1))
        signals = {a: np.roll(x, a, axis=-1) for a in set(self.terms[:, 0].tolist())}
        powers = np.cumprod([np.ones_like(envelope), *[envelope] * self.terms[:, 2].max()], axis=0)
        return (signals[a] * powers[p][..., -b % size :][..., :size] for a, b, p in self.terms.tolist())


def memory(entering: Array, stride: int) -> Memory:
    """For a signal like `entering`, with lags in units of `stride`. It starts as y = x, and has these groups of terms:

    - x itself, which is fixed;
    - the first and second differences of x, times polynomials of the envelope;
    - x, times those differences of the polynomials;
    - a few small products of samples farther apart;
    - x, times exponential averages of the envelope's past.
    """
    is_complex = np.iscomplexobj(entering)
    differences, powers = np.array([[0.5, 0, -0.5], [0.25, -0.5, 0.25]]), range(1, 6 if is_complex else 4)
    domain = [0 if is_complex else -1, 1]
    curves = [Chebyshev.basis(p, domain).convert(kind=np.polynomial.Polynomial).coef[1:] for p in powers]
    shapes = np.array([np.pad(curve, (0, len(powers) - len(curve))) for curve in curves])
    sizes = np.full((2, 1), 0.03)
    if not is_complex:  # a cone's speed and the coil's current are far larger than these differences of its place
        neighbours = np.array([np.roll(entering, lag * stride, axis=-1).ravel() for lag in (-1, 0, 1)])
        sizes = sizes / np.maximum(abs(differences @ neighbours).max(1, keepdims=True), 1e-4)
    few, ages = (2, 4) if is_complex else (1, 2), np.arange(3, 40)
    decays = np.exp(-ages / np.array([[2], [4], [8], [16], [32]]))
    farther = [(0, 2), (0, -2), (2, 0), (-2, 0), (1, 1), (-1, -1), (2, 2), (-2, -2)]
    groups = [
        ([(0, 0, 0)], np.zeros((0, 1))),
        ([(a, 0, p) for a in (-1, 0, 1) for p in powers], np.kron(sizes * differences, shapes)),
        ([(0, b, p) for b in (-1, 0, 1) for p in powers], np.kron(0.03 * differences, shapes)),
        ([(a, b, p) for a, b in farther for p in few], 0.02 * np.eye(len(farther) * len(few))),
        *(([(0, age, p) for age in ages], 0.1 * decays / decays.sum(1, keepdims=True)) for p in few),
    ]
    terms, basis = np.concatenate([terms for terms, _ in groups]), block_diag(*(rows for _, rows in groups))
    return Memory(np.eye(len(terms))[0], basis, terms * (stride, stride, 1), stride)
