"""The error of a structure's free run over some records, and the sums that Gauss-Newton needs of it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.drivers import constrain, simulate
from tapwise.engine.kernel import Kernel
from tapwise.engine.protocols import Differentiable, Structure
from tapwise.engine.vectors import add_scaled, row, span
from tapwise.fitting.records import Record, Records
from tapwise.structures.levels import Level

BLOCK = 1 << 14  # samples simulated at once
JACOBIAN_NUMBERS = 1 << 17  # held at once: few enough to stay in the cache
SKETCHED_ROWS = 24  # for each unknown. A step then misses about one part in so many of the error that it could remove.


@Kernel
def _linearise(structure: Differentiable, x: Array, d: Array, y: Array, gains: Array, rows: Array, sums: Array) -> None:
    """Add the equations' Jacobians, times their `gains`, into the `rows` in turn, and [J e]'e into `sums`."""
    equations, size, place, total = structure.equations(), rows.shape[1], 0, 0.0
    for n in range(len(x)):
        structure.forward(row(x, n), y)
        for channel in range(y.size):
            y[channel] = d[n, channel] - y[channel]
        for index in range(equations):
            gain = gains[n, index]
            if gain != 0:
                jacobian, residual = structure.jacobian(index), gain * structure.residual(y, index)
                add_scaled(row(rows, place), gain, jacobian)
                add_scaled(span(sums, 0, size), gain * residual, jacobian)
                total += residual * residual
            place = place + 1 if place + 1 < len(rows) else 0
    sums[size] += total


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


class Sketch:
    """Sums of `fold` rows of J, with random signs, stand in for those rows in J'J (a count sketch).

    J'J is most of a long fit's work, yet it only steers the steps. The gradient stays exact, and so does the optimum.
    Unlike a sample of the rows, the sums miss no rare one, such as the only row that reaches a spline's end.
    Neighbouring rows go to different sums, since a first state may show in no more than a few of them.
    """

    def __init__(self, rows: int, unknowns: int, kept: int = SKETCHED_ROWS) -> None:
        self.fold = max(rows // (kept * max(unknowns, 64)), 1)
        # The inverse of a sketch is too large on average. This makes a step gain what it promises.
        self.inflation = (1 - unknowns * self.fold / rows) ** -2 if self.fold > 1 else 1.0
        self.generator = np.random.default_rng(0)

    def signs(self, shape: tuple[int, ...]) -> Array:
        return np.ones(shape) if self.fold == 1 else np.copysign(1.0, self.generator.random(shape) - 0.5)


EXACT_ROWS = Sketch(0, 0)


def jacobian_products(
    structure: Differentiable, x: Array, d: Array, weights: Array | None = None, sketch: Sketch = EXACT_ROWS
) -> Array:
    """[J e]'[J e] likewise, summed a block at a time. `weights` multiply each output's equations."""
    size, dtype, outputs, fold = structure.unknowns().size, structure.weights.dtype, d.shape[1], sketch.fold
    parts = 2 if dtype.kind == "c" else 1
    length = min(max(JACOBIAN_NUMBERS // size, 512, 4 * size) * fold // (parts * outputs) + 1, BLOCK, len(x))
    rows, y = np.empty((length * parts * outputs // fold + 1, size)), np.empty(outputs, dtype)
    products = np.zeros((size + 1, size + 1))
    fill = _linearise.bind(structure, y[None], y[None], y, rows, rows, products[-1])
    for at in range(0, len(x), length):
        inputs, target = (np.ascontiguousarray(signal[at : at + length], dtype) for signal in (x, d))
        gains = sketch.signs((len(target), parts, outputs)) * ~np.isnan(target)[:, None]
        gains *= 1 if weights is None else weights
        (used := rows[: -(-gains.size // fold)]).fill(0)
        fill(structure, inputs, target, y, gains.reshape(len(target), -1), used, products[-1])
        products[:-1, :-1] += used.T @ used
    products[:-1, :-1] *= sketch.inflation
    products[:, -1] = products[-1]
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
        self.weights, self.sketch = np.ones(records.outputs), EXACT_ROWS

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
            products += jacobian_products(self.structure, x, d, self.weights, self.sketch)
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
