"""What Levenberg-Marquardt minimises for a state-space model: the error of its free run over each record."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy.linalg import schur

from tapwise.activations import Activation, Spline
from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record
from tapwise.fitting.simulation import EXACT_ROWS, Sketch, error_energy, jacobian_products
from tapwise.structures.state_space.structure import recursion
from tapwise.structures.state_space.system import System, block_size

STATE_PRIOR = 0.1  # states have unit variance, and a first state is expected within a few times that
WEIGHT_PRIOR = 0.3  # and then weights are of order one too
SPLINE_DAMPING = 0.01
ON_CIRCLE = 1e-9


class FreeRun:
    """An `Objective` in `System.vector`. `weights` multiply the outputs' errors, and `regularisation` the prior."""

    def __init__(
        self, system: System, records: Sequence[Record], weights: Array | None = None, regularisation: float = 1.0
    ) -> None:
        self.system, self.records, self.regularisation = system, records, regularisation
        self.weights = np.ones(system.outputs) if weights is None else weights
        self.structure, self.parameters, self.places = recursion(system), system.vector(), system.places()
        self.counts = sum(np.count_nonzero(~np.isnan(d), axis=0) for _, d in records)
        self.values = int(np.sum(self.counts))
        self.free = np.ones(self.parameters.size, bool)
        self.free[self.places.shapes] = system.activation.adaptive
        if isinstance(system.activation, Spline) and system.activation.adaptive:
            # Size can pass between a spline and the weights after it, and would escape the prior. Hold the largest.
            after = (slice(None), system.curve_columns)
            largest = abs(system.matrix[after]).argmax(0)
            self.free[self.places.matrix[after][largest, np.arange(system.curves)]] = False
        self.shared = self.parameters.size - system.first_states.size
        self.sketch = Sketch(self.values, self.parameters.size)
        self.in_transition = system.pattern[system.state_rows, system.state_columns]
        self.transition_places = self.places.transition[self.in_transition]

    def only(self, *places: Array) -> None:
        """Hold all other parameters. If these enter linearly, one step solves for them."""
        self.free[:], self.sketch = False, EXACT_ROWS
        for each in places:
            self.free[each] = True

    def result(self) -> System:
        return self.system.with_vector(self.parameters)

    def errors(self) -> Array:
        """The error energy of each output."""
        self.structure.weights[: self.shared], total = self.parameters[: self.shared], np.zeros(len(self.weights))
        with np.errstate(all="ignore"):
            for (x, d), first in zip(self.records, self.places.first_states, strict=True):
                self.structure._state_view()[:] = self.parameters[first]
                total += error_energy(self.structure, x, d)
        return total

    def error(self) -> float:
        return float(self.errors() @ self.weights**2)

    def products(self, sketch: Sketch = EXACT_ROWS) -> Array:
        """[J e]'[J e]."""
        self.structure.weights[: self.shared], shared = self.parameters[: self.shared], self.shared
        products = np.zeros((self.parameters.size + 1, self.parameters.size + 1))
        for (x, d), first in zip(self.records, self.places.first_states, strict=True):
            self.structure._start_at(self.parameters[first], estimated=True)
            own, rest = jacobian_products(self.structure, x, d, self.weights, sketch), np.append(first, -1)
            products[:shared, :shared] += own[:shared, :shared]
            products[rest, :shared] += own[shared:, :shared]
            products[rest[:, None], rest] += own[shared:, shared:]
        products[:shared, shared:] = products[shared:, :shared].T
        return products

    def linearise(self) -> tuple[Array, Array]:
        products = self.products(self.sketch)
        gram, gradient = products[:-1, :-1], products[:-1, -1]
        if np.isfinite(products).all():
            self._hold_poles_on_circle(gram, gradient)
        return gram, gradient

    def prior(self) -> Array:
        prior, states = np.zeros((self.parameters.size, self.parameters.size)), self.places.first_states
        weights = self.places.matrix[self.system.pattern]
        prior[states, states], prior[weights, weights] = STATE_PRIOR, self.regularisation * WEIGHT_PRIOR
        prior[self.transition_places, self.transition_places] = 0  # which would pull the poles in
        for shape in self.places.shapes:
            prior[shape[:, None], shape] = self.regularisation * _roughness(self.system.activation)
        return prior

    def stiffness(self, gram: Array) -> Array:
        """Marquardt's diagonal, but even along each row of weights and each spline, so that a signal which
        is nearly absent, or a knot that few samples reach, takes no long step."""
        diagonal = gram.diagonal().copy()
        for shape in self.places.shapes if isinstance(self.system.activation, Spline) else ():
            diagonal[shape] = SPLINE_DAMPING * diagonal[shape].max()
        matrix = diagonal[self.places.matrix] * self.system.pattern
        diagonal[self.places.matrix[self.system.pattern]] += (
            1e-6 * matrix.max(1, keepdims=True) * self.system.pattern
        )[self.system.pattern]
        return np.diag(diagonal + 1e-6 * self.values / len(diagonal))

    def constrain(self) -> None:
        """Put any pole that has left the unit circle back on it, by the least change to the Schur form."""
        for shape in self.places.shapes if self.structure.activation.width() == 1 else ():
            self.structure.activation.clamp(self.parameters[shape[0] : shape[-1] + 1])
        a = self._transition()
        if not np.isfinite(a).all() or max(abs(np.linalg.eigvals(a)), default=0) <= 1:
            return
        for first in range(0, len(a), size := block_size(len(a))):
            block = a[first : first + size, first : first + size]
            form, vectors = schur(block)
            for start in np.flatnonzero(np.r_[0, form.diagonal(-1)] == 0):
                pair = start + 1 < len(form) and form[start + 1, start] != 0
                mode = form[start : start + 1 + pair, start : start + 1 + pair]
                mode /= max(abs(np.linalg.det(mode)) ** (1 / len(mode)), 1)
            block[:] = vectors @ form @ vectors.T
        self.parameters[self.transition_places] = a[self.in_transition]

    def _transition(self) -> Array:
        return self.parameters[self.places.transition] * self.in_transition

    def _hold_poles_on_circle(self, gram: Array, gradient: Array) -> None:
        """Where the step would push a pole out of the circle, make J'J stiff against that, so that it slides along."""
        poles, right = np.linalg.eig(self._transition())
        if not (held := np.flatnonzero((abs(poles) > 1 - ON_CIRCLE) & (poles.imag >= 0))).size:
            return
        stiffness, left, places = self.stiffness(gram), np.linalg.pinv(right), self.transition_places
        scale = stiffness.diagonal() ** -0.5
        step = scale * np.linalg.solve((gram + 1e-7 * stiffness) * np.outer(scale, scale), scale * gradient)
        for k in held:
            outwards = (poles[k].conj() * np.outer(left[k], right[:, k])).real[self.in_transition]  # d|pole| / dA
            if outwards @ step[places] > 0:
                gram[places[:, None], places] += (
                    1e3 * np.outer(outwards, outwards) / np.sum((outwards * scale[places]) ** 2)
                )


@functools.lru_cache(8)
def _roughness(activation: Activation) -> Array:
    """Mostly of the third derivative, so that beyond the data a curve goes on bending as it did."""
    if not isinstance(activation, Spline):
        return activation.roughness(False)
    centres = activation.centres(False)
    third = np.diff(np.eye(len(centres)), 3, axis=0)
    return activation.roughness(False) + third.T @ third / (centres[1] - centres[0]) ** 5 + 0.02 * np.eye(len(centres))
