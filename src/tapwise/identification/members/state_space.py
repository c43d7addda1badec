"""State-space models: a ladder of linear ones, and lineages that grow splines or smooth units from its rungs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tapwise.activations import Spline
from tapwise.engine.arrays import Array
from tapwise.filters.state_space import MOST_CURVES, StateSpace
from tapwise.fitting.records import Record
from tapwise.fitting.state_space import growth
from tapwise.fitting.state_space.data import Data
from tapwise.fitting.state_space.estimation import estimate, normalised, resting_levels
from tapwise.fitting.state_space.feedback import Loop
from tapwise.fitting.state_space.fit import Fit
from tapwise.fitting.state_space.runs import free_run
from tapwise.identification.folds import Folds
from tapwise.identification.members.base import Lineage, complete_records
from tapwise.identification.members.dead_time import dead_times
from tapwise.identification.options import Options
from tapwise.structures.levels import Level
from tapwise.structures.state_space.system import DENSE

ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 40)
INTERVALS, UNITS = 16, 4
BEHIND = 3.0  # a ratio of error powers
VALUES_FOR_A_WEIGHT = 3  # the fewest known targets with which a model may grow
VALUES_IN_A_STEP = 15  # however long a step lasts, it tells no more than so many samples of noise would


def _data(folds: Folds, levels: tuple[Level, Level], delay: int, fold: int | None) -> Data:
    """A record that is no longer than the delay keeps one sample, whose target is missing."""
    records = []
    for (x, d), held_out in zip(folds.records, folds.by_record(folds.held_out(fold)), strict=True):
        aligned = Record(x, np.where(held_out[:, None], np.nan, d)).aligned(delay)
        records.append(aligned if len(aligned.x) else Record(x[:1], np.nan * d[:1]))
    return replace(normalised(records, levels), delay=delay)


@dataclass(frozen=True, eq=False)
class StateSpaceMember:
    fit: Fit
    folds: Folds
    levels: tuple[Level, Level]

    @property
    def first_lag(self) -> int:
        return self.fit.data.delay

    @property
    def size(self) -> int:
        return self.fit.system.weight_count

    @property
    def models_disturbance(self) -> bool:
        return self.fit.coloured

    @property
    def choices(self) -> dict[str, Any]:
        system = self.fit.system
        intervals = system.activation.intervals if system.has_splines else None  # type: ignore[attr-defined]
        return {"family": "state-space", "order": system.order, "curves": system.curves, "intervals": intervals}

    @cached_property
    def response(self) -> Array:
        y = free_run(self.fit.system, self.fit.data) * self.levels[1].scale + self.levels[1].offset
        y, response = np.nan_to_num(y, nan=1e100).clip(-1e100, 1e100), np.full(self.folds.d.shape, np.nan)
        for whole, part in zip(self.folds.by_record(response), np.split(y, self.fit.data.edges[1:-1]), strict=True):
            if len(whole) > abs(self.first_lag):
                whole[max(self.first_lag, 0) :][: len(part)] = part
        return response

    def respond(self, x: Array) -> Array:
        (x_level, d_level), system = self.levels, self.fit.system
        x = x[np.clip(np.arange(len(x)) - self.first_lag, 0, len(x) - 1)]
        data = Data.of([Record((x - x_level.offset) / x_level.scale, np.empty((len(x), system.outputs)))])
        return free_run(replace(system, first_states=system.first_states[:1]), data) * d_level.scale + d_level.offset

    def refitted(self, folds: Folds, fold: int | None) -> Self:
        data = _data(folds, self.levels, self.first_lag, fold)
        if folds is self.folds:
            return replace(self, fit=replace(self.fit, data=data).refined(2))
        known = {place[:2]: state for place, state in zip(self.folds.places, self.fit.system.first_states, strict=True)}
        states = [known.get(place[:2], np.zeros(self.fit.system.order)) for place in folds.places]
        return replace(self, fit=self.fit.moved(data, np.array(states)).finished(), folds=folds)

    def as_filter(self, records: Sequence[Record], flat: bool, lookahead: int = 0) -> StateSpace:
        system, delay = self.fit.system, self.first_lag + lookahead
        model = StateSpace(system.order, system.curves, activation=system.activation, delay=delay)
        found = estimate(self.fit, self.levels, records[-1].aligned(delay).x)
        return model.adopt(found, complete_records(records, flat))


@dataclass(frozen=True, eq=False)
class StateSpaceFamily:
    """What all state-space members share: their dead times, how slow they may be, and whether a loop was closed."""

    folds: Folds
    options: Options
    levels: tuple[Level, Level]
    like: Fit
    delays: dict[int, int]  # for the orders up to each
    loop: Loop

    @classmethod
    def of(cls, folds: Folds, whole: Folds, options: Options, peak: int) -> Self:
        """`folds` are an excerpt of the `whole`, or all of it. `peak` is the lag of the strongest response."""
        levels, length = resting_levels(whole.records), max(len(x) for x, _ in whole.records)
        regularisation = 1.0 if options.regularisation is None else options.regularisation
        like = Fit.begun(_data(folds, levels, 0, None), Spline(options.intervals or INTERVALS), regularisation)

        def delayed(delay: int) -> Fit:
            return replace(like, data=_data(folds, levels, delay, None))

        generator = np.random.default_rng(0)
        loop = Loop.of(like, False if whole.period and not options.closed_loop else options.closed_loop, generator)
        like = replace(like, feedthrough=not loop.instant)  # which `delayed` then passes on
        if options.delay is None:
            delays = dead_times(delayed, peak, options.causal or loop.closed, loop.closed)
        else:
            delays = {ORDERS[-1]: options.delay}
        like = replace(like, slowest=growth.slowest_mode(delayed(delays[max(delays)]), length, generator))
        return cls(folds, options, levels, like, delays, loop)

    def ladder(self, fold: int, coloured: bool) -> Lineage:
        """Linear models of rising order."""
        orders = [self.options.order] if self.options.order else [k for k in ORDERS if self._affords(k, 0) or k == 1]
        generator = np.random.default_rng([fold, coloured])
        return Lineage((self._member(self._linear(fold, coloured, order, generator)) for order in orders), 5)

    def lineages(self, fold: int, rungs: Sequence[StateSpaceMember], every: bool) -> Iterator[Lineage]:
        """From a ladder's rungs, the best first. Unless `every` one is wanted, the folds take turns at some."""
        options, best = self.options, rungs[0].fit.system.order
        if options.curves == 0 or (self.folds.changes <= 2.5 and not options.curves):  # one step up and back
            return
        linear = {(rung.fit.system.order, rung.fit.coloured): rung.fit for rung in rungs}
        order, curves = options.order or max(DENSE, best), options.curves or MOST_CURVES // 2
        beginnings = [("splines", 2, 4), ("units", 3, 1), ("splines", (1, 3, 4)[fold % 3], 1)]
        beginnings += [("units", int(np.clip(best, 4, 6)), 1)] + [("splines", best, 1)] * (best > 4)
        beginnings += [("curves", 3, 4), ("curves", 4, 3), ("splines", 6, 2)] * every
        if rungs[0].fit.with_disturbance(False).descended(0).error > growth.MOSTLY_CURVED:
            beginnings += [("strong", 3, 2)]
        # A curve does not make up for most of the poles.
        errors = {rung.fit.system.order: np.nanmean(rung.fit.errors() ** 2) for rung in reversed(rungs)}
        lowest = min(each for each, error in errors.items() if error <= BEHIND * errors[best]) if best > DENSE else 1
        beginnings = [beginning for beginning in beginnings if beginning[1] >= lowest]
        for number, (kind, first, unasked) in enumerate(dict.fromkeys(beginnings)):
            coloured, first = self.loop.instant or bool((fold + number) % 2), min(first, order)
            if kind == "units" and (options.intervals or options.curves or not self._affords(first, UNITS)):
                continue
            generator = np.random.default_rng([fold, number, 1])
            fits = self._grown(kind, linear.get((first, coloured)), (fold, coloured, first), generator, order, curves)
            fixed = (options.order or first) - first + (options.curves or 2 * bool(options.order))
            yield Lineage(self._members(fits), max(unasked, fixed))

    def _grown(
        self,
        kind: str,
        linear: Fit | None,
        start: tuple[int, bool, int],
        generator: np.random.Generator,
        order: int,
        curves: int,
    ) -> Iterator[Fit]:
        if kind == "strong":
            yield (fit := growth.with_strong_curve(self._like(*start), start[2], generator))
        else:
            fit = linear or self._linear(*start, generator)
        if kind != "units":
            yield from growth.larger(fit, generator, start[2] if kind == "curves" else order, curves)
        while kind == "units" and fit.system.curves < curves:
            yield (fit := growth.with_units(fit, UNITS, generator))
            if fit.system.order < order:
                yield (fit := growth.with_state(fit, generator))

    def _members(self, fits: Iterable[Fit]) -> Iterator[StateSpaceMember]:
        for fit in fits:
            yield self._member(fit)
            if not (self.options.fixes_size or self._affords(fit.system.order + 1, fit.system.curves + 1)):
                return

    def _affords(self, order: int, curves: int) -> bool:
        inputs, outputs = self.like.system.inputs, self.like.system.outputs
        weights = order * (inputs + outputs) + curves * (order + inputs + outputs)
        shown = VALUES_IN_A_STEP * (self.folds.changes + 0.5) * outputs if self.folds.in_sample else np.inf
        # Targets share their states, so each further one tells less.
        return VALUES_FOR_A_WEIGHT * weights <= min(self.folds.values, shown) / outputs**0.5

    def _like(self, fold: int, coloured: bool, order: int) -> Fit:
        delay = next((lag for highest, lag in self.delays.items() if order <= highest), self.delays[max(self.delays)])
        data = _data(self.folds, self.levels, delay, fold)
        feedthrough = delay > 0 or (self.loop.feedthrough if coloured else not self.loop.instant)
        return replace(self.like, data=data, feedthrough=feedthrough).with_disturbance(coloured)

    def _linear(self, fold: int, coloured: bool, order: int, generator: np.random.Generator) -> Fit:
        return growth.linear(self._like(fold, coloured, order), order, generator)

    def _member(self, fit: Fit) -> StateSpaceMember:
        return StateSpaceMember(fit, self.folds, self.levels)
