"""The affine projection rule (Ozeki and Umeda, 1984)."""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, State, aligned_rows, double
from tapwise.engine.checks import check_count
from tapwise.engine.compiler import inline, part_of
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.meter import Meter
from tapwise.engine.protocols import Differentiable, Update
from tapwise.engine.registers import Vector, two_chains
from tapwise.engine.scalars import square, times
from tapwise.engine.vectors import copy, row
from tapwise.rules.base import PlainFIRRule, Problem

ABREAST = 4  # windows that one pass over the taps takes


@lanewise(sums=ABREAST)
def _correlate(window: Stretch, a: Stretch, b: Stretch, c: Stretch, d: Stretch) -> list[Vector]:
    return [window * other.conjugate() for other in (a, b, c, d)]


@lanewise()
def _move(weights: Stretch, gains: list[Vector], a: Stretch, b: Stretch, c: Stretch, d: Stretch) -> None:
    terms = (gain * window.conjugate() for gain, window in zip(gains, (a, b, c, d), strict=True))
    weights.store(two_chains([weights, *terms]))


@inline
def _solve(order: int, gram: Array, regulariser: float, factor: Array, solution: Array) -> bool:
    """Solve (gram + regulariser I) a = solution in place, as L D L', which needs no square roots.

    `factor` gets L below its diagonal, D L' above it, and 1 / D on it.
    """
    for i in range(order):
        line, known = row(factor, i), solution[i]
        pivot = gram[i, i].real + regulariser
        for j in range(i):
            entry, upper = row(gram, i)[j], row(factor, j)
            for k in range(j):
                entry -= line[k] * row(factor, k)[j]
            line[j], upper[i] = times(entry, upper[j].real), entry.conjugate()
            pivot -= square(entry) * upper[j].real
            known -= line[j] * solution[j]
        if not pivot > 0:
            return False
        line[i], solution[i] = 1 / pivot, known
    for i in range(order - 1, -1, -1):
        line, known = row(factor, i), solution[i]
        for k in range(order - 1, i, -1):
            known -= line[k] * solution[k]
        solution[i] = times(known, line[i].real)
    return True


class _Fields(NamedTuple):
    regressors: Array  # a ring of the last `order` windows, then zeros up to a multiple of ABREAST
    errors: Array  # their errors under the present weights
    slot: Array
    gram: Array
    factor: Array
    solution: Array
    ages: tuple[int, ...]  # one for each window: the length is a constant to the compiler, which unrolls the solver
    step: float
    regulariser: float
    rounding: float


@part_of(Update)
class ProjectionUpdate(_Fields, Update):
    def update(self, structure: Differentiable, errors: Array, meter: Meter) -> bool:
        order, weights, ring, a = len(self.ages), structure.weights, self.regressors, self.solution
        slot = self.slot[0] % order
        self.slot[0] = slot + 1
        newest = structure.jacobian(0)
        copy(row(ring, slot), newest)
        self.errors[slot] = errors[0]
        for k in range(0, order, ABREAST):
            a[k], a[k + 1], a[k + 2], a[k + 3] = _correlate(
                newest, row(ring, k), row(ring, k + 1), row(ring, k + 2), row(ring, k + 3)
            )
        for k in range(order):
            row(self.gram, slot)[k], row(self.gram, k)[np.uintp(slot)] = a[k], a[k].conjugate()
            a[k] = times(self.errors[k], self.step)
        trace = 0.0
        for k in range(order):
            trace += self.gram[k, k].real
        regulariser = max(self.regulariser + weights.size * meter.levels[0].floor, self.rounding * trace)
        if trace > 0 and _solve(order, self.gram, regulariser, self.factor, a):
            for k in range(0, order, ABREAST):
                gains = a[k], a[k + 1], a[k + 2], a[k + 3]
                _move(weights, gains, row(ring, k), row(ring, k + 1), row(ring, k + 2), row(ring, k + 3))
            for k in range(order):
                self.errors[k] = times(self.errors[k], 1 - self.step) + times(a[k], regulariser)
        return True

    def _with_step(self, step: float) -> "ProjectionUpdate":
        return self._replace(step=step)

    def _begin(self, meter: Meter) -> None:
        self.regressors[:] = self.errors[:] = self.gram[:] = 0

    def _state(self) -> State:
        regressors = self.regressors[: len(self.ages)]
        return {"regressors": regressors, "errors": self.errors, "gram": self.gram, "next": self.slot.reshape(())}


@dataclass(frozen=True)
class Projection(PlainFIRRule):
    """Moves the weights as little as will correct the last `order` errors at once. On coloured input it
    converges much faster than NLMS, which is its order 1.

    Args:
        step: In (0, 2).
        order: How many samples each update satisfies, from 1 to 64.
        regulariser: Added to the Gram matrix's diagonal. None follows the signals; with `scale=None`
            it is 0.001.
    """

    step: float = 0.25
    _: KW_ONLY
    order: int = 4
    regulariser: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("order", self.order, 1, 64)

    def cost(self, size: int) -> int:
        return self.order * (3 * size + 4 * self.order**2)

    def compiled(self, problem: Problem) -> Update:
        order, wide = int(self.order), double(problem.dtype)
        default = 0.0 if problem.scale_free else 1e-3
        return ProjectionUpdate(
            regressors=aligned_rows(order + -order % ABREAST, problem.size, problem.dtype),
            errors=np.zeros(order, wide),
            slot=np.zeros(1, int),
            gram=np.zeros((order, order), wide),
            factor=np.zeros((order, order), wide),
            solution=np.zeros(order + -order % ABREAST, wide),
            ages=tuple(range(order)),
            step=float(self.step),
            regulariser=float(default if self.regulariser is None else self.regulariser),
            rounding=100 * float(np.finfo(problem.dtype).eps),
        )
