"""The state in which a record began, from its first few measured targets."""

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.levenberg import minimise
from tapwise.fitting.simulation import error_energy, jacobian_products
from tapwise.structures.state_space.structure import Recursion


class FirstState:
    """An `Objective`: the error, and a pull towards rest. States have unit variance, so its weight is the noise."""

    def __init__(self, structure: Recursion, x: Array, d: Array) -> None:
        structure._rest()
        self.structure, self.x, self.d, self.rest = structure, x, d, structure._state_view().copy()
        self.parameters, self.free, self.values = self.rest.copy(), np.ones(self.rest.size, bool), d.size
        self.pull = float(structure.status["noise"][0])

    def error(self) -> float:
        self.structure._start_at(self.parameters)
        energy = error_energy(self.structure, self.x, self.d) / self.structure.scale**2
        return energy.sum() + self.pull * np.sum((self.parameters - self.rest) ** 2)

    def linearise(self) -> tuple[Array, Array]:
        self.structure._start_at(self.parameters, estimated=True)
        order = self.rest.size
        products = jacobian_products(self.structure, self.x, self.d)[-order - 1 :, -order - 1 :]
        return products[:-1, :-1] + self.pull * np.eye(order), products[:-1, -1] - self.pull * (
            self.parameters - self.rest
        )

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
