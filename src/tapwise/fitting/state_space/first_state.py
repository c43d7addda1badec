"""The state in which a record began, from its first few measured targets."""

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.levenberg import minimise
from tapwise.fitting.simulation import response
from tapwise.structures.state_space.structure import Recursion

NUDGE = 1e-6  # of a state, for its derivative


class FirstState:
    """An `Objective`: the error, and a pull towards rest. States have unit variance, so its weight is the noise.

    The error is whitened, as a first-order process. A smooth one then hides the output's level but not its slope.
    """

    def __init__(self, structure: Recursion, x: Array, d: Array) -> None:
        structure._rest()
        self.structure, self.x, self.d, self.rest = structure, x, d, structure._state_view().copy()
        self.parameters, self.free, self.values = self.rest.copy(), np.ones(self.rest.size, bool), d.size
        self.known, self.pole = ~np.isnan(d).any(1), float(structure.status["error_pole"][0])
        self.pull = (1 - self.pole) * float(structure.status["noise"][0]) ** 0.5  # the innovation's rms

    def residuals(self, state: Array) -> Array:
        self.structure._start_at(state)
        e = (self.d - response(self.structure, self.x, self.d.shape[1]))[self.known] / self.structure.scale
        white = np.concatenate([(1 - self.pole**2) ** 0.5 * e[:1], e[1:] - self.pole * e[:-1]])
        return np.append(white, self.pull * (self.rest - state))

    def error(self) -> float:
        return float(np.sum(self.residuals(self.parameters) ** 2))

    def linearise(self) -> tuple[Array, Array]:
        now, nudged = self.residuals(self.parameters), self.parameters + NUDGE * np.eye(self.rest.size)
        slopes = np.array([now - self.residuals(state) for state in nudged]) / NUDGE
        return slopes @ slopes.T, slopes @ now

    def prior(self) -> Array:
        return np.zeros((self.rest.size, self.rest.size))

    def stiffness(self, gram: Array) -> Array:
        return np.eye(len(gram)) * gram.diagonal().max()

    def constrain(self) -> None:
        pass


def first_state(structure: Recursion, x: Array, d: Array) -> Array:
    """Curves may give the error several minima, so the descent starts from rest and from a step along each axis."""
    objective, found = FirstState(structure, x, d), []
    axes = np.eye(objective.rest.size)[: 4 * bool(structure.steepness.size)]
    for start in (objective.rest, *axes, *-axes):
        objective.parameters[:] = start
        found.append((minimise(objective, 40, 1e-6).error, objective.parameters.copy()))
    return min(found, key=lambda pair: pair[0])[1]
