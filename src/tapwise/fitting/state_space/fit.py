"""One state-space model on its way to the best fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from tapwise.activations import Activation
from tapwise.engine.arrays import Array
from tapwise.fitting.disturbance import Disturbance, correlation_time
from tapwise.fitting.levenberg import FIRST_DAMPING, minimise
from tapwise.fitting.simulation import noise_weights
from tapwise.fitting.state_space.data import Data
from tapwise.fitting.state_space.gauge import regauged
from tapwise.fitting.state_space.objective import FreeRun
from tapwise.fitting.state_space.priors import STATE_PRIOR, Prior, steady_state_prior
from tapwise.fitting.state_space.runs import free_run
from tapwise.structures.state_space.system import System

EXACT = 1e-20  # an error power below this is rounding
MOST_REDUNDANCY = 30.0
ROWS_TO_RACE = 25  # known targets for each weight
STRAYED = 10.0  # a ratio of error powers
PASS = 8  # steps between updates of the gauge, the disturbance and the priors


@dataclass(frozen=True, eq=False)
class Fit:
    """A system, the data that it is fitted to, and what has been learned of its error."""

    system: System
    data: Data
    disturbance: Disturbance
    coloured: bool  # whether the disturbance is estimated too. If not, it stays as it is.
    powers: Array  # of each target's innovation
    strengths: Array | None = None  # of the priors, once the evidence has set them
    redundancy: float = 1.0  # the samples over which the innovation is alike, each of which tells that much less
    damping: float = FIRST_DAMPING
    regularisation: float = 1.0
    slowest: float = np.inf  # the longest time constant that is allowed
    feedthrough: bool = True  # whether the input may reach the output within the same sample

    @classmethod
    def begun(cls, data: Data, activation: Activation, regularisation: float = 1.0) -> Self:
        """With no states yet, and a white disturbance."""
        inputs, targets = data.x.shape[1], data.d.shape[1]
        system = System.blank(inputs, 0, targets, activation, len(data.edges) - 1)
        return cls(system, data, Disturbance.white(targets), False, np.ones(targets), regularisation=regularisation)

    def with_disturbance(self, coloured: bool) -> Self:
        """The same, to go on with a disturbance that is estimated or with a white one."""
        first = Disturbance.drifting if coloured else Disturbance.white
        return replace(self, disturbance=first(len(self.powers)), coloured=coloured)

    def errors(self) -> Array:
        """Of the free run. They are NaN where the target is missing."""
        return self.data.d - free_run(self.system, self.data)

    def evidence_against(self, rival: "Fit") -> float:
        """The log of the likelihood ratio, where errors that are alike count once."""
        innovations = self.disturbance.whitening(self.data.known, self.data.edges).innovations(self.errors())
        independent = self.data.values / correlation_time(innovations, self.data.known)
        return float(independent / 2 * np.log(rival.error / self.error))

    def moved(self, data: Data, first_states: Array) -> Self:
        """To other records. `first_states` are a guess for them, which is corrected on their openings."""
        opening = replace(self, system=replace(self.system, first_states=first_states), data=data.openings(0))
        objective = opening.objective()
        objective.settle_first_states()
        return replace(self, system=objective.result(), data=data)

    @property
    def error(self) -> float:
        """The geometric mean, which is the likelihood's measure when each target has its own noise."""
        return float(np.exp(np.log(self.powers).mean()))

    def restarted(self, system: System) -> Self:
        """Another system on the same data, which begins with what is known of this one's error."""
        return replace(self, system=system, strengths=None, damping=FIRST_DAMPING)

    def objective(self, prior: Prior | None = None) -> FreeRun:
        whitening = self.disturbance.whitening(self.data.known, self.data.edges)
        whitening.scales[:] *= noise_weights(self.powers)
        prior = prior or Prior.of(self.system)
        strengths = prior.first_strengths() if self.strengths is None else self.strengths
        matrix = prior.matrix(strengths) + steady_state_prior(self.system, self.data.longest)
        matrix *= self.regularisation * self.redundancy
        pull = STATE_PRIOR * self.error * self.redundancy
        objective = FreeRun(self.system, self.data, whitening, matrix, pull, radius=np.exp(-1 / self.slowest))
        if not self.feedthrough:
            objective.forbid_feedthrough()
        return objective

    def descended(self, iterations: int, tolerance: float = 3e-3) -> Self:
        """With the priors and the disturbance as they are."""
        objective = self.objective()
        objective.constrain()
        damping = minimise(objective, iterations, tolerance, self.damping).damping
        return replace(self._measured(objective.result(), objective.errors()), damping=damping)

    def solved(self, *places: Array) -> Self:
        """For the weights at these places, which enter linearly, and for the first states."""
        objective = replace(self, powers=self.powers * 1e-4).objective()
        objective.constrain()
        objective.only(*places)
        minimise(objective, 1, 0, 1e-10)
        return self._measured(objective.result(), objective.errors())

    def refined(self, passes: int = 5, tolerance: float = 1e-2) -> Self:
        """Until a pass changes the error by less than about this share."""
        fit, prior = self, Prior.of(self.system)
        for count in range(passes):
            before, fit = fit, fit._passed(prior, tolerance)
            if fit.error < 10 * EXACT or (count and abs(np.log(fit.error / before.error)) < 2 * tolerance):
                break
        return fit

    def finished(self, closed_loop: bool = False) -> Self:
        """Refined on more data than it was found on. A free run that has strayed gives no gradient that leads back,
        as an integrator's soon does, so it is then fitted to longer and longer openings."""
        fit = self
        if self.descended(0).error > STRAYED * self.error:
            for share in 2.0 ** np.arange(-4, -0.5, 0.5):
                fit = replace(fit, data=self.data.openings(share)).descended(PASS)
        # Plant and disturbance are fitted in turn, which takes many passes under a controller.
        return replace(fit, data=self.data).refined(*((10, 1e-4) if closed_loop else (4, 2e-3)))

    def _passed(self, prior: Prior, tolerance: float) -> Self:
        objective = replace(self, system=regauged(self.system, self.data)).objective(prior)
        objective.constrain()
        if self.system.has_splines and not objective.error() < 2 * self.objective(prior).error():
            objective = self.objective(prior)  # new knots have upset a loop that is barely stable
            objective.constrain()
        error, damping, _ = minimise(objective, PASS, tolerance, self.damping)
        errors, fit = objective.errors(), replace(self, damping=damping)
        if not np.isfinite(error):
            return fit._measured(self.system, errors)
        free = np.flatnonzero(objective.free)
        precision = (objective.gram / (error + EXACT) + objective.prior())[free[:, None], free] / self.redundancy
        factor, failed = dpotrf(precision + np.diag(1e-10 * precision.diagonal() + 1e-4), lower=True)
        if not failed:
            covariance, lower = np.zeros(objective.gram.shape), dpotri(factor, lower=True)[0]
            covariance[free[:, None], free] = self.regularisation * (lower + np.tril(lower, -1).T)
            strengths = prior.first_strengths() if self.strengths is None else self.strengths
            fit = replace(fit, strengths=prior.evidence(strengths, objective.weights, covariance))
        if self.coloured:
            fit = replace(fit, disturbance=Disturbance.fitted(errors, self.data.edges))
        return fit._measured(objective.result(), errors, anew=True)

    def _measured(self, system: System, errors: Array, anew: bool = False) -> Self:
        innovations = self.disturbance.whitening(self.data.known, self.data.edges).innovations(errors)
        powers = np.vecdot(innovations.T, innovations.T) / np.maximum(self.data.counts, 1)
        redundancy = min(correlation_time(innovations, self.data.known), MOST_REDUNDANCY) if anew else self.redundancy
        return replace(self, system=system, powers=np.fmin(powers, 1e100) + EXACT, redundancy=redundancy)

    def on_openings(self) -> Self:
        """On as much of the data as a race needs."""
        return replace(
            self, data=self.data.openings(ROWS_TO_RACE * max(self.system.weight_count, 100) / self.data.values)
        )


def race(starts: Sequence[Fit], iterations: int = 3) -> Fit:
    """The best of several starts on the same data, by successive halving on its openings."""
    data, openings = starts[0].data, starts[0].on_openings().data
    fits = [replace(start, data=openings) for start in starts]
    while len(fits) > 1:
        fits = sorted((fit.descended(iterations) for fit in fits), key=lambda fit: fit.error)[: (len(fits) + 1) // 2]
    return replace(fits[0], data=data)
