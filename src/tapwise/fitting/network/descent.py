"""One network's descent by Levenberg-Marquardt."""

from typing import Self

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.levenberg import FIRST_DAMPING, minimise, successive_halving
from tapwise.fitting.network.geometry import Geometry
from tapwise.fitting.records import Records
from tapwise.fitting.simulation import SimulationError, Sketch, noise_weights
from tapwise.structures.network.design import Design
from tapwise.structures.network.structure import Network


class NetworkError(SimulationError):
    def __init__(self, network: Network, records: Records) -> None:
        super().__init__(network, records, network.scale)

    def rest(self) -> None:
        """The samples before a segment fill all its delay lines."""


class NetworkObjective(NetworkError):
    def __init__(self, fit: "NetworkFit", records: Records) -> None:
        super().__init__(fit.network, records)
        self.free, self.regularisation = fit.design.learned(), fit.regularisation
        self.sketch = Sketch(self.values * (1 + fit.design.complex), fit.design.unknowns)
        if records.outputs > 1:
            self.weights = noise_weights(self.errors() / records.samples)
        self.geometry = Geometry(fit.design, fit.network, records)

    def prior(self) -> Array:
        return self.geometry.penalty(self.regularisation)

    def stiffness(self, gram: Array) -> Array:
        return self.geometry.stiffness(gram)


class NetworkFit:
    """A network that is being fitted. `regularisation` multiplies the prior."""

    def __init__(self, design: Design, network: Network, regularisation: float = 1.0) -> None:
        self.design, self.network, self.regularisation = design, network, regularisation
        self.damping = FIRST_DAMPING
        self.error = np.inf  # on the last records, relative to the target's level: the outputs' geometric mean

    def descend(self, records: Records, iterations: int, tolerance: float = 1e-3) -> Self:
        objective = NetworkObjective(self, records)
        self.error, self.damping, _ = minimise(objective, iterations, tolerance, self.damping)
        if records.outputs > 1:
            self.error = float(np.exp(np.log(objective.errors() / records.samples + 1e-300).mean()))
        return self


def race(fits: list[NetworkFit], records: Records, iterations: int = 6) -> NetworkFit:
    return successive_halving(fits, lambda fit: fit.descend(records, iterations).error, records.samples)
