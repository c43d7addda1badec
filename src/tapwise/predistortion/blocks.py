"""The blocks of a cascade. Each is linear in its own parameters, and takes signals as periodic along their last axis.

A block's numbers are `start + parameters @ basis`, and the basis is scaled so that the prior of every parameter
is a unit normal. What a record leaves open therefore stays at the start, or goes on smoothly from what it shows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from tapwise.activations import Activation, Spline
from tapwise.engine.arrays import Array
from tapwise.fitting.network.curves import grid, through
from tapwise.model.stages import Polynomial
from tapwise.predistortion.linear import Response
from tapwise.predistortion.spectra import inverse, transform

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
        return self.basis.astype(x.dtype) @ np.lib.stride_tricks.sliding_window_view(np.r_[x, x], len(x))[-self.lags % len(x)]

    def tangent(self, numbers: Array, x: Array) -> Tangent:
        return lambda changes: self.run(numbers, changes)


def convolution(start: Response, lags: Array, dense: int, size: float, reach: float) -> Convolution:
    """Taps of about `size` near lag zero, which shrink beyond `reach`. Within `dense` of it each is free. Farther
    out they are joined by ever longer straight lines, since what rings that long is slow."""
    far = np.unique(np.round(dense * 1.2 ** np.arange(40)))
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
        if np.isrealobj(x):
            return lambda changes: slope.astype(changes.dtype) * changes
        mirror = (slope * x - self.run(numbers, x)) / np.where(x == 0, 1, x.conj())
        return lambda changes: slope.astype(changes.dtype) * changes + mirror.astype(changes.dtype) * changes.conj()


def bend(is_complex: bool) -> Bend:
    """A spline up to an amplitude of 1, which starts straight and passes through zero."""
    spline = Spline(INTERVALS * (2 - is_complex), 1.0)
    points, centres = grid(spline, is_complex), spline.centres(is_complex)
    distances = np.subtract.outer(centres, centres) ** 2
    covariance = 0.3**2 * np.exp(-distances / 0.5) + 0.05**2 * np.exp(-distances / 0.04) + 0.01**2 * (distances == 0)
    basis = np.linalg.cholesky(covariance).T
    if not is_complex:
        basis = basis - (basis @ spline.derivatives(0.0)[1])[:, None]
    return Bend(through(spline, points, points), basis, spline)


@dataclass(frozen=True, eq=False)
class Memory(Block):
    """Small terms beside the signal itself, by which the gain depends on the envelope at other times."""

    terms: Array  # as in `Polynomial`, with lags of either sign

    def run(self, numbers: Array, x: Array) -> Array:
        y = np.zeros_like(x)
        for number, product in zip(numbers, self._products(x), strict=True):
            y += number * product
        return y

    def slopes(self, x: Array) -> Array:
        return self.basis.astype(x.dtype) @ np.array(list(self._products(x)))

    def tangent(self, numbers: Array, x: Array) -> Tangent:
        """The terms are small, so a change passes nearly as it is."""
        return lambda changes: changes

    def _products(self, x: Array) -> Iterator[Array]:
        size, envelope = x.shape[-1], Polynomial.envelope(np.concatenate([x, x], axis=-1))
        signals = {a: np.roll(x, a, axis=-1) for a in set(self.terms[:, 0])}
        powers = {p: envelope ** int(p) for p in set(self.terms[:, 2])}
        return (signals[a] * powers[p][..., -b % size :][..., :size] for a, b, p in self.terms)


def memory(is_complex: bool, stride: int) -> Memory:
    """Neighbouring samples, `stride` apart, each have terms. The envelope's longer past enters as decays."""
    near = [(a, b) for k in (-2, -1, 1, 2) for a, b in ((0, k), (k, 0), (k, k))]
    powers, slow_powers = ((1, 2, 4), (2, 4)) if is_complex else ((1, 2), (1, 2))
    ages = np.arange(3, 40)
    decays = np.exp(-ages / np.array([[2], [4], [8], [16], [32]]))
    terms = [(a, b, p) for a, b in near for p in powers] + [(0, age, p) for p in slow_powers for age in ages]
    slow = [0.1 * decays / decays.sum(1, keepdims=True)] * len(slow_powers)
    basis = block_diag(np.zeros((0, 1)), 0.02 * np.eye(len(near) * len(powers)), *slow)
    return Memory(np.eye(basis.shape[1])[0], basis, np.array([(0, 0, 0), *terms]) * (stride, stride, 1))
