"""The error of a structure's free run over some records, and the sums that Gauss-Newton needs of it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.drivers import constrain, simulate
from tapwise.engine.kernel import Kernel
from tapwise.engine.protocols import Differentiable, Structure
from tapwise.engine.vectors import copy, row, span
from tapwise.fitting.records import Record, Records
from tapwise.structures.levels import Level

BLOCK = 1 << 14  # samples simulated at once
JACOBIAN_NUMBERS = 1 << 17  # held at once: few enough to stay in the cache


@Kernel
def _linearise(structure: Differentiable, x: Array, d: Array, y: Array, rows: Array) -> None:
    """Fill `rows` with [Jacobian, residual] for each equation of each sample."""
    equations = structure.equations()
    for n in range(len(x)):
        structure.forward(row(x, n), y)
        for channel in range(y.size):
            y[channel] = d[n, channel] - y[channel]
        for index in range(equations):
            jacobian, target = structure.jacobian(index), row(rows, n * equations + index)
            copy(span(target, 0, jacobian.size), jacobian)
            target[jacobian.size] = structure.residual(y, index)


def response(structure: Structure, x: Array, outputs: int) -> Array:
    """Of a structure in double precision, from the state that it is in."""
    y = np.empty((len(x), outputs), structure.weights.dtype)
    simulate(structure, np.ascontiguousarray(x, y.dtype), y)
    return y


def error_energy(structure: Structure, x: Array, d: Array) -> Array:
    """Of each output, from the state that the structure is in. A target of NaN is missing."""
    total = np.zeros(d.shape[1])
    for at in range(0, len(x), BLOCK):
        target = d[at : at + BLOCK]
        e = target - response(structure, x[at : at + BLOCK], d.shape[1])
        e[np.isnan(target)] = 0
        total += np.vecdot(e.T, e.T).real
    return total


def jacobian_products(structure: Differentiable, x: Array, d: Array, weights: Array | None = None) -> Array:
    """[J e]'[J e] likewise, summed a block at a time. `weights` multiply each output's equations."""
    size, dtype, outputs = structure.unknowns().size, structure.weights.dtype, d.shape[1]
    parts = 2 if dtype.kind == "c" else 1
    length = min(max(JACOBIAN_NUMBERS // (size + 1), 512, 4 * size) // (parts * outputs) + 1, len(x))
    rows, y = np.empty((length, parts, outputs, size + 1)), np.empty(outputs, dtype)
    fill, products = _linearise.bind(structure, y[None], y[None], y, rows[0, 0]), np.zeros((size + 1, size + 1))
    for at in range(0, len(x), length):
        inputs, target = (np.ascontiguousarray(signal[at : at + length], dtype) for signal in (x, d))
        used = rows[: len(target)]
        fill(structure, inputs, target, y, flat := used.reshape(-1, size + 1))
        if (missing := np.isnan(target)).any():
            used.swapaxes(1, 2)[missing] = 0
        if weights is not None and outputs > 1:
            used *= weights[:, None]
        products += flat.T @ flat
    return products


def noise_weights(errors: Array) -> Array:
    """What brings outputs with these error powers to one size, so that each counts by its own noise."""
    weights = np.clip(errors, 1e-20, 1e6) ** -0.5
    return weights / np.exp(np.log(weights).mean())


class Estimate(NamedTuple):
    """What a batch fit found, from which a filter can go on."""

    structure: Differentiable
    levels: tuple[Level, Level]  # of input and target
    error: float  # the mean power of the structure's residuals
    noise: float  # the same in the target's units
    samples: int
    information: Callable[[], Array]  # J'J


class SimulationError:
    """An `Objective` for any structure. Each segment starts from rest. `scale` is the unit of each residual."""

    def __init__(self, structure: Differentiable, records: Records, scale: Array | float = 1.0) -> None:
        self.structure, self.records, self.scale = structure, records, scale
        self.parameters = structure.unknowns()
        self.values = records.samples * records.outputs
        self.free: Array = np.ones(self.parameters.size, bool)
        self.weights = np.ones(records.outputs)

    def prior(self) -> Array:
        return np.zeros((self.parameters.size, self.parameters.size))

    def stiffness(self, gram: Array) -> Array:
        """Marquardt's: a step in each parameter counts by how much it alone changes the output."""
        return np.diag(gram.diagonal() + 1e-9 * gram.diagonal().max() + 1e-300)

    def constrain(self) -> None:
        constrain(self.structure)

    def error(self) -> float:
        return float(self.errors() @ self.weights**2)

    def errors(self) -> Array:
        """The error energy of each output."""
        return sum(error_energy(self.structure, x, d) for x, d in self._segments()) / np.square(self.scale)

    def linearise(self) -> tuple[Array, Array]:
        products = np.zeros((self.parameters.size + 1, self.parameters.size + 1))
        for x, d in self._segments():
            products += jacobian_products(self.structure, x, d, self.weights)
        return products[:-1, :-1], products[:-1, -1]

    def rest(self) -> None:
        self.structure._rest()

    def _segments(self) -> Iterator[Record]:
        """Each segment, once the structure has run over the samples before it."""
        memory = self.records.memory
        for x, d in self.records.signals():
            self.rest()
            response(self.structure, x[:memory], d.shape[1])
            yield Record(x[memory:], d[memory:])
