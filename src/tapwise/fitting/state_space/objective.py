"""What Levenberg-Marquardt minimises for a state-space model: the innovations of its free run's error."""

from itertools import pairwise

import numpy as np
from scipy.linalg import schur
from scipy.linalg.lapack import dgeev

from tapwise.activations import Curve
from tapwise.engine.arrays import Array
from tapwise.fitting.disturbance import Whitening
from tapwise.fitting.simulation import Sketch
from tapwise.fitting.state_space.data import Data
from tapwise.fitting.state_space.runs import Rows, run
from tapwise.structures.state_space.structure import recursion
from tapwise.structures.state_space.system import System, block_size

SPLINE_DAMPING = 0.01
SKETCHED_ROWS = 12  # for each weight
ON_CIRCLE = 1e-9


class FreeRun:
    """An `Objective` in `System.vector`, with this `prior` on the weights and a `pull` on the first states.

    No pole may lie beyond `radius`. Each record's first state is eliminated from the normal equations, and follows
    the weights in `constrain`. So the work does not grow with the number of records.
    """

    def __init__(
        self, system: System, data: Data, whitening: Whitening, prior: Array, pull: float, radius: float
    ) -> None:
        self.system, self.data, self.whitening, self._prior, self.pull = system, data, whitening, prior, pull
        self.structure, self.parameters, self.places = recursion(system), system.vector(), system.places()
        self.weights, states = np.split(self.parameters, [system.weight_count])
        self.first_states, self.values = states.reshape(system.first_states.shape), data.values
        self.free = np.arange(self.parameters.size) < self.weights.size
        self.free[self.places.shapes] = system.activation.adaptive
        if system.has_splines:
            # Size can pass between a spline and the weights after it, and would escape the prior. Hold the largest.
            after = (slice(None), system.curve_columns)
            largest = abs(system.matrix[after]).argmax(0)
            self.free[self.places.matrix[after][largest, np.arange(system.curves)]] = False
        self.sketch = Sketch(self.values, self.weights.size, SKETCHED_ROWS)
        self.rows: Rows | None = None
        self.in_transition = system.pattern[system.state_rows, system.state_columns]
        self.transition_places = self.places.transition[self.in_transition]
        self.radius, self.on_circle = radius, False
        self.gram = np.zeros(prior.shape)  # of the last `linearise`, as are the next three
        self.anchor = self.weights.copy()
        self.state_steps = np.zeros(self.first_states.shape)
        self.state_slopes = np.zeros((*self.first_states.shape, self.weights.size))

    def only(self, *places: Array) -> None:
        """Hold all other weights. If these enter linearly, one step solves for them."""
        chosen, self.sketch = np.zeros_like(self.free), Sketch(0, 0)
        for each in places:
            chosen[each] = True
        self.free &= chosen

    def forbid_feedthrough(self) -> None:
        """Then the outputs follow from the states alone."""
        direct = np.delete(self.places.matrix[self.system.output_rows], self.system.state_columns, axis=1)[:, 1:]
        self.parameters[direct], self.free[direct] = 0, False

    def result(self) -> System:
        return self.system.with_vector(self.parameters)

    def errors(self) -> Array:
        self.structure.weights[: self.weights.size] = self.weights
        return self.data.d - run(self.structure, self.first_states, self.data)

    def error(self) -> float:
        innovations = self.whitening.innovations(self.errors())
        return float(np.vdot(innovations, innovations) + self.pull * np.vdot(self.first_states, self.first_states))

    def products(self) -> tuple[Array, Array]:
        """J'J and J'e for the weights, where each first state takes its best value."""
        size, order = self.weights.size, self.system.order
        self.structure.weights[:size] = self.weights
        rows = self.rows = self.rows or Rows.of(self.structure, self.data, self.sketch.fold)
        rows.fill(self.structure, self.first_states, self.data, self.whitening)
        products = rows.matrix.T @ rows.matrix
        gram, gradient = products[:size, :size], rows.gradients[:, :size].sum(0)
        if order and np.isfinite(gram.trace()):
            states = slice(size, size + order)
            own = products[None, states]
            if len(self.first_states) > 1:
                own = np.array([rows.matrix[a:b, states].T @ rows.matrix[a:b] for a, b in pairwise(rows.edges)])
            curvatures, cross = own[..., states], own[..., :size]
            ridge = self.pull + 1e-12 * np.einsum("rii->r", curvatures)[:, None, None] + 1e-100
            inverses = np.linalg.inv(curvatures + ridge * np.eye(order))
            self.state_steps = np.einsum(
                "rij,rj->ri", inverses, rows.gradients[:, states] - self.pull * self.first_states
            )
            self.state_slopes, cross = inverses @ cross, cross.reshape(-1, size)
            gram = gram - cross.T @ self.state_slopes.reshape(-1, size)
            gradient = gradient - self.state_steps.ravel() @ cross
        self.anchor, self.gram = self.weights.copy(), gram
        return self.sketch.inflation * gram, gradient

    def settle_first_states(self) -> None:
        """Gauss-Newton steps in the first states alone, each halved until it pays."""
        error = self.error()
        for _ in range(8):
            self.products()
            before = self.first_states.copy()
            for share in (1, 1 / 2, 1 / 8, 0):
                self.first_states[:] = before + share * np.nan_to_num(self.state_steps)
                if (tried := self.error()) < error:
                    break
            if not tried < 0.99 * error:
                return
            error = tried

    def linearise(self) -> tuple[Array, Array]:
        gram, gradient = self.products()
        if self.on_circle and np.isfinite(gram.trace()):
            self._hold_poles_on_circle(gram, gradient)
        return gram, gradient

    def prior(self) -> Array:
        return self._prior

    def stiffness(self, gram: Array) -> Array:
        """Marquardt's diagonal, but even along each spline, so that a seldom reached knot takes no long step."""
        diagonal = abs(gram.diagonal())
        if self.system.has_splines:
            shapes = self.places.shapes
            diagonal[shapes] = SPLINE_DAMPING * diagonal[shapes].max(1, keepdims=True)
        return np.diag(diagonal + 1e-6 * diagonal.mean() + 1e-100)

    def constrain(self) -> None:
        if isinstance(activation := self.system.activation, Curve):
            self.weights[self.places.shapes] = self.weights[self.places.shapes].clip(*activation.limits)
        self._keep_poles_within_circle()
        self.first_states += self.state_steps - self.state_slopes @ (self.weights - self.anchor)
        self.state_steps /= 2  # for the next try, if this step is refused

    def _transition(self) -> Array:
        return self.parameters[self.places.transition] * self.in_transition

    def _keep_poles_within_circle(self) -> None:
        """Put any pole that has left the unit circle back on it, by the least change to the Schur form."""
        a = self._transition()
        if not (len(a) and np.isfinite(a).all()):
            return
        radius = np.hypot(*dgeev(a, compute_vl=False, compute_vr=False)[:2]).max() / self.radius
        self.on_circle = radius > 1 - ON_CIRCLE
        if radius <= 1:
            return
        for first in range(0, len(a), size := block_size(len(a))):
            block = a[first : first + size, first : first + size]
            form, vectors = schur(block, check_finite=False)
            for start in np.flatnonzero(np.append(0, form.diagonal(-1)) == 0):
                pair = start + 1 < len(form) and form[start + 1, start] != 0
                mode = form[start : start + 1 + pair, start : start + 1 + pair]
                mode /= max(abs(np.linalg.det(mode)) ** (1 / len(mode)) / self.radius, 1)
            block[:] = vectors @ form @ vectors.T
        self.parameters[self.transition_places] = a[self.in_transition]

    def _hold_poles_on_circle(self, gram: Array, gradient: Array) -> None:
        """Where the step would push a pole out of the circle, make J'J stiff against that, so that it slides along."""
        poles, right = np.linalg.eig(self._transition())
        stiffness, left, places = self.stiffness(gram), np.linalg.pinv(right), self.transition_places
        scale = stiffness.diagonal() ** -0.5
        step = scale * np.linalg.solve((gram + 1e-7 * stiffness) * np.outer(scale, scale), scale * gradient)
        for k in np.flatnonzero((abs(poles) > self.radius - ON_CIRCLE) & (poles.imag >= 0)):
            outwards = (poles[k].conj() * np.outer(left[k], right[:, k])).real[self.in_transition]  # d|pole| / dA
            if outwards @ step[places] > 0:
                length = np.sum((outwards * scale[places]) ** 2)
                gram[places[:, None], places] += 1e3 * np.outer(outwards, outwards) / length
