"""Levenberg-Marquardt for a network, with a prior that weighs as much as the noise left does."""

from typing import Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.geometry import Geometry
from tapwise.fitting.record import Record
from tapwise.structures.design import Design
from tapwise.structures.network import Network

ROUNDING = 1e-26  # an error power at which nothing is left to fit


def work(design: Design, record: Record) -> float:
    """Roughly the multiplications in one iteration, or their worth in time."""
    jacobian = 3 * design.unknowns * min(design.taps)
    return record.samples * record.d.shape[1] * (1 + design.complex) * ((design.unknowns + 100) ** 2 / 2 + jacobian)


class Trial:
    """A network on its way down. `regularisation` multiplies the prior."""

    def __init__(self, design: Design, network: Network, regularisation: float = 1.0) -> None:
        self.design, self.network, self.regularisation = design, network, regularisation
        self.damping = 1e-3
        self.work = 0.0  # roughly, the multiplications spent on it and on the starts that it beat
        self.error = np.inf  # the mean error power on the last record, relative to the target's level

    def descend(self, record: Record, iterations: int, tolerance: float = 1e-3) -> Self:
        """Iterate, or stop once the last three steps together gain less than `tolerance`."""
        network, free = self.network, self.design.learned()
        theta, values = network.coordinates, record.samples * record.d.shape[1]
        geometry = Geometry(self.design, network, record)
        prior = geometry.penalty(self.regularisation)[np.ix_(free, free)]
        error, gains = record.errors(network).sum(), []
        for _ in range(iterations if free.any() else 0):
            gram, gradient = record.linearise(network)
            self.work += work(self.design, record)
            stiffness = geometry.stiffness(gram)[np.ix_(free, free)]
            penalty, start = error / values * prior, theta.copy()
            curvature = gram[np.ix_(free, free)] + penalty
            gradient = gradient[free] - penalty @ start[free]
            cost = error + start[free] @ penalty @ start[free]
            for _ in range(12):
                step = self._step(curvature, gradient, stiffness)
                theta[free] = start[free] + step
                network._constrain()
                tried = record.errors(network).sum()
                gain = cost - tried - theta[free] @ penalty @ theta[free]
                if gain > 0:
                    promised = step @ (2 * gradient - curvature @ step)
                    self.damping *= max(0.2, 1 - (2 * min(gain / promised, 1) - 1) ** 3)
                    break
                self.damping *= 4
            else:
                theta[:], self.damping = start, 1e-3
                break
            error = tried
            gains.append(gain / cost)
            if error < ROUNDING * values or (len(gains) >= 3 and sum(gains[-3:]) < tolerance):
                break
        self.error = error / values
        return self

    def _step(self, curvature: Array, gradient: Array, stiffness: Array) -> Array:
        from scipy.linalg import LinAlgError, cho_factor, cho_solve

        self.damping = max(self.damping, 1e-15)
        while True:
            damped = curvature + self.damping * stiffness
            try:
                return cho_solve(cho_factor(damped, overwrite_a=True, check_finite=False), gradient, check_finite=False)
            except LinAlgError:
                self.damping *= 10


def race(trials: list[Trial], record: Record, iterations: int = 6) -> Trial:
    """The best of several starts, halving the field every few iterations."""
    field = trials
    while len(trials) > 1:
        trials = sorted((trial.descend(record, iterations) for trial in trials), key=lambda trial: trial.error)
        trials = trials[: (len(trials) + 1) // 2]
    trials[0].work = sum(trial.work for trial in field)
    return trials[0]
