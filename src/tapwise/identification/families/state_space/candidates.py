"""A fitted state-space model as a candidate, and the records as it sees them."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tapwise.activations import Spline
from tapwise.engine.arrays import Array
from tapwise.filters.state_space import StateSpace
from tapwise.fitting.records import Record
from tapwise.fitting.state_space import estimation
from tapwise.fitting.state_space.feedback import open_loop_plant, without_disturbance
from tapwise.fitting.state_space.fitter import Fit, StateSpaceFitter
from tapwise.fitting.state_space.gauge import RUN_IN, free_runs, states_at
from tapwise.identification.families.base import Task, complete_records
from tapwise.identification.split import opening
from tapwise.structures.state_space.system import System

CLOCKED = 2.0  # how many times the fitted error a free run may leave on the same pieces


class Signals:
    """The task's records as a model with one dead time sees them, brought to order one."""

    def __init__(self, task: Task, delay: int) -> None:
        self.task, self.split, self.delay = task, task.split, delay
        self.levels = estimation.resting_levels(list(self.split.segments(self.split.known).signals()))
        (x_offset, x_scale), (d_offset, d_scale) = ((level.offset, level.scale) for level in self.levels)
        lags = (np.clip(np.arange(len(x)) - delay, 0, len(x) - 1) for x, _ in self.split.records)  # the input is held
        pairs = zip(self.split.records, lags, strict=True)
        self.records = [Record((x[at] - x_offset) / x_scale, (d - d_offset) / d_scale) for (x, d), at in pairs]
        self.activation = Spline(task.options.intervals or 20)
        # The first targets answer input from before the record. Only a short record must trust that it was held.
        self.lead = 0 if self.split.in_sample else max(delay, 0)

    @cached_property
    def openings(self) -> list[Record]:
        """Each record's first samples, as far as they are never judged."""
        fitting = self.split.by_record(self.split.fitting & ~self.split.choosing)
        fitted = (int(np.argmin(np.r_[mask[: estimation.OPENING], False])) for mask in fitting)
        ends = [max(opening(len(x)), count, 2) for (x, _), count in zip(self.records, fitted, strict=True)]
        return [Record(x[:end], d[:end]) for (x, d), end in zip(self.records, ends, strict=True)]

    def pieces(self, part: Array) -> list[Record]:
        stretches = self.split.stretches(part & self.split.usable)
        return [
            Record(*(s[max(start, self.lead) : stop] for s in self.records[index]))
            for index, start, stop in stretches
            if stop > max(start, self.lead) + 1
        ]

    def masked(self, part: Array) -> list[Record]:
        """Each record as far as a part goes, with the targets outside it missing."""
        masks = self.split.by_record(part & self.split.usable)
        ends = [len(mask) - int(mask[::-1].argmax()) if mask.any() else 0 for mask in masks]
        triples = zip(self.records, masks, ends, strict=True)
        return [
            Record(x[self.lead : end], np.where(mask[:, None], d, np.nan)[self.lead : end])
            for (x, d), mask, end in triples
            if end > self.lead + 1
        ]

    def fitter(self, records: list[Record]) -> StateSpaceFitter:
        regularisation = self.task.options.regularisation
        return StateSpaceFitter(
            records, self.activation, regularisation=1.0 if regularisation is None else regularisation
        )

    def searcher(self) -> StateSpaceFitter:
        return self.fitter(estimation.excerpt(self.pieces(self.split.fitting)))


@dataclass(frozen=True, eq=False)
class StateSpaceCandidate:
    signals: Signals
    fitter: StateSpaceFitter  # whose records the fit's first states belong to
    fit: Fit
    closed_loop: bool = False

    @property
    def size(self) -> int:
        return self.fit.system.freedom - self.fit.system.first_states[1:].size

    @property
    def fitted_error(self) -> float:
        return self.fit.error

    @property
    def first_lag(self) -> int:
        return self.signals.delay

    @property
    def is_in_pieces(self) -> bool:
        return len(self.fitter.records) > len(self.signals.records)

    def whole(self) -> System:
        """With a first state for each whole record. One that was not fitted gets it from its opening."""
        return estimation.carried_over(self.fit.system, self.fitter, self.signals.fitter(self.signals.openings))

    def starts(self, x: Array) -> dict[int, int]:
        """The fitted pieces of this record's input: where each begins, and its place among the fitter's records."""
        pieces = enumerate(piece for piece, _ in self.fitter.records)
        return {(p.ctypes.data - x.ctypes.data) // x.strides[0]: k for k, p in pieces if np.may_share_memory(p, x)}

    def anchored(self, fitter: StateSpaceFitter) -> Fit:
        """The fit with the first states that a run from each record's start leaves to its pieces."""
        system, held = self.fit.system, list[int]()
        states = system.first_states.copy()
        for (x, _), first in zip(self.signals.records, self.whole().first_states, strict=True):
            later = {start: k for start, k in self.starts(x).items() if start > self.signals.lead}
            for k, state in zip(later.values(), states_at(system, x, first, list(later)), strict=True):
                states[k] = state
            held += later.values()
        return fitter.descend(replace(self.fit, system=replace(system, first_states=states), held=tuple(held)), 0)

    def without_clocks(self, fitter: StateSpaceFitter) -> "StateSpaceCandidate":
        """A slow state can serve as a number that each piece sets for itself, which no free run can do.

        If it does, the pieces' first states are taken from a free run from then on. `fitter` counts the work.
        """
        if self.fitter.wanders or not self.is_in_pieces:
            return self
        fit = self.anchored(fitter)
        if not self.fit.held:
            if fit.error < CLOCKED * self.fit.error:
                return self
            fit = replace(self, fit=fitter.best([fit])).anchored(fitter)
        return replace(self, fit=fit)

    def response(self, part: Array) -> Array:
        """From each record's start. But an integrator's old errors never fade, so its runs begin at fitted pieces."""
        system, whole, level, responses = self.fit.system, self.whole(), self.signals.levels[1], []
        masks = self.signals.split.by_record(part)
        for (x, _), first, mask in zip(self.signals.records, whole.first_states, masks, strict=True):
            starts = self.starts(x) if self.fitter.wanders else {}
            known = {0: first} | {start: system.first_states[k] for start, k in starts.items()}
            for start, stop in itertools.pairwise([*sorted(known), len(x)]):
                if len(wanted := np.flatnonzero(mask[start:stop])):
                    begun = replace(system, first_states=known[start][None])
                    skipped = 0 if self.fitter.wanders else max(wanted[0] - RUN_IN, 0)
                    y = next(free_runs(begun, [x[start + skipped : start + wanted[-1] + 1]]))
                    responses.append(y[wanted - skipped])
        return np.concatenate(responses) * level.scale + level.offset

    def refitted(self, part: Array, effort: float) -> "StateSpaceCandidate":
        if self.closed_loop:
            return plant_under_control(self.signals.task, part) or self
        records = self.signals.masked(part)
        fit = estimation.finish(self.fit, self.fitter, records, 0.6 * effort * self.signals.task.options.effort)
        fitter = self.signals.fitter(records)
        fitter.reference = self.fitter.reference and estimation.carried_over(self.fitter.reference, self.fitter, fitter)
        return replace(self, fitter=fitter, fit=fit)

    def as_filter(self, flat: bool) -> StateSpace:
        signals, system = self.signals, self.whole()
        records = [*signals.records[:-1], Record(*(s[: len(s) + min(signals.delay, 0)] for s in signals.records[-1]))]
        model = StateSpace(system.order, system.curves, activation=signals.activation, delay=signals.delay)
        return model.adopt(estimation.estimate(system, records, signals.levels), complete_records(signals.split, flat))

    def choices(self) -> dict[str, Any]:
        system = self.fit.system
        curves = {"intervals": self.signals.activation.intervals, "regularisation": self.fitter.regularisation}
        return {
            "family": "state-space",
            "order": system.order,
            "curves": system.curves,
            **(curves if system.curves else {}),
        }


def plant_under_control(task: Task, part: Array) -> StateSpaceCandidate | None:
    """For records that show feedback, where the least error in a free run does not point to the plant."""
    signals, options = Signals(task, max(task.options.delay or 0, 0)), task.options
    records = estimation.excerpt(signals.pieces(part))
    plant = open_loop_plant(
        records, options.order or 2, 1 if options.curves is None else options.curves, signals.activation
    )
    if plant is None:
        return None
    fitter = signals.fitter(without_disturbance(plant, records))
    fit = estimation.search(
        fitter, options.order or plant.order, plant.curves if options.curves is None else options.curves
    )
    return StateSpaceCandidate(signals, fitter, fit, closed_loop=True)
