"""A system's free run through each record, and that run's derivatives by the parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array, aligned_rows
from tapwise.engine.kernel import Kernel
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import copy, fill, row, span
from tapwise.fitting.disturbance import TINY, Whitening
from tapwise.fitting.state_space.data import Data
from tapwise.structures.state_space.structure import Recursion, recursion
from tapwise.structures.state_space.system import System

NEIGHBOURS = 16  # rows of a sketch that are filled in turn

_bound: dict[tuple[Kernel, type], Callable[..., None]] = {}


def free_run(system: System, data: Data) -> Array:
    return run(recursion(system), system.first_states, data)


def signals(system: System, data: Data) -> Array:
    """v = (1, u, s, w) at each sample."""
    return run(recursion(system), system.first_states, data, keep_signals=True)


def run(structure: Recursion, first_states: Array, data: Data, keep_signals: bool = False) -> Array:
    y, v = np.empty(data.d.shape), np.empty((len(data.x) * keep_signals, structure.signals.size))
    _call(_run, structure, np.ascontiguousarray(first_states), data.edges, data.x, y, v)
    return v if keep_signals else y


def _call(kernel: Kernel, structure: Recursion, *arguments: Any) -> None:
    """Only the activation's type varies, and to look up the code by that alone saves a third of a short run."""
    if (key := (kernel, type(structure.activation))) not in _bound:
        _bound[key] = kernel.bind(structure, *arguments)
    _bound[key](structure, *arguments)


@Kernel
def _run(structure: Recursion, first_states: Array, edges: Array, x: Array, y: Array, v: Array) -> None:
    structure.lay_columns()
    for record in range(edges.size - 1):
        copy(structure.state_now(), row(first_states, record))
        for n in range(edges[record], edges[record + 1]):
            if len(v):
                copy(span(row(v, n), 1 + x.shape[1], structure.order), structure.state_now())
            structure.advance_state(row(x, n), row(y, n), False)
            if len(v):
                known = 1 + x.shape[1] + structure.order
                copy(span(row(v, n), 0, 1 + x.shape[1]), structure.signals)
                copy(span(row(v, n), known, v.shape[1] - known), span(structure.signals, known, v.shape[1] - known))


class Rows(NamedTuple):
    """Room for the Jacobian, in which `fold` equations are added into each row with random signs (a count sketch).

    A first state shows in few equations, so each record's first ones have a row each, and no row mixes records.
    """

    places: Array  # (samples, targets): the row of each equation
    signs: Array
    edges: Array  # where each record's rows begin
    matrix: Array
    gradients: Array  # J'e for each record, which is exact
    predicted: Array  # for each target, the derivative of the disturbance's predicted error

    @classmethod
    def of(cls, structure: Recursion, data: Data, fold: int) -> "Rows":
        targets, width = data.d.shape[1], structure.slopes.shape[1]
        before = np.r_[0, np.cumsum(data.known)]  # how many equations come before each
        starts, alone = before[data.edges * targets], 4 * structure.order * targets

        def row_in_record(equation: Array) -> Array:
            later = equation - alone
            return np.where(later < 0, equation, alone + later // (NEIGHBOURS * fold) * NEIGHBOURS + later % NEIGHBOURS)

        if fold == 1:
            places, edges, signs = before[:-1], starts, np.ones(data.d.shape)
        else:
            counts, lengths = np.diff(starts), np.diff(data.edges) * targets
            edges = np.r_[0, np.cumsum(np.minimum(counts, row_in_record(counts) + NEIGHBOURS))]
            places = row_in_record(before[:-1] - np.repeat(starts[:-1], lengths)) + np.repeat(edges[:-1], lengths)
            signs = np.copysign(1.0, np.random.default_rng(0).random(data.d.shape) - 0.5)
        room = (aligned_rows(count, width) for count in (edges[-1], len(edges) - 1, targets))
        return cls(places.reshape(data.d.shape), signs, edges, *room)

    def fill(self, structure: Recursion, first_states: Array, data: Data, whitening: Whitening) -> None:
        """With the derivatives of the innovations by the weights, and then by each record's own first state."""
        self.matrix.fill(0)
        y = np.empty(data.d.shape[1])
        _call(_linearise, structure, np.ascontiguousarray(first_states), data.x, data.d, y, whitening, self)


@lanewise()
def _add_equation(
    predicted: Stretch, slopes: Stretch, sums: Stretch, gradient: Stretch, factors: list[Vector], tiny: Vector
) -> None:
    """The disturbance's filter is linear, so the derivatives pass through it as the errors do."""
    pole, gain, signed_scale, scaled_innovation = factors
    whitened = slopes - predicted
    predicted.store(pole * predicted + gain * whitened + tiny - tiny)
    sums.store(sums + signed_scale * whitened)
    gradient.store(gradient + scaled_innovation * whitened)


@Kernel
def _linearise(
    structure: Recursion, first_states: Array, x: Array, d: Array, y: Array, whitening: Whitening, rows: Rows
) -> None:
    structure.lay_columns()
    order, size, width = structure.order, structure.weights.size, structure.slopes.shape[1]
    errors = span(structure.work, 0, y.size)  # as the disturbance's filter predicts them
    for record in range(len(first_states)):
        copy(structure.state_now(), row(first_states, record))
        for cleared in (span(structure.slopes, 0, order * width), span(rows.predicted, 0, rows.predicted.size), errors):
            fill(cleared, 0)
        gradient = row(rows.gradients, record)
        fill(gradient, 0)
        for state in range(order):
            structure.slopes[state, size - order + state] = 1
        for n in range(whitening.edges[record], whitening.edges[record + 1]):
            structure.advance_state(row(x, n), y, True)
            for target in range(y.size):
                pole, gain, scale = whitening.poles[target], whitening.gains[n, target], whitening.scales[n, target]
                innovation = d[n, target] - y[target] - errors[target] if scale != 0 else 0.0
                errors[target] = pole * errors[target] + gain * innovation + TINY - TINY
                if scale != 0 or pole != 0:
                    sums = row(rows.matrix, rows.places[n, target] if scale != 0 else 0)
                    slopes = row(structure.slopes, len(structure.slopes) - y.size + target)
                    factors = (pole, gain, rows.signs[n, target] * scale, scale * scale * innovation)
                    _add_equation(row(rows.predicted, target), slopes, sums, gradient, factors, TINY)
