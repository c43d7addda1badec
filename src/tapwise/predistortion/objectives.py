"""Errors that are weighted by frequency, over pieces of a record, for Levenberg-Marquardt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal.windows import tukey

from tapwise.engine.arrays import Array, real_view
from tapwise.predistortion.blocks import Bend
from tapwise.predistortion.captures import Receiver
from tapwise.predistortion.cascade import Cascade, by_real_parts
from tapwise.predistortion.linear import Response
from tapwise.signals.spectra import inverse, transform

# What a model leaves of a real plant is structure, not noise, and does not average away. However long the record,
# it counts against the prior as this many independent errors.
INDEPENDENT = 10_000
NEIGHBOURS = 8  # real parameters that share the evidence for their size


def pieces(x: Array, length: int, margin: int, samples: int) -> Array:
    """The indices (pieces, length) of about so many samples: half the pieces with the highest peaks, and the rest
    spread evenly. Only the middles count, so neighbours overlap."""
    count = -(-(len(x) - 2 * margin) // (length - 2 * margin))
    every = np.linspace(0, len(x) - length, count).astype(int)[:, None] + np.arange(length)
    wanted, by_peak = max(samples // length, 6), np.argsort(-abs(x[every[:, margin:-margin]]).max(1), kind="stable")
    if count <= wanted:
        return every
    loudest, others = by_peak[: wanted // 2], np.sort(by_peak[wanted // 2 :])
    return every[np.r_[loudest, others[np.linspace(0, len(others) - 1, wanted - len(loudest)).astype(int)]]]


def window(length: int, margin: int) -> Array:
    return np.pad(tukey(length - 2 * margin, 0.25), margin).astype(np.float32)


class SpectralError:
    """An `Objective`. Each piece is run as if periodic, and a window hides the margins in which that is wrong."""

    def __init__(self, cascade: Cascade, x: Array, margin: int, weight: Array, more: int = 0) -> None:
        """`weight` multiplies the error's spectrum. There are `more` unknowns after the cascade's."""
        self.unknowns = np.r_[cascade.parameters, np.zeros(more)]
        self.cascade, self.x, self.weight = cascade.at(self.unknowns[: len(cascade.parameters)]), x, weight
        self.parameters = real_view(self.unknowns)
        self.free: Array = np.ones(self.parameters.size, bool)
        self.values, self.precisions = x.size, np.ones(self.parameters.size)
        self.window = window(x.shape[1], margin)

    def residuals(self) -> Array:
        """(pieces, bins)"""
        raise NotImplementedError

    def jacobian(self, piece: int) -> Array:
        """The derivative of what is fitted to one piece, (real unknowns, bins)."""
        raise NotImplementedError

    def weighted(self, signals: Array, weight: Array) -> Array:
        spectra = transform(signals * self.window)
        spectra *= weight.astype(spectra.real.dtype)
        return spectra

    def error(self) -> float:
        return float(np.sum(abs(self.residuals()) ** 2))

    def linearise(self) -> tuple[Array, Array]:
        gram, gradient = np.zeros((self.parameters.size,) * 2), np.zeros(self.parameters.size)
        for piece, residual in enumerate(self.residuals()):
            rows = real_view(self.jacobian(piece)).astype(float)
            gram += rows @ rows.T
            gradient += rows @ real_view(residual)
        return gram, gradient

    def prior(self) -> Array:
        return np.diag(self.precisions) * max(self.values / INDEPENDENT, 1)

    def stiffness(self, gram: Array) -> Array:
        return np.eye(len(gram)) * np.median(gram.diagonal())

    def constrain(self) -> None:
        pass


class Piece(NamedTuple):
    """Of a capture."""

    sent: Array
    received: Array
    place: int  # of its capture's unknowns, after the model's
    drifts: Array  # what each of those adds to what was received
    receiver: Receiver

    def without_bad_samples(self, errors: Array) -> Array:
        """Rows of errors, which are zero wherever the receiver's samples were bad. They come back in its timing."""
        _, fraction, turns, bad = self.receiver
        if not bad.any():
            return errors
        phases = np.sign(turns).astype(errors.dtype)
        delay = Response.delay(fraction).spectrum(self.sent).astype(np.result_type(errors, 1j))
        seen = phases * inverse(transform(errors) * delay, self.sent)
        real_view(seen)[..., bad.ravel()] = 0
        return seen / phases


class ModelError(SpectralError):
    """Of a plant's model on several captures. What is left of each one's misalignment is fitted too."""

    def __init__(self, model: Cascade, pieces: Sequence[Piece], margin: int) -> None:
        self.pieces, x = pieces, np.array([piece.sent for piece in pieces])
        count = max(piece.place + len(piece.drifts) for piece in pieces)
        super().__init__(model, x, margin, np.ones(transform(x[0]).size), count)

    def drift(self, place: int, drifts: Array) -> Array:
        return self.unknowns[len(self.cascade.parameters) + place :][: len(drifts)] @ drifts

    def residuals(self) -> Array:
        errors = [
            piece.without_bad_samples(piece.received - self.drift(piece.place, piece.drifts) - response)
            for piece, response in zip(self.pieces, self.cascade(self.x), strict=True)
        ]
        return self.weighted(np.array(errors), self.weight)

    def held_out(self) -> tuple[Array, Array]:
        """The residuals that each piece would have, had it been left out of the fit, and the parameters' covariance.

        Both are to first order, and the residuals are not weighted. The covariance is under the first prior: that the
        captures do not call for a parameter says little of the frequencies that they left empty.
        """
        residuals, gram = self.residuals(), self.linearise()[0]
        noise = np.sum(abs(residuals) ** 2) / self.values
        curvature = gram + noise * self.prior()
        for piece, residual in enumerate(map(real_view, residuals)):
            rows = real_view(self.jacobian(piece)).astype(float)
            residual += np.linalg.solve(curvature - rows @ rows.T, rows @ residual) @ rows
        first_prior = self.prior() / np.maximum(self.precisions, 1)
        return residuals / self.weight, noise * np.linalg.inv(gram + noise * first_prior)

    def weigh_evidence(self) -> None:
        """Narrow the prior of parameters that the captures do not call for, and widen that of those they do
        (MacKay's rule, shared among neighbours). Terms that only mimic a filter would leave the filter in doubt."""
        gram, gradient = self.linearise()
        noise, own = self.error() / self.values, slice(real_view(self.cascade.parameters).size)
        for _ in range(20):
            penalty = noise * self.prior()
            covariance = np.linalg.inv(gram + penalty)
            best = self.parameters + covariance @ (gradient - penalty @ self.parameters)
            determined = 1 - covariance.diagonal() * penalty.diagonal()
            counts, sizes = (uniform_filter1d(each[own], NEIGHBOURS) for each in (determined, best**2))
            self.precisions[own] = np.clip((counts + 1e-2) / (sizes + 1e-2 / self.precisions[own]), 0.1, 1e4)

    def jacobian(self, piece: int) -> Array:
        sent, _, place, drifts, _ = chosen = self.pieces[piece]
        own = self.cascade.jacobian(sent)
        drift = np.zeros((len(self.unknowns) - len(self.cascade.parameters), own.shape[1]), own.dtype)
        drift[place : place + len(drifts)] = drifts
        return self.weighted(chosen.without_bad_samples(np.concatenate([own, by_real_parts(drift)])), self.weight)


class DriveError(SpectralError):
    """Of a predistorter, behind its limiter and the plant's model.

    Its expected error on the real plant also has the drive's spectrum times the model's `doubt` at each frequency.
    """

    def __init__(
        self,
        predistorter: Cascade,
        limiter: Bend,
        plant: Cascade,
        signals: tuple[Array, Array],
        margin: int,
        weight: Array,
        doubt: Array,
    ) -> None:
        super().__init__(predistorter, signals[0], margin, weight)
        self.limiter, self.plant, self.wanted = limiter, plant, signals[1]
        self.doubt, self.doubted = weight * doubt, doubt > 0

    def residuals(self) -> Array:
        drive = self.limiter.run(self.limiter.start, self.cascade(self.x))
        return self._spectra(self.wanted - self.plant(drive), -drive)

    def jacobian(self, piece: int) -> Array:
        x, limiter = self.x[piece], self.limiter
        free = self.cascade(x)
        rows = limiter.tangent(limiter.start, free)(self.cascade.jacobian(x))
        return self._spectra(self.plant.tangent(limiter.run(limiter.start, free))(rows), rows)

    def _spectra(self, output: Array, drive: Array) -> Array:
        doubted = self.weighted(drive, self.doubt).compress(self.doubted, axis=1)
        return np.concatenate([self.weighted(output, self.weight), doubted], axis=1)
