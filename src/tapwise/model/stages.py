"""The kinds of stage. Each takes the channels that the stage before it gives.

A stage says what it gives for a constant input (`held`), and how it is compiled behind the stages `before` it, at rest
under the input `level`, for bundles of some width (`compiled`; `tapwise.model.kernels` explains bundles).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from tapwise.activations import Activation
from tapwise.activations.warping import warped
from tapwise.engine.arrays import Array, aligned_rows, aligned_zeros, double
from tapwise.engine.delay_line import delay_line
from tapwise.model.kernels import Adding, Bending, Entrance, Filtering, Recurring, carry_samples

LONGEST_DELAY = 1 << 22  # samples, either way
LIKELY_SPAN = 3.0  # of the input of a curve that has no span of its own

Matrices = tuple[Array, Array, Array, Array]  # A, B, C and D


def interleaved(signals: Array) -> Array:
    """Real channels in double precision: each complex one becomes two, I before Q."""
    return np.ascontiguousarray(signals, double(signals.dtype)).view(float)


def _real_paths(direct: Array, mirror: Array) -> Array:
    """Paths (outputs, inputs, taps) from x and from its conjugate, as real paths between interleaved channels."""
    by_i, by_q = direct + mirror, 1j * (direct - mirror)
    blocks = np.array([[by_i.real, by_q.real], [by_i.imag, by_q.imag]])
    return blocks.transpose(2, 0, 3, 1, 4).reshape(2 * len(direct), 2 * direct.shape[1], -1)


def _typed(numbers: Array, dtype: np.dtype) -> Array:
    return np.array(numbers, dtype, order="C")


@dataclass(frozen=True, eq=False)
class Taps:
    """y[j][n] = biases[j] + sum over i and k of taps[j, i, k] x[i][n - first_lag - k]."""

    taps: Array  # (outputs, inputs, taps)
    biases: Array
    first_lag: int = 0  # negative if it looks ahead
    conjugate: bool = False  # whether the inputs are followed by their conjugates

    def heard(self, x: Array) -> Array:
        """The channels that the taps meet."""
        return np.concatenate([x, x.conj()], axis=-1) if self.conjugate else x

    def held(self, level: Array) -> Array:
        """The output for a constant input."""
        return self.biases + self.taps.sum(2, double(self.taps.dtype)) @ self.heard(level)

    def small_signal(self, level: Array) -> Array:
        """Real taps (outputs, inputs, taps) between `interleaved` channels, for small changes about this input."""
        taps = self.taps.astype(double(self.taps.dtype))
        if not np.iscomplexobj(level):
            return taps
        return _real_paths(*(np.split(taps, 2, axis=1) if self.conjugate else (taps, 0 * taps)))

    def compiled(self, before: Any, level: Array, width: int, dtype: np.dtype) -> Filtering:
        outputs, inputs, length = self.taps.shape
        frame = np.zeros((inputs, width), dtype)
        frame[:, 0] = self.heard(level)
        silent = int(self.taps.any((0, 1)).argmax())
        return Filtering(
            before=before,
            line=delay_line(length, frame.size, dtype),
            taps=_typed(self.taps[..., silent:].swapaxes(1, 2).reshape(outputs, -1), dtype),
            silent=silent,
            biases=_typed(self.biases, dtype),
            resting=frame.ravel(),
            passed=aligned_rows(outputs, width, dtype),
        )


@dataclass(frozen=True)
class Delay:
    """y[n] = x[n - samples]. A model holds its lag in its first stage, and `Chain.causal` makes one of these of it."""

    samples: int

    def held(self, level: Array) -> Array:
        return level

    def as_taps(self, channels: int) -> Taps:
        taps = np.zeros((channels, channels, self.samples + 1))
        taps[..., -1] = np.eye(channels)
        return Taps(taps, np.zeros(channels))

    def small_signal(self, level: Array) -> Array:
        """As `Taps.small_signal`."""
        return self.as_taps(len(level)).small_signal(level)

    def compiled(self, before: Any, level: Array, width: int, dtype: np.dtype) -> Filtering:
        return self.as_taps(len(level)).compiled(before, level, width, dtype)


@dataclass(frozen=True, eq=False)
class Curves:
    """y[j] = activation(x[j], parameters[j])."""

    activation: Activation
    parameters: Array  # (channels, parameters of the activation), complex if the signals are
    ranges: Array | None = None  # (channels, 2): the inputs or amplitudes that the data covered, if known

    def held(self, x: Array) -> Array:
        """The output for x, whose last axis is the channel."""
        return np.array([self.activation(*channel) for channel in zip(x.T, self.parameters, strict=True)]).T

    def small_signal(self, level: Array) -> Array:
        """As `Taps.small_signal`."""
        slopes = np.array([self.activation.derivatives(*each)[0] for each in zip(level, self.parameters, strict=True)])
        if not np.iscomplexobj(level):
            return np.diag(slopes)[..., None]
        # For y = x g(|x|), dy = slope dx + (slope - g) (x / |x|)^2 conj(dx).
        mirrors = (slopes * level - self.held(level)) / np.where(level == 0, 1, level.conj())
        return _real_paths(np.diag(slopes)[..., None], np.diag(mirrors)[..., None])

    def compiled(self, before: Any, level: Array, width: int, dtype: np.dtype) -> Bending:
        curve = self.activation.compiled(dtype.kind == "c")
        partials, passed = np.zeros(curve.width(), dtype), aligned_rows(len(self.parameters), width, dtype)
        return Bending(before, curve, _typed(self.parameters, dtype), partials, passed)

    def table(self, points: int = 129) -> tuple[Array, Array]:
        """Inputs and outputs, (channels, points), over the ranges. Complex curves are given against amplitude."""
        span = self.activation.span or LIKELY_SPAN
        likely = np.tile([0 if np.iscomplexobj(self.parameters) else -span, span], (len(self.parameters), 1))
        low, high = (likely if self.ranges is None else self.ranges).T
        inputs = np.linspace(low, high, points, axis=1)
        return inputs, self.held(inputs.T.astype(self.parameters.dtype)).T


@dataclass(frozen=True, eq=False)
class Polynomial:
    """A generalised memory polynomial of the first channel. Any other channels pass as they are.

    y[n] = sum over t of coefficients[t] x[n - a] e[n - b]^p, where (a, b, p) = terms[t]. The envelope e is |x|,
    or for real signals x itself, held within +-1.
    """

    terms: Array  # (terms, 3)
    coefficients: Array

    @property
    def memory(self) -> int:
        return int(self.terms[:, :2].max())

    @staticmethod
    def envelope(x: Array) -> Array:
        return np.clip(abs(x) if np.iscomplexobj(x) else x, -1, 1)

    def held(self, level: Array) -> Array:
        """The output for a constant input."""
        return np.r_[level[0] * (self.coefficients @ self.envelope(level[0]) ** self.terms[:, 2]), level[1:]]

    def small_signal(self, level: Array) -> Array:
        """As `Taps.small_signal`."""
        (a, b, p), x, e = self.terms.T, level[0], self.envelope(level[0])
        direct, mirror = np.zeros((2, len(level), len(level), self.memory + 1), level.dtype)
        direct[1:, 1:, 0] = np.eye(len(level) - 1)
        bends = self.coefficients * p * e**p * (abs(x) < 1)  # x d(e^p)/dx along the direction of x
        np.add.at(direct[0, 0], a, self.coefficients * e**p)
        np.add.at(direct[0, 0], b, bends / 2)
        np.add.at(mirror[0, 0], b, bends / 2 * (x / x.conjugate() if x else 1))
        return _real_paths(direct, mirror) if np.iscomplexobj(level) else direct + mirror


@dataclass(frozen=True, eq=False)
class StateEquations:
    """Linear dynamics with curves in the loop. With u[n] = x[n - first_lag] - input_offset and v = (1, u, s, w):

    (z, the next s, y) = matrix v, and w[k] = curves[k](warp(z[k], steepness[k], span)).

    z[k] depends only on the w before it. `tapwise.activations.warping` has the warp, which also limits z.

    The last three fields only serve to find the first state from measured targets. Without them the states are taken
    to have unit variance, and the noise to be white and 1% of the output.
    """

    matrix: Array  # (curves + order + outputs, 1 + inputs + order + curves)
    input_offset: Array
    resting_state: Array  # (order,)
    curves: Curves
    steepness: Array
    span: float
    first_lag: int = 0
    state_covariance: Array | None = None  # (order, order): the mean of (s - rest)(s - rest)' in use
    noise: Array | None = None  # (outputs,): the rms error of a free run
    noise_pole: float = 0.0  # the correlation of that error's neighbouring samples

    @property
    def state_rows(self) -> slice:
        return slice(len(self.steepness), len(self.steepness) + len(self.resting_state))

    @property
    def state_columns(self) -> slice:
        return slice(1 + len(self.input_offset), 1 + len(self.input_offset) + len(self.resting_state))

    @property
    def outputs(self) -> int:
        return len(self.matrix) - self.state_rows.stop

    def bend(self, curve: int, z: Array) -> Array:
        """w, for any z."""
        return self.curves.activation(warped(z, self.steepness[curve], self.span), self.curves.parameters[curve])

    def compiled(self, before: Any, level: Array, width: int, dtype: np.dtype) -> Recurring:
        rows, signals = self.matrix.shape
        columns = aligned_rows(signals, rows + -rows % 8, dtype)  # whole registers
        columns[:, :rows] = self.matrix.T
        curve = self.curves.activation.compiled(False)
        return Recurring(
            before=before,
            curve=curve,
            parameters=_typed(self.curves.parameters, dtype),
            partials=np.zeros(curve.width(), dtype),
            matrix=_typed(self.matrix, dtype),
            columns=columns,
            steepness=_typed(self.steepness, dtype),
            reach=float(self.span),
            tiny=float(np.finfo(dtype).tiny) ** 0.25,
            input_offset=_typed(self.input_offset, dtype),
            resting=_typed(self.resting_state, dtype),
            values=np.eye(signals, dtype=dtype)[0],
            sums=aligned_zeros(columns.shape[1], dtype),
            signals=aligned_rows(signals, width, dtype),
            results=aligned_rows(self.state_rows.stop, width, dtype),
            passed=aligned_rows(self.outputs, width, dtype),
        )

    def step(self, level: Array, state: Array | None = None) -> "Step":
        """One sample of this input from this state, which is rest by default."""
        inputs, order = len(level), len(self.resting_state)
        part = compiled([self], level, 1 + inputs + order, np.dtype(float))
        part._state_values()[:] = self.resting_state if state is None else state
        part._state_changes()[:] = np.eye(order, inputs + order, inputs)
        y = np.empty((1, part.passed.size))
        carry_samples(part, np.eye(inputs, 1 + inputs + order, 1), np.array([level], float), y)
        b, a = np.hsplit(part._state_changes(), [inputs])
        d, c = np.hsplit(part.passed[:, 1:], [inputs])
        return Step(part.values[self.state_columns.stop :], part._state_values(), part.passed[:, 0], (a, b, c, d))

    def held(self, level: Array) -> Array:
        """The output for this input, in the state of rest."""
        return self.step(level).output

    def linearised(self, u: Array | float = 0.0, state: Array | None = None) -> Matrices:
        """The matrices A, B, C and D for small changes about this input and state, which is rest by default."""
        return self.step(self.input_offset + u, state).matrices


class Step(NamedTuple):
    """What state equations give for one sample."""

    w: Array
    next_state: Array
    output: Array
    matrices: Matrices  # for small changes of the state and the input


@dataclass(frozen=True, eq=False)
class Sum:
    """The weighted sum of whole models that take the same input. It is a model's only stage."""

    members: tuple["Chain", ...]
    weights: Array  # (members,), or (members, outputs)

    @property
    def first_lag(self) -> int:
        """The members keep their own dead times, so this only says how far the farthest looks ahead."""
        return -max(member.lookahead for member in self.members)

    def branches(self) -> list["Chain"]:
        """Causal chains whose outputs add up to the sum. Each weights its member, and waits for the latest one."""
        branches = []
        for member, weight in zip(self.members, self.weights, strict=True):
            wait = Delay(-self.first_lag - member.lookahead).as_taps(len(member.resting_output))
            weighting = Taps(wait.taps * np.reshape(weight, (-1, 1, 1)), wait.biases)
            branches.append(Chain((*member.causal(), weighting), member.resting_input))
        return branches

    def held(self, level: Array) -> Array:
        return np.sum([levels(branch.stages, level)[-1] for branch in self.branches()], axis=0)

    def compiled(self, before: Any, level: Array, width: int, dtype: np.dtype) -> Any:
        """Nothing stands before a sum, and each member has its own rest."""
        total, *others = (compiled(branch.stages, branch.resting_input, width, dtype) for branch in self.branches())
        for other in others:
            total = Adding(total, other, np.zeros_like(other.passed))
        return total


Stage = Taps | Delay | Curves | Polynomial | StateEquations | Sum


@dataclass(frozen=True, eq=False)
class Chain:
    """All that decides a model's response: its stages in the signal's order, and the input in the state of rest."""

    stages: tuple[Stage, ...]
    resting_input: Array  # (inputs,)

    @property
    def first_lag(self) -> int:
        """The dead time in samples, which is negative if the model looks ahead."""
        return int(getattr(self.stages[0], "first_lag", 0))

    @property
    def lookahead(self) -> int:
        """The least latency that makes the model causal."""
        return max(-self.first_lag, 0)

    @property
    def members(self) -> tuple["Chain", ...]:
        """Those of a weighted sum, or else the model itself."""
        return first.members if isinstance(first := self.stages[0], Sum) else (self,)

    @property
    def memory(self) -> int:
        """How many past samples its FIR filters reach over, in the member where they reach farthest."""
        return max(
            sum(stage.taps.shape[2] - 1 for stage in member.stages if isinstance(stage, Taps))
            for member in self.members
        )

    @property
    def has_poles(self) -> bool:
        """Whether it has a state besides its past input."""
        return any(isinstance(member.stages[0], StateEquations) for member in self.members)

    @property
    def resting_output(self) -> Array:
        return levels(self.stages, self.resting_input)[-1]

    def causal(self) -> tuple[Stage, ...]:
        """Stages that give the response `lookahead` samples late. Whatever runs stages ignores their `first_lag`."""
        return (Delay(self.first_lag), *self.stages) if self.first_lag > 0 else self.stages


def levels(stages: Sequence[Stage], level: Array) -> list[Array]:
    """What enters each stage while the input is held at `level`, and then what leaves the last."""
    return list(accumulate(stages, lambda x, stage: stage.held(x), initial=level.astype(double(level.dtype))))


def compiled(stages: Sequence[Any], rest: Array, width: int, dtype: np.dtype) -> Any:
    """The last part of a chain at rest, for bundles of this width."""
    chain: Any = Entrance()
    for stage, level in zip(stages, levels(stages[:-1], rest), strict=True):
        chain = stage.compiled(chain, level, width, dtype)
    chain._rest()
    return chain
