"""The steps by which a state-space model is found: a linear start, then one curve or state at a time."""

import copy
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from tapwise.activations import Activation
from tapwise.engine.arrays import Array
from tapwise.fitting.levenberg import FIRST_DAMPING, minimise, successive_halving
from tapwise.fitting.parallel import in_parallel
from tapwise.fitting.records import Record, filled
from tapwise.fitting.simulation import Sketch, noise_weights
from tapwise.fitting.state_space.curved_starts import even_starts, limiter_starts
from tapwise.fitting.state_space.curves import DEGREE, STEEPNESS, Proposal, Screen, directions
from tapwise.fitting.state_space.gauge import free_runs, regauged, sampled_signals, with_safe_ends
from tapwise.fitting.state_space.objective import FreeRun
from tapwise.fitting.state_space.residuals import correlation_time, residuals
from tapwise.fitting.state_space.subspace import subspace
from tapwise.structures.state_space.starts import random_poles, with_poles
from tapwise.structures.state_space.system import DENSE, System

EXACT = 1e-20  # an error power below this is rounding
MOST_REDUNDANCY = 10.0
ROWS_TO_RACE, SHORTEST_OPENING = 80, 400  # samples for each parameter, and of each record
MOSTLY_CURVED = 0.05  # a linear model that leaves more than this share may have missed the poles
MISLED = 10.0  # a race on the openings has misled if its winner's error on all the records is so many times larger
WANDERING = 0.1  # the share of the targets' variance that is between quarters of the records
RACERS, EVEN_STARTS = 4, 48
NEW_POLES = (0.0, 0.7, 0.95, 0.995)
LONGEST_PROBE, SHUFFLED = 50_000, 16
# How many times the peak that is due a probe may give: one that is only louder, and one with jumps of its own.
LOUDER, WILD, RUNAWAY = 1.5, 3.0, 10.0

_counting = threading.Lock()


def _samples(records: Sequence[Record]) -> int:
    return sum(len(x) for x, _ in records)


@dataclass
class Fit:
    """A system, and the error power of each output on the records that it was last fitted to."""

    system: System
    errors: Array
    damping: float = FIRST_DAMPING
    redundancy: float = 1.0  # the samples over which its error is alike, each of which tells that much less
    brief: bool = True  # whether its successors may race on the openings alone
    held: tuple[int, ...] = ()  # the records whose first states are given

    @property
    def error(self) -> float:
        """The geometric mean, which is the likelihood's measure when each output has its own noise."""
        return float(np.exp(np.log(self.errors).mean()))

    @property
    def weights(self) -> Array:
        return noise_weights(self.errors)


class StateSpaceFitter:
    """`work` counts roughly the nanoseconds spent. It is reckoned and not timed, so that results are repeatable."""

    def __init__(
        self, records: Sequence[Record], activation: Activation, seed: int = 0, regularisation: float = 1.0
    ) -> None:
        self.records, self.activation, self.regularisation = list(records), activation, regularisation
        self.samples, self.longest = _samples(records), max(len(x) for x, _ in records)
        self.generator, self.work = np.random.default_rng(seed), 0.0
        self.reference: System | None = None  # the first linear model, which says how large an output is due

    @cached_property
    def wanders(self) -> bool:
        """Whether the targets move on the scale of the records, as an integrator's do."""
        targets = [filled(d) for _, d in self.records if len(d) >= 4]
        means = np.array([quarter.mean(0) for d in targets for quarter in np.array_split(d, 4)])
        return not targets or bool((means.var(0) > WANDERING * np.concatenate(targets).var(0)).any())

    def fork(self) -> "StateSpaceFitter":
        """One that another thread can use, with its own count of work and its own random numbers."""
        fork = copy.copy(self)
        fork.generator, fork.work = self.generator.spawn(1)[0], 0.0
        return fork

    def blank(self, order: int) -> System:
        x, d = self.records[0]
        return System.blank(x.shape[1], order, d.shape[1], self.activation, len(self.records))

    def fresh(self, system: System, like: Fit | None = None) -> Fit:
        return (
            Fit(system, np.ones(system.outputs))
            if like is None
            else replace(like, system=system, damping=FIRST_DAMPING)
        )

    def openings(self, system: System) -> list[Record]:
        """The first part of each record, as much as a race needs. They share the records' first states."""
        share = ROWS_TO_RACE * max(len(system.vector()) - system.first_states.size, 100) / system.outputs / self.samples
        if share > 2 / 3:
            return self.records
        return [
            Record(*(signal[: max(int(share * len(x)), SHORTEST_OPENING)] for signal in (x, d)))
            for x, d in self.records
        ]

    def descend(
        self, fit: Fit, iterations: int, tolerance: float = 1e-3, records: Sequence[Record] = (), *only: Array
    ) -> Fit:
        """Change the fit in place: all of its parameters, or only those at some places."""
        objective = FreeRun(fit.system, records or self.records, fit.weights, self.regularisation * fit.redundancy)
        objective.constrain()
        objective.free[objective.places.first_states[list(fit.held)]] = False
        if only:
            objective.only(*only)
        _, damping, done = minimise(objective, iterations, tolerance, 1e-10 if only else fit.damping)
        errors = np.nan_to_num(objective.errors() / np.maximum(objective.counts, 1), nan=1e300, posinf=1e300)
        fit.system, fit.errors, fit.damping = objective.result(), errors + EXACT, fit.damping if only else damping
        work = (done + 0.5) * self.iteration_work(fit.system, objective.records)
        with _counting:
            self.work += work
        return fit

    @staticmethod
    def iteration_work(system: System, records: Sequence[Record]) -> float:
        size, rows = len(system.vector()), len(system.matrix)
        products = system.outputs * size / Sketch(system.outputs * _samples(records), size).fold
        sample = 100 + 15 * rows + 0.02 * size * (products + rows * min(rows, 10))
        return 3e5 + 0.1 * size**3 + sum(5e4 + sample * len(x) for x, _ in records)

    def refine(self, fit: Fit, iterations: int = 40, tolerance: float = 3e-3) -> Fit:
        """On all of the records, with a fresh gauge before each few steps."""
        for _ in range(0, iterations, 10):
            before, fit.system = fit.error, regauged(fit.system, self.records)
            fit.redundancy = min(correlation_time(residuals(fit.system, self.records)), MOST_REDUNDANCY)
            if abs(np.log(self.descend(fit, 10, tolerance).error / before)) < 3 * tolerance:
                break
        return fit

    def race(self, fits: list[Fit], iterations: int = 4) -> Fit:
        """On the openings, unless the winner there turns out to know nothing of the rest. The fits change in place."""
        starts = [replace(fit) for fit in fits]
        records = self.openings(fits[0].system) if fits[0].brief else self.records
        winner = successive_halving(
            fits, lambda fit: self.descend(fit, iterations, 3e-3, records).error, _samples(records)
        )
        if len(fits) == 1 or records is self.records or self.descend(replace(winner), 0).error < MISLED * winner.error:
            return winner
        fits[:] = (replace(start, brief=False) for start in starts)
        return self.race(fits, iterations)

    def linear(self, order: int, random: int = 2) -> Fit:
        fits = [self.with_gains(system) for system in self._linear_starts(order, random)]
        fit = self.refine(self.race(fits))
        self.reference = self.reference or fit.system
        return fit

    def with_gains(self, system: System) -> Fit:
        """Solve for the weights that enter linearly: those after the states if there are none, then those before."""
        fit, places, records = self.fresh(system), system.places(), self.openings(system)
        if not system.matrix[system.output_rows].any():
            self.descend(fit, 1, 0, records, places.matrix[system.output_rows])
        self.descend(fit, 1, 0, records, places.matrix[:, : 1 + system.inputs], places.first_states)
        return replace(fit, system=regauged(fit.system, records))

    def _linear_starts(self, order: int, random: int) -> Iterator[System]:
        blank = self.blank(order)
        width, least = blank.inputs + blank.outputs, -(-order // blank.outputs) + 1
        longest = min(self.longest // (4 * width + 2), self.samples // (8 * width), 1000 // width)
        # Many modes lie close together, and only a long horizon tells them apart.
        horizons = (least + 1, 2 * least + 6, 4 * least + 30, 4 * least + (90 if order > DENSE else 30))
        for horizon in {min(horizon, longest) for horizon in horizons}:
            if order and horizon >= least:
                self.work += 2e6 + (2 * horizon * width) ** 3
                yield subspace(blank, self.records, horizon)
        lags = np.exp(-1 / np.geomspace(self.longest / 10, 1, order + 1)[:-1])
        yield with_poles(blank, lags, self.generator)
        for _ in range(random if order else 0):
            yield self.random_system(order)

    def random_system(self, order: int) -> System:
        return with_poles(self.blank(order), random_poles(order, self.generator, self.longest**0.6), self.generator)

    def proposals(self, fit: Fit, random: int) -> list[Proposal]:
        """Places for one more curve, the most promising first."""
        system, records = regauged(fit.system, self.records), self.openings(fit.system)
        screen, rows = Screen(system, records, fit.weights), directions(system, self.generator, random)
        screened = in_parallel((partial(screen.proposal, row, 0.0) for row in rows), _samples(records))
        plain = sorted(zip(screened, rows, strict=True), key=lambda pair: -pair[0].gain)
        steep = [(screen.proposal(row, steepness), rival) for rival, row in plain[:2] for steepness in STEEPNESS]
        self.work += 1.5 * (len(plain) + len(steep)) * self.iteration_work(system.with_inputs(DEGREE), records)
        better = [proposal for proposal, rival in steep if proposal.gain > 1.1 * rival.gain]
        return sorted([*(proposal for proposal, _ in plain), *better], key=lambda proposal: -proposal.gain)

    def add_curve(self, fit: Fit, proposals: Sequence[Proposal] = ()) -> Fit:
        return self.best([self.fresh(each.system, fit) for each in (proposals or self.proposals(fit, 6))[:RACERS]])

    def behind_even_curve(self, order: int) -> Fit:
        """A start with one curve, for a target such as |z| or z^2, whose poles no linear model sees."""
        systems = [self.random_system(order) for _ in range(EVEN_STARTS)]
        self.work += EVEN_STARTS * 1.5e6
        return self._raced_from(even_starts(systems, self.openings(systems[0]))[:RACERS])

    def around_limiter(self, order: int) -> Fit:
        """A start with one steep curve between low-passes, as in a fuzz pedal."""
        blank = self.blank(order)
        return self._raced_from(list(limiter_starts(blank, self.openings(blank))))

    def _raced_from(self, systems: list[System]) -> Fit:
        fits, records = [self.fresh(system) for system in systems], self.openings(systems[0])
        for fit in fits:  # solve for what enters linearly, unless that is held
            places = fit.system.places()
            self.descend(fit, 1, 0, records, places.matrix[fit.system.output_rows])
            if self.activation.adaptive:
                self.descend(fit, 1, 0, records, places.shapes)
            fit.system = regauged(fit.system, records)
        return self.best(fits)

    def drop_curve(self, fit: Fit) -> Fit:
        """Without the curve that is missed least, once a straight line stands in for it."""
        system, v = fit.system, sampled_signals(fit.system, self.records)
        columns = range(system.curve_columns.start, v.shape[1])
        lines = [np.linalg.lstsq(v[:, :column], v[:, column])[0] for column in columns]
        return self.best([self.fresh(system.without_curve(k, line), fit) for k, line in enumerate(lines)])

    def drop_state(self, fit: Fit) -> Fit:
        """Balanced truncation: among white states, the one that the outputs and the curves see least of goes."""
        system = regauged(fit.system, self.records)
        seen = np.delete(system.matrix, system.state_rows, 0)[:, system.state_columns]
        seen[: system.curves] *= 0.3 / system.span
        gramian = solve_discrete_lyapunov((1 - 1 / self.longest) * system.transition.T, seen.T @ seen)
        smaller = system.transformed(np.linalg.eigh(gramian)[1][:, ::-1]).without_last_state()
        return self.best([self.fresh(smaller, fit)])

    def add_state(self, fit: Fit) -> Fit:
        """The best of several poles and sources for one more state."""
        system = fit.system
        unit = np.eye(system.matrix.shape[1])
        sources = [unit[1 : 1 + system.inputs], system.matrix[system.output_rows], unit[system.curve_columns]]
        mixes = [self.generator.normal(size=len(rows)) @ rows for rows in sources if len(rows)]
        systems = [system.with_state(pole, mix) for pole in NEW_POLES for mix in (mixes[0], mixes[-1])]
        return self.best([self.fresh(regauged(each, self.records), fit) for each in systems])

    def best(self, fits: list[Fit]) -> Fit:
        """The winner of a race, refined. If that runs away, it is the best other that does not."""
        first = replace(fits[0])
        winner = self.race(fits)
        for fit in [winner, *sorted((fit for fit in fits if fit is not winner), key=lambda fit: fit.error)[:2]]:
            fit.system = with_safe_ends(self.refine(fit).system)
            if self.tame(fit.system):
                return self.descend(fit, 0)  # for the error with those ends
        return self.descend(first, 0)

    def tame(self, system: System) -> bool:
        """Whether inputs like the records' give outputs like theirs: backwards, louder, shuffled, and at rest."""
        if not system.curves or self.reference is None:
            return True
        inputs = [x[:LONGEST_PROBE] for x, _ in self.records]
        mean, order = np.concatenate(inputs).mean(0), np.random.default_rng(0).permutation(SHUFFLED)
        probes = (
            [x[::-1] for x in inputs],
            [mean + LOUDER * (x - mean) for x in inputs],
            [np.concatenate([np.array_split(x, SHUFFLED)[k] for k in order]) for x in inputs],
            [np.concatenate([np.repeat(x[:: len(x) // 4 + 1], len(x) // 4 + 1, axis=0), 0 * x, 0 * x]) for x in inputs],
        )
        recorded = np.max([np.fmax.reduce(abs(d), initial=0) for _, d in self.records], axis=0)
        self.work += 12 * sum(map(len, inputs)) * (30 + 10 * len(system.matrix))
        for probe, allowance in zip(probes, (RUNAWAY, WILD, RUNAWAY, RUNAWAY), strict=True):
            ours, due = (np.max([abs(y).max(0) for y in free_runs(s, probe)], axis=0) for s in (system, self.reference))
            if not (ours <= allowance * np.maximum(due, recorded)).all():
                return False
        return True
