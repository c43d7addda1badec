"""The state-space model as a structure. It carries the sensitivities ds/d(weights) forward beside the state."""

import functools
from typing import NamedTuple

import numpy as np

from tapwise.activations import Activation
from tapwise.activations.warping import warp
from tapwise.engine.arrays import Array, Scalar, State, aligned_rows, aligned_zeros, fields_of, record
from tapwise.engine.compiler import part_of
from tapwise.engine.drivers import simulate
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.meter import Meter
from tapwise.engine.protocols import Differentiable, Nonlinearity
from tapwise.engine.registers import Vector
from tapwise.engine.vectors import add_scaled, copy, correlate, dot, energy, fill, row, set_scaled, span
from tapwise.structures.levels import Level
from tapwise.structures.state_space.stability import spectral_radius
from tapwise.structures.state_space.system import System, block_size

# Adding and taking away TINY rounds what has decayed to zero, before it becomes a slow subnormal number.
TINY, HUGE = 1e-50, 1e15
QUIET, POWER_MEMORY = 3e-4, 32  # a pause is an input below this share of its usual power, over so many samples
WEIGHT_VARIANCE = 0.1
SLOW = 3.0  # a mode is an integrator if the record is shorter than so many of its time constants
SWEPT = 10.0  # standard deviations of the state, in the length of the record
LOST = 30.0  # standard deviations of the state
LONGEST_SETTLING = 1 << 17
AT, FIRST_STATE, STATES, CURVES = range(4)


@lanewise()
def _copy_bounded(target: Stretch, source: Stretch, tiny: Vector, low: Vector, high: Vector) -> None:
    target.store((source + tiny - tiny).at_most(high).at_least(low))


class _Fields(NamedTuple):
    activation: Nonlinearity
    weights: Array  # as in `System.vector`, with one first state
    rows: Array  # for each row of the matrix: its place in the weights, and the states and curves that it takes
    steepness: Array
    signals: Array  # v = (1, u, s, w)
    columns: Array  # the matrix, transposed and in full, so that one vector operation advances every row
    places: Array  # where each of the matrix's weights lies in `columns`
    sums: Array  # the matrix times v: (z, the next s, y)
    order: int
    slopes: Array  # derivatives by the weights, in rows: s, w, the next s, y
    work: Array  # rows: the weights before the last update, scratch
    powers: Array  # scratch for the stability test
    curve_prior: Array
    input_offset: Array
    input_gain: Array
    offset: Array
    scale: Array
    status: Array
    curve_span: float


@part_of(Differentiable)
class Recursion(_Fields, Differentiable):
    """It works in double precision, which slow poles need, on signals that the levels bring to order one."""

    def forward(self, x: Array, y: Array) -> None:
        self.lay_columns()
        self.advance_state(x, y, True)
        copy(span(self.work, 0, self.weights.size), self.weights)
        now, inputs = self.status[0], span(self.signals, 1, x.size)
        power = TINY
        for channel in range(x.size):
            power += inputs[channel] * inputs[channel] / x.size
        now.input_power += (power - now.input_power) / POWER_MEMORY

    def respond(self, x: Array, y: Array) -> None:
        self.lay_columns()
        for n in range(len(x)):
            self.advance_state(row(x, n), row(y, n), False)
        if len(x):  # what they held no longer belongs to the state
            fill(span(self.slopes, 0, self.order * self.slopes.shape[1]), 0)

    def lay_columns(self) -> None:
        columns = span(self.columns, 0, self.columns.size)
        for k in range(self.places.size):
            columns[self.places[k]] = self.weights[k]

    def advance_state(self, x: Array, y: Array, sensitive: bool) -> None:
        v, order, curves = self.signals, self.order, self.steepness.size
        for channel in range(x.size):
            v[1 + channel] = (x[channel] - self.input_offset[channel]) * self.input_gain[channel]
        sums, linear = self.sums, 1 + x.size + order
        correlate(sums, span(v, 0, linear), span(self.columns, 0, self.columns.size), sums.size)
        for k in range(curves):
            at, partials = self.shape_at(k), span(row(self.work, 1), 0, self.activation.width())
            u, stretch = warp(sums[k], self.steepness[k], self.curve_span)
            w, slope, _, first = self.activation.evaluate(u, span(self.weights, at, len(self.curve_prior)), partials)
            v[np.uintp(linear + k)] = w
            add_scaled(sums, w, row(self.columns, linear + k))
            if sensitive:
                slopes = row(self.slopes, order + k)
                self.row_slopes(k, slopes)
                set_scaled(slopes, slope * stretch, slopes)
                touched = span(slopes, at + first, partials.size)
                for j in range(partials.size if self.status[0].adaptive else 0):
                    touched[j] += partials[j]
        for j in range(y.size):
            y[j] = sums[np.uintp(curves + order + j)] * self.scale[j] + self.offset[j]
        if sensitive:
            for i in range(curves, curves + order + y.size):
                self.row_slopes(i, row(self.slopes, order + i))
            size = order * self.slopes.shape[1]
            later = span(self.slopes, (order + curves) * self.slopes.shape[1], size)
            _copy_bounded(span(self.slopes, 0, size), later, TINY, -HUGE, HUGE)
        state = self.state_now()
        for i in range(order):
            state[i] = sums[np.uintp(curves + i)] + TINY - TINY

    def state_now(self) -> Array:
        return span(self.signals, 1 + self.input_gain.size, self.order)

    def shape_at(self, curve: int) -> int:
        """Where a curve's parameters begin among the weights."""
        return self.weights.size - self.order - (self.steepness.size - curve) * len(self.curve_prior)

    def row_parts(self, index: int) -> tuple[Array, Array, Array]:
        """The parts of v that a row takes, whose weights follow each other: (1, u), some states, some curves."""
        takes, known = row(self.rows, index), 1 + self.input_gain.size
        states = span(self.signals, known + takes[FIRST_STATE], takes[STATES])
        return span(self.signals, 0, known), states, span(self.signals, known + self.order, takes[CURVES])

    def row_slopes(self, index: int, slopes: Array) -> None:
        """The chain rule through the states and curves, then the row's own weights, whose derivatives are v."""
        takes, order, width = row(self.rows, index), self.order, self.slopes.shape[1]
        gains = span(self.weights, takes[AT] + 1 + self.input_gain.size, takes[STATES] + takes[CURVES])
        adjacent = gains.size if takes[FIRST_STATE] + takes[STATES] == order else takes[STATES]
        sources = span(self.slopes, takes[FIRST_STATE] * width, max(adjacent, 1) * width)
        correlate(slopes, span(gains, 0, adjacent), sources, width)
        for j in range(adjacent, gains.size):
            add_scaled(slopes, gains[j], row(self.slopes, order + j - takes[STATES]))
        at = np.uintp(takes[AT])
        for values in self.row_parts(index):
            for j in range(values.size):
                slopes[at] += values[j]
                at += np.uintp(1)

    def equations(self) -> int:
        return self.scale.size

    def jacobian(self, index: int) -> Array:
        return span(row(self.slopes, len(self.slopes) - self.scale.size + index), 0, self.weights.size)

    def residual(self, errors: Array, index: int) -> Scalar:
        return errors[index] / self.scale[index]

    def backward(self, errors: Array) -> tuple[Scalar, Array, float]:
        gradient, amount = span(row(self.work, 1), 0, self.weights.size), 0.0
        for index in range(errors.size):
            amount += self.residual(errors, index) ** 2
        amount = amount**0.5
        fill(gradient, 0)
        for index in range(errors.size if amount else 0):
            add_scaled(gradient, self.residual(errors, index) / amount, self.jacobian(index))
        return 0.0 if self.silent() else amount, gradient, energy(gradient)

    def paused(self, meter: Meter) -> bool:
        return self.silent()

    def silent(self) -> bool:
        return self.status[0].input_power < self.status[0].quiet

    def constrain(self) -> None:
        """Keep the poles inside the unit circle. Then move the state to where the new weights would have put it."""
        for k in range(self.steepness.size):
            self.activation.clamp(span(self.weights, self.shape_at(k), len(self.curve_prior)))
        first, curves, state = 0, self.steepness.size, self.state_now()
        while first < state.size:
            size = row(self.rows, curves + first)[STATES]
            for i in range(size):
                copy(span(self.powers, i * size, size), self.transition_row(first + i))
            radius = spectral_radius(self.powers, size)
            for i in range(size if radius > 1 else 0):
                set_scaled(self.transition_row(first + i), 1 / radius, self.transition_row(first + i))
            first += size
        change = span(self.work, 0, self.weights.size)
        add_scaled(change, -1, self.weights)
        for i in range(state.size):
            state[i] -= dot(change, row(self.slopes, i))
        copy(change, self.weights)

    def transition_row(self, state: int) -> Array:
        takes = row(self.rows, self.steepness.size + state)
        return span(self.weights, takes[AT] + 1 + self.input_gain.size, takes[STATES])

    def _state_view(self) -> Array:
        return self.signals[1 + self.input_gain.size :][: self.order]

    def _start_at(self, state: Array, estimated: bool = False) -> None:
        """If the state is being `estimated`, the last of the weights stand for it in the Jacobian."""
        order = len(state)
        self._state_view()[:], self.slopes[:] = state, 0
        self.slopes[:order, self.weights.size - order : self.weights.size] = estimated * np.eye(order)

    def _transition(self) -> Array:
        order, known = self.order, 1 + self.input_gain.size
        matrix = np.zeros((order, order))
        for line, (at, first, states, _) in zip(matrix, self.rows[self.steepness.size :], strict=False):
            line[first : first + states] = self.weights[at + known :][:states]
        return matrix

    def _rest(self) -> None:
        """Let the state settle under the input's offset. Integrators would never, so they stay at the first state."""
        from scipy.linalg import schur

        first, a = self.weights[self.weights.size - self.order :], self._transition()
        edge, state = SLOW / max(self.status["horizon"][0], POWER_MEMORY), self._state_view()
        # The modes that settle span `basis`, and `reading` gives their share of a state.
        right, left = (schur(each, sort=lambda real, imag: np.hypot(1 - real, imag) >= edge) for each in (a, a.T))
        count = min(right[2], left[2])
        basis, reading = right[1][:, :count], left[1][:, :count].T
        reading = np.linalg.lstsq(reading @ basis, reading)[0]
        settling = reading @ a @ basis

        def run(samples: int) -> Array:
            simulate(self, np.tile(self.input_offset, (samples, 1)), np.empty((samples, self.scale.size)))
            return reading @ (state - first)

        self._start_at(first)
        if self.steepness.size:
            slowest = max(abs(np.linalg.eigvals(settling)), default=0.0)
            moved = run(int(min(100 + 40 / max(1 - slowest, 1e-9), LONGEST_SETTLING)))
        else:
            moved = np.linalg.solve(np.eye(count) - settling, run(1))
        self._start_at(rest := first + basis @ moved)
        run(1)
        # An input that sweeps an integrator along gives no rest, and then all starts as the record did.
        is_swept = count < len(a) and np.linalg.norm(state - rest) * self.status["horizon"][0] > SWEPT
        if self.steepness.size and not np.linalg.norm(rest - first) < LOST:
            # A loop can run away from an odd first state. Zero is the states' mean, so it settles from there instead.
            self._start_at(0 * first)
            run(POWER_MEMORY)
            is_swept, rest = False, state.copy() if np.linalg.norm(state) < LOST else 0 * first
        self._start_at(first if is_swept else rest)
        self.status["input_power"] = 0

    def _offset(self) -> Array:
        return self.input_offset

    def _set_levels(self, x: Level, d: Level) -> None:
        self.input_offset[:], self.input_gain[:], self.status["quiet"] = x.offset, 1 / x.scale, QUIET
        self.offset[:], self.scale[:] = d.offset, d.scale

    def _prior(self) -> Array:
        prior, size = np.zeros((self.weights.size, self.weights.size)), len(self.curve_prior)
        matrix = self.weights.size - self.order - self.steepness.size * size
        prior[:matrix, :matrix] = WEIGHT_VARIANCE * np.eye(matrix)
        curves = slice(matrix, matrix + self.steepness.size * size)
        prior[curves, curves] = np.kron(np.eye(self.steepness.size), self.curve_prior * self.status["adaptive"])
        return prior

    def _model(self) -> State:
        status = fields_of(self.status)
        names = ("weights", "steepness", "input_offset", "input_gain", "offset", "scale")
        own = {name: status[name] for name in ("quiet", "horizon", "noise", "error_pole")}
        return {name: getattr(self, name) for name in names} | own

    def _state(self) -> State:
        past = {"state": self._state_view(), "sensitivities": self.slopes[: self.order, : self.weights.size]}
        return {**self._model(), **past, "input_power": fields_of(self.status)["input_power"]}


def recursion(system: System) -> Recursion:
    """At unit levels, in the first of the system's first states."""
    order, curves, inputs, outputs = system.order, system.curves, system.inputs, system.outputs
    vector, mask = system.vector(), system.pattern
    weights = aligned_zeros(len(vector) - system.first_states[1:].size, float)
    weights[:] = vector[: weights.size]
    counts, states = mask.sum(1), mask[:, system.state_columns]
    first = states.argmax(1) if order else 0 * counts
    rows = np.c_[counts.cumsum() - counts, first, states.sum(1), mask[:, system.curve_columns].sum(1)]
    width, height = (size + -size % 8 for size in (weights.size, len(mask)))  # whole registers
    status = record(
        input_power=float,  # of late
        quiet=float,  # the power below which nothing is learned
        horizon=float,  # the length of the record that was fitted
        noise=float,  # the error power of that fit, times the samples over which its error is alike
        error_pole=float,  # the correlation of that error's neighbouring samples
        adaptive=bool,  # whether the curves' parameters are learned
    )
    status["adaptive"], status["horizon"], status["noise"] = system.activation.adaptive, LONGEST_SETTLING, 1e-3
    structure = Recursion(
        activation=system.activation.compiled(False),
        weights=weights,
        rows=rows,
        steepness=system.steepness.astype(float),
        signals=np.r_[1.0, np.zeros(inputs + order + curves)],
        columns=aligned_rows(mask.shape[1], height),
        places=np.ravel_multi_index(mask.nonzero()[::-1], (mask.shape[1], height)).astype(np.uintp),
        sums=aligned_zeros(height, float),
        order=order,
        slopes=aligned_rows(2 * order + curves + outputs, width),
        work=aligned_rows(2, width),
        powers=aligned_rows(2, block_size(order) ** 2),
        curve_prior=_curve_prior(system.activation),
        input_offset=np.zeros(inputs),
        input_gain=np.ones(inputs),
        offset=np.zeros(outputs),
        scale=np.ones(outputs),
        status=status,
        curve_span=system.span,
    )
    structure._start_at(system.first_states[0])
    return structure


@functools.lru_cache(8)
def _curve_prior(activation: Activation) -> Array:
    return activation.prior(False)
