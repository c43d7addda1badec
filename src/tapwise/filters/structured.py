"""The base of filters that put one structure under `Gradient`, `Kalman` and a batch fit."""

import functools
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np

from tapwise.engine.arrays import Array, State, double
from tapwise.engine.checks import check_choice, check_count
from tapwise.engine.meter import meter
from tapwise.engine.protocols import Differentiable
from tapwise.filters.base import Filter, Pairs, PlantLike
from tapwise.filters.results import Traits
from tapwise.fitting.levenberg import minimise
from tapwise.fitting.records import Record, Records, joined, levels_of, require_samples
from tapwise.fitting.simulation import Estimate, SimulationError
from tapwise.rules import Kalman, Rule
from tapwise.rules.base import Problem
from tapwise.runtime import model_file
from tapwise.runtime.migration import upgraded_race
from tapwise.runtime.race import Race
from tapwise.runtime.runner import Learner, Runner
from tapwise.signals.checks import Layout, given_records
from tapwise.structures.levels import Level
from tapwise.through.learners import driving
from tapwise.through.loop import Loop, learner_of

MOST_STARTS = 32


@dataclass(eq=False, kw_only=True)
class StructuredFilter(Filter):
    """Subclass it and give `_structure`, for a filter with one real input and output, in the signals' own units.

    To work in any units and race several starts, also give `_start`, and make settings of `starts`, `scale` and `seed`.
    """

    rule: Rule = field(default_factory=Kalman)
    delay: int = 0
    through: PlantLike | None = None
    starts, scale, seed = 1, cast(str | None, None), 0
    tunable = ("rule",)

    # What a kind of filter supplies.

    def _structure(self, layout: Layout) -> Differentiable:
        """A new structure with its first weights."""
        raise NotImplementedError

    def _learner(self, layout: Layout) -> Learner:
        structure = self._structure(layout)
        size = structure.unknowns().size
        self.rule.check(structure._linear(), True, size)
        rule = self.rule.compiled(Problem(structure, layout.outputs))
        return Learner(structure, rule, meter(relative=False, guarding=False), self.rule.cost(size) + 10 * size)

    def _start(self, layout: Layout, index: int, levels: tuple[Level, Level] | None) -> Learner:
        """Start number `index` for these levels of input and target. Without levels, in the signals' own units."""
        return self._learner(layout)

    def _start_count(self, layout: Layout) -> int:
        return int(self.starts)

    def _variants(self, layout: Layout, champion: Learner, most: int) -> list[Learner]:
        """Starts near a champion that may have stalled, to which no gradient leads."""
        return []

    def _curves(self, layout: Layout) -> Array:
        """Which weights `activation_step` applies to."""
        return np.zeros(0, int)

    def _memory(self, layout: Layout) -> int:
        """The samples after rest that only set the state, and are not learned from."""
        return 0

    @property
    def _centred(self) -> bool:
        """Whether the signals' offsets may be taken out."""
        return True

    def _estimate(self, records: list[Record], layout: Layout) -> Estimate:
        """Levenberg-Marquardt from the first weights, with each record starting at rest."""
        structure = self._structure(layout._replace(dtype=double(layout.dtype)))
        require_samples(records, 0, structure.unknowns().size, "this model", "record more")
        objective = SimulationError(structure, Records.whole(records, 0))
        error = minimise(objective, iterations=200, tolerance=1e-6).error
        return Estimate(structure, levels_of(records), error, error, objective.values, lambda: objective.linearise()[0])

    def _run_in(self, learner: Learner, estimate: Estimate, x: Array) -> Array:
        """Set a state, and return the part of the last record's input that leads from it to the state at the end."""
        learner.rest()
        return x

    # What they all share.

    @property
    def weights(self) -> Any:
        """A copy of the structure's weights."""
        return self._leader().structure.weights.copy()

    @property
    def traits(self) -> Traits:
        return Traits(complex=False, channels=False, scale_free=False)

    @property
    def input_range(self) -> Array | None:
        """As `Filter.input_range`. None before learning, and with `scale=None, starts=1`."""
        runner = learner_of(self._opened().runner)
        return runner.seen.copy() if isinstance(runner, Race) and runner.seen.any() else None

    def adopt(self, estimate: Estimate, records: Pairs) -> Self:
        """Go on as if `fit` had found this estimate from these records. A search makes its winner so."""
        return self._fit_by(functools.partial(self._adopt, estimate), given_records(None, None, records))

    def _rule(self) -> Rule:
        return self.rule

    def _advice(self) -> str:
        return self.rule.advice

    def _check(self) -> None:
        if not isinstance(self.rule, Rule):
            raise ValueError(f"rule must be Gradient() or Kalman(), not {self.rule!r}")
        check_count("starts", self.starts, 1, MOST_STARTS)
        check_count("seed", self.seed, 0, 1 << 63)
        check_choice("scale", self.scale, ("auto", None))

    def _build(self, layout: Layout) -> Runner:
        return self._looped(self._supervised(layout), layout)

    def _supervised(self, layout: Layout) -> Runner:
        """The race of starts, or the one learner if there is nothing to race or to measure."""
        plant, count = self._plant, self._start_count(layout)

        def starter(index: int, levels: tuple[Level, Level] | None) -> Learner:
            if not (plant and levels):
                return self._driving(self._start(layout, index, levels), layout)
            learner = self._start(layout, index, (levels[0], plant.drive_level(levels[1], layout.dtype)))
            return self._driving(learner, layout, levels[1].scale)

        def variants(champion: Learner, most: int) -> list[Learner]:
            return [self._driving(each, layout, champion.unit) for each in self._variants(layout, champion, most)]

        if self.scale is None and count == 1:
            return starter(0, None)
        heard, memory = layout._replace(outputs=plant.targets) if plant else layout, self._memory(layout)
        return Race(
            starter, variants, count, heard, memory + (plant.delay if plant else 0), bool(self.scale), self._centred
        )

    def _driving(self, learner: Learner, layout: Layout, unit: Array | float = 1.0) -> Learner:
        """Behind the plant if there is one, with errors in this unit."""
        return driving(learner, self.rule, self._plant, unit, self._curves(layout)) if self._plant else learner

    def _looped(self, runner: Runner, layout: Layout) -> Runner:
        return Loop(runner, self._structure(layout), self._plant, layout) if self._plant else runner

    def _leader(self) -> Learner:
        """The learner whose model is the filter's."""
        runner = learner_of(self._opened().runner)
        return runner.leader if isinstance(runner, Race) else runner

    def _upgraded(self, state: State, version: int, layout: Layout) -> State:
        if version > 1:
            return state
        unknowns = self._structure(layout).unknowns().size
        return {**state, "learned": upgraded_race(state["learned"], self._memory(layout), unknowns)}

    def _fit(self, records: list[Record], layout: Layout) -> Runner:
        estimate = functools.partial(self._estimate, layout=layout)
        if not self._plant:
            return self._adopt(estimate(records), records, layout)
        from tapwise.through.fitting import fit_structure

        return self._adopt(fit_structure(self._plant, records, estimate, self._memory(layout)), records, layout)

    def _adopt(self, estimate: Estimate, records: list[Record], layout: Layout) -> Runner:
        learner = self._driving(self._learner(layout), layout, estimate.levels[1].scale)
        model_file.restore(learner.structure._model(), estimate.structure._model())
        x_power, d_power = (float(np.mean(level.rms**2 + abs(level.offset) ** 2)) for level in estimate.levels)
        learner.meter._prime(x_power, d_power, estimate.noise)
        learner.rule._fitted(estimate.information, estimate.error, estimate.samples)
        runner = self._supervised(layout)
        if isinstance(runner, Race):
            runner.install(learner, joined(records).x, estimate.levels, estimate.error)
        runner = self._looped(runner if isinstance(runner, Race) else learner, layout)
        if isinstance(runner, Loop):
            runner.skip_to_end(records[-1])
        else:
            x = self._run_in(learner, estimate, records[-1].x)
            learner.filter(x, np.empty((len(x), layout.outputs), layout.dtype))
        return runner
