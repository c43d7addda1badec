"""The extended Kalman filter on the weights: recursive Gauss-Newton, and RLS when they enter linearly."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from tapwise.engine.arrays import Array, State, double
from tapwise.engine.checks import check_number
from tapwise.engine.compiler import complete, inline, part_of
from tapwise.engine.lanes import Stretch, lanewise
from tapwise.engine.meter import FLOOR, Meter
from tapwise.engine.protocols import Differentiable, Update
from tapwise.engine.registers import Vector
from tapwise.engine.scalars import square, times, widened
from tapwise.engine.vectors import add_conjugate, copy, energy, fill, span
from tapwise.rules.base import LARGEST_STEP, Problem, Rule
from tapwise.rules.covariance import Covariance, tiled_covariance

MOST_UNKNOWNS, MOST_ENTRIES = 4096, 1 << 28
# The default drift is 1e-8 I + 1e-3 prior / (1 + t^2), where t counts this many samples for each unknown as 1.
# The second term forgets early mistakes. In the prior's shape it moves a spline as a whole: if each coefficient
# drifted alone, those that no sample reaches would stay astray, and give a spike when one does.
DRIFT_DECAY = 100
INTERVAL = 32  # samples between additions of that term, and between soft constraints
CONSTRAINT_VARIANCE = 0.01


@lanewise(sums=1)
def _output_change(jacobian: Stretch, now: Vector, before: Stretch) -> Vector:
    return jacobian * (now - before)


@inline
def _correct(unknowns: Array, covariance: Covariance, innovation: complex, noise: float) -> bool:
    """Absorb the measurement whose Jacobian is in place."""
    product, gain = covariance.absorb(noise)
    return _move(unknowns, product, gain, innovation)


@inline
def _move(unknowns: Array, product: Array, gain: float, innovation: complex) -> bool:
    amount = times(widened(innovation), gain)
    if not (gain >= 0 and square(amount) < LARGEST_STEP**4):
        return False
    add_conjugate(unknowns, amount, product)
    return True


@part_of(Update)
class LinearKalman(NamedTuple):
    """For weights that enter linearly. Without drift it is RLS."""

    covariance: Covariance
    inflation: float
    drift: float
    noise: float
    start: float
    scratch: Array  # the unknowns before this sample, if it has several equations

    def update(self, structure: Differentiable, errors: Array, meter: Meter) -> bool:
        covariance, levels = self.covariance, meter.levels[0]
        row, jacobian = covariance.jacobian_row(), structure.jacobian(0)
        if not structure.paused(meter):  # a pause brings nothing new, so nothing is forgotten in it
            bounded = levels.floor > 0 and levels.heard > 2 * jacobian.size  # not while the prior still rules
            covariance.forget(self.inflation, self.noise / levels.floor if bounded else np.inf)
            if self.drift and levels.recent > 0:
                covariance.add_variance(self.drift * self.noise / max(levels.recent, levels.floor))
        if structure.equations() > 1:
            copy(self.scratch, structure.unknowns())
        copy(row, jacobian)
        product, gain = covariance.absorb(self.noise)
        sound, copies = True, errors.size // structure.equations()  # the covariance depends on no target
        for k in range(copies):
            sound &= _move(span(structure.unknowns(), k * row.size, row.size), product, gain, errors[k])
        for index in range(1, structure.equations()):  # the equations before have already moved the output
            copy(row, structure.jacobian(index))
            residual = errors[index] - _output_change(row, structure.unknowns(), self.scratch)
            sound = sound and _correct(structure.unknowns(), covariance, residual, self.noise)
        if meter.guarding and covariance.lost_precision(self.noise):  # the input has leapt: begin again at its level
            for k in range(copies):
                if not meter.sound(errors[k]):  # and weights that gave a burst are no guide
                    fill(span(structure.unknowns(), k * row.size, row.size), 0)
            covariance.restart(self.noise * row.size / max(FLOOR * energy(row), levels.floor))
            return True
        return sound

    def _begin(self, meter: Meter) -> None:
        self.covariance.restart(self.start or self.noise / meter.levels[0]["floor"])

    def _fitted(self, information: Callable[[], Array], noise: float, samples: int) -> None:
        remembered = min(samples, 1 / (self.inflation - 1)) if self.inflation > 1 else samples
        strengths, directions = np.linalg.eigh(information())
        strengths = np.maximum(strengths, 1e-8 * strengths[-1])  # a tone leaves most directions unknown
        self.covariance._set(directions / strengths @ directions.conj().T * (self.noise * samples / remembered))

    def _state(self) -> State:
        return self.covariance._state()


@part_of(Update)
class ExtendedKalman(NamedTuple):
    """For weights that enter nonlinearly, on signals of order one."""

    covariance: Covariance
    noises: Array  # the running error power of each equation
    scratch: Array  # the unknowns before this sample
    age: Array
    prior_places: Array  # the entries of the prior that are not zero, as the covariance's tiles hold them
    prior_values: Array
    inflation: float
    drift: float  # negative for the default schedule
    tracking: float  # how fast the noises follow the errors
    most: float  # the variance beyond which nothing more is forgotten

    def update(self, structure: Differentiable, errors: Array, meter: Meter) -> bool:
        covariance, unknowns, row = self.covariance, structure.unknowns(), self.covariance.jacobian_row()
        if structure.paused(meter):
            return True
        equations = structure.equations()
        if equations > 1:
            copy(self.scratch, unknowns)
        mean_noise = 0.0
        for index in range(equations):
            residual = widened(structure.residual(errors, index))
            self.noises[index] += self.tracking * (residual * residual - self.noises[index])
            noise = self.noises[index] + (1e-6 if self.tracking else 0.0)
            mean_noise += noise / equations
            copy(row, structure.jacobian(index))
            if index:  # the equations before have already moved the output
                residual -= _output_change(row, unknowns, self.scratch)
            if not _correct(unknowns, covariance, residual, noise):
                return False

        self.age[0] += 1
        t = self.age[0] / (DRIFT_DECAY * unknowns.size)
        mean_noise = min(mean_noise, 100.0)
        covariance.add_variance((self.drift if self.drift >= 0 else 1e-8) * mean_noise)
        if self.age[0] % INTERVAL == 0:
            if self.drift < 0:
                covariance.add_sparse(self.prior_places, self.prior_values, INTERVAL * 1e-3 / (1 + t * t) * mean_noise)
            for index in range(structure.constraints() if t < 2 or self.drift > 1e-6 else 0):
                _correct(unknowns, covariance, structure.constraint(index, row), CONSTRAINT_VARIANCE)
        covariance.forget(self.inflation, self.most)
        structure.constrain()
        return True

    def _begin(self, meter: Meter) -> None:
        pass

    def _fitted(self, information: Callable[[], Array], noise: float, samples: int) -> None:
        # The prior shrinks with the noise: directions that are flat to first order are curved beyond it,
        # and a long step along one would undo a close fit.
        prior = self.covariance._whole()
        self.covariance._set((noise + 1e-6) * np.linalg.solve(np.eye(len(prior)) + prior @ information(), prior))
        self.age[0] = max(samples, 1000 * DRIFT_DECAY * len(prior))  # so that the default drift is at its least
        if self.tracking:
            self.noises[:] = noise

    def _state(self) -> State:
        return {**self.covariance._state(), "noise": self.noises, "age": self.age.reshape(())}


@dataclass(frozen=True, kw_only=True)
class Kalman(Rule):
    """Keeps a covariance of the M weights, at about 1.5 M^2 multiplications a sample, and in return
    converges in a few times M samples whatever the input's colour.

    Args:
        forgetting: The weight of each sample relative to the next, in [0.5, 1].
        drift: How fast the plant is expected to change: each weight's variance grows by `drift` times the
            noise at every sample. 1e-3 tracks fast. None is 0 for a linear filter; for any other it
            starts at 1e-4 and falls to 1e-8.
        noise: The measurement variance. None is 1 for a linear filter; any other follows its error.
        covariance: The initial variance of the taps. None follows the signals; with `scale=None` it is
            1000 for a linear filter and 0.1 for any other.
    """

    forgetting: float = 1.0
    drift: float | None = None
    noise: float | None = None
    covariance: float | None = None

    advice = "raise forgetting or lower drift"
    exact = True

    def __post_init__(self) -> None:
        check_number("forgetting", self.forgetting, 0.5, 1, "[]")
        if self.drift is not None:
            check_number("drift", self.drift, 0)
        for name in ("noise", "covariance"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0, ends="()")

    @property
    def absolute(self) -> bool:
        return self.covariance is not None

    def check(self, linear: bool, bias: bool, size: int, copies: int = 1) -> None:
        if size > MOST_UNKNOWNS:
            raise ValueError(
                f"Kalman and RLS take at most {MOST_UNKNOWNS:,} parameters, not {size:,}: lower taps or use Gradient"
            )
        if copies * size * size > MOST_ENTRIES:
            raise ValueError(
                f"{copies} covariances of {size:,} parameters exceed {MOST_ENTRIES:,} numbers: "
                "lower taps, outputs or starts"
            )

    def cost(self, size: int) -> int:
        return 8 * size * size

    def compiled(self, problem: Problem) -> Update:
        complete(type(problem.structure), Differentiable)
        inflation = 1 / self.forgetting
        if problem.linear:
            start = float(self.covariance or (0.0 if problem.scale_free else 1000.0))
            covariance = tiled_covariance(problem.size, double(problem.dtype))
            covariance._set(start * np.eye(problem.size))
            scratch = np.zeros(problem.size * (problem.outputs > 1), double(problem.dtype))
            return LinearKalman(covariance, inflation, float(self.drift or 0), float(self.noise or 1), start, scratch)
        prior, share = cast(Differentiable, problem.structure)._prior(), (self.covariance or 0.1) / 0.1
        covariance = tiled_covariance(len(prior), float)
        covariance._set(prior)
        values = covariance.tiles[places := np.flatnonzero(covariance.tiles)]
        covariance.tiles[places] *= share
        equations = problem.outputs * (2 if problem.dtype.kind == "c" else 1)
        return ExtendedKalman(
            covariance=covariance,
            noises=np.full(equations, float(self.noise or 1)),
            scratch=np.zeros(len(prior)),
            age=np.zeros(1, int),
            prior_places=places,
            prior_values=values,
            inflation=inflation,
            drift=-1.0 if self.drift is None else float(self.drift),
            tracking=0.02 if self.noise is None else 0.0,
            most=2 * share * float(prior.max()),
        )
