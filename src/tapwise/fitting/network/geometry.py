"""How a batch fit measures a step, and what it believes of the weights beforehand."""

import numpy as np

from tapwise.activations import Spline
from tapwise.engine.arrays import Array
from tapwise.fitting.linear import pooled_equations
from tapwise.fitting.records import Records
from tapwise.structures.network.design import Design
from tapwise.structures.network.structure import Network

FLOOR = 1e-7  # the damping in directions that the signals do not excite
SPLINE_DAMPING = 0.003
WEAK = 1e-4  # the input's power density below which a band counts as unexcited
WEAK_PENALTY = 0.1  # a unit of gain in such a band costs this share of the error
SAMPLES = 20_000  # to estimate the input's covariance from


class Geometry:
    """Quadratic forms on the real parameters of a network, for one record."""

    def __init__(self, design: Design, network: Network, records: Records) -> None:
        self.design, self.values = design, records.samples * records.outputs
        self.places = np.arange(design.size)
        taps, segments = design.taps[0], records.excerpt(SAMPLES).segments
        inputs = (network._scaled(segment.signals(taps - 1).x) for segment in segments)
        equations = pooled_equations(((x, x[:, :1]) for x in inputs), taps)
        self.covariance = equations.gram / equations.samples
        self.metric = self._metric()

    def penalty(self, strength: float) -> Array:
        """The prior, in units of the error power: filters of about unit norm, smooth curves, and no gain
        in bands that the input leaves empty, where the next signal would find it."""
        design, inputs = self.design, self.covariance[1:, 1:]
        penalty = np.zeros((design.size, design.size), inputs.dtype)
        for layer, (taps, _, curves) in enumerate(design.split(self.places)):
            penalty[taps, taps] = design.taps[layer] / 4
            if activation := design.activations[layer]:
                for curve in curves:
                    penalty[np.ix_(curve, curve)] = activation.roughness(design.complex)
        penalty *= strength
        weak = np.linalg.inv(np.eye(len(inputs)) + inputs / WEAK)
        for unit in design.tables(self.places)[0][:, 1 : len(self.covariance)]:
            penalty[np.ix_(unit, unit)] += WEAK_PENALTY * self.values * weak * (strength > 0)
        return self._real(penalty)

    def stiffness(self, gram: Array) -> Array:
        """What damping multiplies. A linear last layer is its own best measure of a step."""
        stiffness = self.values * self.metric
        if self.design.activations[-1] is None:
            last = slice(-np.prod(self.design.shape(self.design.layers[-1])) * (1 + self.design.complex), None)
            stiffness[last, last] = gram[last, last] + FLOOR * stiffness[last, last]
        return stiffness

    def _metric(self) -> Array:
        """A step in the first taps counts by how much it changes their output, so that a coloured input
        slows nothing. Splines enter almost linearly and are hardly damped, or their ends, which few samples
        reach, would keep their first values rather than follow the prior."""
        metric = np.eye(self.design.size, dtype=self.covariance.dtype)
        for (_, _, curves), activation in zip(self.design.split(self.places), self.design.activations, strict=True):
            if isinstance(activation, Spline):
                metric[curves, curves] = SPLINE_DAMPING
        for unit in self.design.tables(self.places)[0][:, : len(self.covariance)]:
            metric[np.ix_(unit, unit)] = self.covariance + FLOOR * np.eye(len(unit))
        return self._real(metric)

    def _real(self, form: Array) -> Array:
        if not self.design.complex:
            return form
        return np.kron(form.real, np.eye(2)) + np.kron(form.imag, [[0, -1], [1, 0]])
