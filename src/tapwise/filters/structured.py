"""The bases of filters that put one structure under `Gradient`, `Kalman` and a batch fit."""

import functools
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from tapwise.engine.arrays import Array, State, double
from tapwise.engine.checks import check_choice, check_count
from tapwise.engine.meter import meter
from tapwise.engine.protocols import Differentiable
from tapwise.filters.base import Filter, Pairs, Traits
from tapwise.fitting.levenberg import minimise
from tapwise.fitting.records import Record, Records, joined, levels_of, require_samples
from tapwise.fitting.simulation import Estimate, SimulationError
from tapwise.rules import Kalman, Rule
from tapwise.rules.base import Problem
from tapwise.runtime import model_file
from tapwise.runtime.migration import upgraded_learner, upgraded_race
from tapwise.runtime.race import Race
from tapwise.runtime.runner import Learner, Runner, Simulator
from tapwise.runtime.signals import Layout, given_records
from tapwise.structures.levels import Level

MOST_STARTS = 32


@dataclass(eq=False, kw_only=True)
class StructuredFilter(Filter):
    """Subclass it and give `_structure`, for a filter with one real input and output, in the signals' own units."""

    rule: Rule = field(default_factory=Kalman)
    delay: int = 0
    tunable = ("rule",)

    def _structure(self, layout: Layout) -> Differentiable:
        """A new structure with its first weights."""
        raise NotImplementedError

    @property
    def weights(self) -> Any:
        """A copy of the structure's weights."""
        return self._leader().structure.weights.copy()

    @property
    def traits(self) -> Traits:
        return Traits(complex=False, channels=False, scale_free=False)

    def adopt(self, estimate: Estimate, records: Pairs) -> Self:
        """Go on as if `fit` had found this estimate from these records. A search makes its winner so."""
        return self._fit_by(functools.partial(self._adopt, estimate), given_records(None, None, records))

    def _advice(self) -> str:
        return self.rule.advice

    def _check(self) -> None:
        if not isinstance(self.rule, Rule):
            raise ValueError(f"rule must be Gradient() or Kalman(), not {self.rule!r}")

    def _build(self, layout: Layout) -> Runner:
        return self._learner(layout)

    def _learner(self, layout: Layout) -> Learner:
        structure = self._structure(layout)
        size = structure.unknowns().size
        self.rule.check(structure._linear(), True, size)
        rule = self.rule.compiled(Problem(structure, layout.outputs))
        return Learner(structure, rule, meter(relative=False, guarding=False), self.rule.cost(size) + 10 * size)

    def _leader(self, runner: Any = None) -> Learner:
        """The learner whose model is the filter's."""
        return runner or self._opened().runner  # type: ignore[return-value]

    def _frozen(self, runner: Runner, layout: Layout) -> Runner:
        structure = self._structure(layout)
        model_file.restore(structure._model(), self._leader(runner).structure._model())
        return Simulator(structure)

    def _upgraded(self, state: State, version: int, layout: Layout) -> State:
        return {**state, "learned": upgraded_learner(state["learned"])}

    def _fit(self, records: list[Record], layout: Layout) -> Runner:
        return self._adopt(self._estimate(records, layout), records, layout)

    def _estimate(self, records: list[Record], layout: Layout) -> Estimate:
        """Levenberg-Marquardt from the first weights, with each record starting at rest."""
        structure = self._structure(layout._replace(dtype=double(layout.dtype)))
        require_samples(records, 0, structure.unknowns().size, "this model", "record more")
        objective = SimulationError(structure, Records.whole(records, 0))
        error = minimise(objective, iterations=200, tolerance=1e-6).error
        return Estimate(structure, levels_of(records), error, error, objective.values, lambda: objective.linearise()[0])

    def _adopt(self, estimate: Estimate, records: list[Record], layout: Layout) -> Runner:
        learner = self._learner(layout)
        model_file.restore(learner.structure._model(), estimate.structure._model())
        x = self._run_in(learner, estimate, records[-1].x)
        learner.filter(x, np.empty((len(x), layout.outputs), layout.dtype))
        x_power, d_power = (float(np.mean(level.rms**2 + abs(level.offset) ** 2)) for level in estimate.levels)
        learner.meter._prime(x_power, d_power, estimate.noise)
        learner.rule._fitted(estimate.information, estimate.error, estimate.samples)
        return learner

    def _run_in(self, learner: Learner, estimate: Estimate, x: Array) -> Array:
        """Set a state, and return the part of the last record's input that leads from it to the state at the end."""
        learner.rest()
        return x


@dataclass(eq=False, kw_only=True)
class RacingFilter(StructuredFilter):
    """A nonlinear filter that finds the signals' levels and races several starts. `_start` makes each."""

    starts: int = 8
    scale: Literal["auto"] | None = "auto"
    seed: int = 0

    def _start(self, layout: Layout, index: int, levels: tuple[Level, Level] | None) -> Learner:
        """Start number `index` for these levels of input and target. Without levels, in the signals' own units."""
        raise NotImplementedError

    def _variants(self, layout: Layout, champion: Learner, most: int) -> list[Learner]:
        """Starts near a champion that may have stalled, to which no gradient leads."""
        return []

    def _upgraded(self, state: State, version: int, layout: Layout) -> State:
        unknowns = self._structure(layout).unknowns().size
        return {**state, "learned": upgraded_race(state["learned"], self._memory(layout), unknowns)}

    def _memory(self, layout: Layout) -> int:
        """The samples after rest that only set the state, and are not learned from."""
        raise NotImplementedError

    def _start_count(self, layout: Layout) -> int:
        return int(self.starts)

    @property
    def _centred(self) -> bool:
        """Whether the signals' offsets may be taken out."""
        return True

    @property
    def input_range(self) -> Array | None:
        """As `Filter.input_range`. None before learning, and with `scale=None, starts=1`."""
        runner = self._opened().runner
        return runner.seen.copy() if isinstance(runner, Race) and runner.seen.any() else None

    def _check(self) -> None:
        super()._check()
        check_count("starts", self.starts, 1, MOST_STARTS)
        check_count("seed", self.seed, 0, 1 << 63)
        check_choice("scale", self.scale, ("auto", None))

    def _build(self, layout: Layout) -> Runner:
        starter, count = functools.partial(self._start, layout), self._start_count(layout)
        if self.scale is None and count == 1:
            return starter(0, None)
        variants = functools.partial(self._variants, layout)
        return Race(starter, variants, count, layout, self._memory(layout), bool(self.scale), self._centred)

    def _leader(self, runner: Any = None) -> Learner:
        runner = super()._leader(runner)
        return runner.leader if isinstance(runner, Race) else runner

    def _adopt(self, estimate: Estimate, records: list[Record], layout: Layout) -> Runner:
        learner, runner = self._leader(super()._adopt(estimate, records, layout)), self._build(layout)
        if not isinstance(runner, Race):
            return learner
        runner.install(learner, joined(records).x, estimate.levels, estimate.error)
        return runner
