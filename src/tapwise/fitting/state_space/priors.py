"""What a fit believes of the parameters beforehand, and how firmly.

Groups of weights that a plant may not need each have a Gaussian prior of their own. Its strength is the one under
which the data is likeliest (MacKay's evidence rule), so idle curves and inputs fade, and splines are as smooth as the
data allows.
"""

import functools
from typing import NamedTuple

import numpy as np

from tapwise.activations import Activation, Spline
from tapwise.engine.arrays import Array
from tapwise.structures.state_space.system import System

# Precisions. Signals and states have unit variance.
STATE_PRIOR = 0.1
WEIGHT_PRIOR = 0.1
WEAKEST, STRONGEST = 1e-3, 1e9


class Group(NamedTuple):
    places: Array  # among the parameters
    form: Array  # the quadratic form that the strength multiplies


class Prior(NamedTuple):
    fixed: Array  # a precision for each parameter
    groups: list[Group]  # each curve's first

    @classmethod
    def of(cls, system: System) -> "Prior":
        places, pattern = system.places(), system.pattern
        fixed = np.zeros(system.weight_count)
        fixed[places.matrix[pattern]] = WEIGHT_PRIOR
        fixed[places.transition[pattern[system.state_rows, system.state_columns]]] = 0  # which would pull the poles in

        def column(index: int, rows: slice = slice(None)) -> Group:
            chosen = places.matrix[rows, index][pattern[rows, index]]
            return Group(chosen, np.eye(len(chosen)))

        if system.has_splines:
            curves = [Group(shape, _roughness(system.activation)) for shape in places.shapes]
        else:
            curves = [column(system.curve_columns.start + curve) for curve in range(system.curves)]
            fixed[places.shapes] = 1.0
        inputs = range(1, 1 + system.inputs)
        feedthroughs = [column(index, system.output_rows) for index in inputs]
        drives = [column(index, system.state_rows) for index in inputs if system.inputs > 1 and system.order]
        return cls(fixed, curves + feedthroughs + drives)

    def first_strengths(self) -> Array:
        return np.ones(len(self.groups))

    def matrix(self, strengths: Array) -> Array:
        matrix = np.diag(self.fixed)
        for (places, form), strength in zip(self.groups, strengths, strict=True):
            matrix[places[:, None], places] += strength * form
        return matrix

    def evidence(self, strengths: Array, weights: Array, posterior: Array) -> Array:
        """Better strengths: the numbers that the data determines in each group, over the size of its weights."""
        determined, sizes = np.zeros((2, len(self.groups)))
        for k, (places, form) in enumerate(self.groups):
            determined[k] = len(places) - strengths[k] * np.vdot(form, posterior[places[:, None], places])
            sizes[k] = weights[places] @ form @ weights[places]
        determined = np.maximum(determined, 1e-6)
        return np.clip(determined / (sizes + 1e-300), WEAKEST, STRONGEST)


def steady_state_prior(system: System, length: int) -> Array:
    """A constant in any signal should move the states by about their usual size, within a record of this length.

    Without it a slow mode turns a slight change in a signal's mean into a long drift.
    """
    matrix = np.zeros((system.weight_count, system.weight_count))
    gain = np.linalg.inv((1 + 1 / length) * np.eye(system.order) - system.transition)
    for places in np.delete(system.places().matrix[system.state_rows], system.state_columns, axis=1).T:
        matrix[places[:, None], places] = gain.T @ gain
    return matrix


@functools.lru_cache(8)
def _roughness(spline: Activation) -> Array:
    """Of the second and third derivatives, so that beyond the data a curve goes on bending as it did."""
    assert isinstance(spline, Spline)
    centres = spline.centres(False)
    third = np.diff(np.eye(len(centres)), 3, axis=0)
    return spline.roughness(False) + third.T @ third / (centres[1] - centres[0]) ** 5 + 0.02 * np.eye(len(centres))
