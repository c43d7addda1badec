"""The search for a nonlinear model: grow what pays on the choosing stretch, then trim what does not."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from tapwise.activations import Spline
from tapwise.fitting.levenberg import Trial, work
from tapwise.fitting.network import BRANCH_WAYS, Job
from tapwise.identification.options import Options
from tapwise.identification.parts import Parts
from tapwise.identification.shapes import Move, Shape, moves
from tapwise.structures.design import Design

log = logging.getLogger(__name__)

SLACK = 10 ** (0.1 / 10)  # a smaller model is preferred within this factor of the least error
GAIN = 10 ** (0.02 / 10)  # a move must cut the error by this factor, and by more on a short record
PRICE = 0.05  # and by the growth in parameters to this power: 0.15 dB for a doubling
EXACT = 1e-14  # errors below this are rounding
EQUATIONS = 60_000  # fitted during the search, at effort 1
WORK = 8e11  # multiplications that the search may spend, at effort 1. Counting them keeps it repeatable.
MOST_UNKNOWNS = 2500


class Candidate(NamedTuple):
    shape: Shape
    trial: Trial
    error: float  # on the choosing stretch


class Search:
    def __init__(self, parts: Parts, options: Options, report: Callable[[float], None]) -> None:
        self.parts, self.options, self.report = parts, options, report
        self.complex = np.iscomplexobj(parts.x)
        self.equations = parts.d.shape[1] * (2 if self.complex else 1)
        self.gain = GAIN * (1 + 4 / (parts.choosing[1] - parts.choosing[0]))
        self.seen: list[Candidate] = []
        self.spent = 0.0  # the share of the budget

    def run(self, shapes: list[Shape]) -> Candidate:
        """Filters and curve come first, since they cost less than branches and often make them needless."""
        best = self._grow(_least(self._try(partial(self._begin, shape) for shape in shapes)))
        if self.spent < 0.3:  # growing keeps the first split of the delay between the filters, right or wrong
            fresh = _least(
                self._try(partial(self._begin, shape) for shape in self._second_shapes(best.shape)), best
            )
            best = self._grow(fresh) if self._pays(fresh, best) else best
        while self.options.branches is None and self._goes_on(best):
            shape = replace(best.shape, branches=best.shape.branches + 1)
            if not self.allowed(shape) or self.spent + 16 * self._iteration(shape) > 1.25:
                break
            wider = _least(self._try(partial(self._branch, best, shape, ways) for ways in (BRANCH_WAYS[:1], BRANCH_WAYS[1:])))
            if not self._pays(wider, best):
                break
            best = self._grow(wider)
        return self._trim()

    def _pays(self, found: Candidate, *rivals: Candidate) -> bool:
        growth = max(found.trial.design.unknowns / rivals[0].trial.design.unknowns, 1.0)
        return found.error * self.gain * growth**PRICE < _least(rivals).error

    def _iteration(self, shape: Shape) -> float:
        """The share of the budget that one iteration takes."""
        return work(self.design(shape), self._job(shape).record) / (WORK * self.options.effort)

    def _second_shapes(self, shape: Shape) -> list[Shape]:
        """The same shape, and one with room on both sides of the curve."""
        if self.options.taps or self.options.lookahead is not None:
            return [shape]
        length = min(max(shape.taps), 64)
        lead = max(min(length // 6, shape.anchor // 2) if self.options.causal else length // 6, 0)
        even = replace(
            shape, taps=(max(shape.taps[0], length), max(shape.taps[1], length)), leads=(lead, lead)
        )
        return [each for each in dict.fromkeys([shape, even]) if self.allowed(each)]

    def _goes_on(self, best: Candidate) -> bool:
        return self.spent < 1 and best.error > 10 * EXACT

    def _grow(self, best: Candidate) -> Candidate:
        """Try moves briefly, then all that paid at once; go on with those, and end when none pays."""
        every = moves(self.options, self.complex, grow=True)
        live, resting = set(every), set()  # resting moves have failed from the present best
        while live and self._goes_on(best):
            stayed, moved = self._screen(best, {"stay": lambda shape: shape} | {k: every[k] for k in every if k in live})
            paid = [name for name, found in moved.items() if self._pays(found, best, stayed)]
            previous, best = best, _least((moved[name] for name in paid), best, stayed)
            shape = best.shape
            for name in paid:
                if moved[name] is not best and self.allowed(every[name](shape)):
                    shape = every[name](shape)
            if paid or self._pays(best, previous):
                shapes = dict.fromkeys([best.shape, shape])
                found = self._try(partial(self._reshape, best, each, 8) for each in shapes)
                best = found[-1] if self._pays(found[-1], found[0], best) else _least(found[:1], best)
            resting = set() if self._pays(best, previous) else resting | live
            live = set(paid) - resting or set(every) - resting
        return best

    def _trim(self) -> Candidate:
        live = moves(self.options, self.complex, grow=False)
        while live and self.spent < 1.25:
            best = self._smallest()
            moved = self._screen(best, live)[1]
            bar = SLACK * _least(self.seen).error
            live = {name: live[name] for name, found in moved.items() if found.error <= bar}
        return self._smallest()

    def _smallest(self) -> Candidate:
        bar = SLACK * _least(self.seen).error
        near = (found for found in self.seen if found.error <= bar)
        return min(near, key=lambda found: (found.trial.design.unknowns, found.error))

    def _screen(self, source: Candidate, live: dict[str, Move]) -> tuple[Candidate, dict[str, Candidate]]:
        """The source after as many iterations (if "stay" is among the moves), and each move's result."""
        shapes = {name: move(source.shape) for name, move in live.items()}
        shapes = {
            name: s for name, s in shapes.items() if name == "stay" or (s != source.shape and self.allowed(s))
        }
        iterations = int(np.clip(0.006 / self._iteration(source.shape), 2, 5))
        results = self._try(partial(self._reshape, source, shape, iterations) for shape in shapes.values())
        moved = dict(zip(shapes, results, strict=True))
        return moved.pop("stay", source), moved

    def _try(self, tasks: Iterable[Callable[[], Candidate]]) -> list[Candidate]:
        found = Parallel(n_jobs=-1, require="sharedmem")(delayed(task)() for task in tasks)
        for shape, trial, error in found:
            self.spent += trial.work / (WORK * self.options.effort)
            log.debug(
                "%.3f dB with %d parameters: %s %.2f",
                10 * np.log10(error),
                trial.design.unknowns,
                shape,
                self.spent,
            )
        self.seen += found
        self.report(min(self.spent / 1.25, 1.0))
        return found

    # One candidate.

    def _begin(self, shape: Shape) -> Candidate:
        job = self._job(shape)
        return self._judge(shape, job.finish(job.refine(job.start(self.design(shape)), 24, 5e-3), 2))

    def _reshape(self, source: Candidate, shape: Shape, iterations: int) -> Candidate:
        job, old = self._job(shape), source.shape
        shift = (shape.leads[0] - old.leads[0], shape.leads[1] - old.leads[1])
        return self._judge(
            shape, job.finish(job.enlarge(source.trial, self.design(shape), shift), iterations)
        )

    def _branch(self, source: Candidate, shape: Shape, ways: Sequence[str]) -> Candidate:
        job = self._job(shape)
        return self._judge(shape, job.finish(job.add_branch(source.trial, ways), 6))

    def _judge(self, shape: Shape, trial: Trial) -> Candidate:
        record = self.job(shape, self.parts.choosing).record.excerpt(2 * EQUATIONS)
        return Candidate(
            shape, trial, record.error(trial.network) / (record.samples * record.d.shape[1]) + EXACT
        )

    def design(self, shape: Shape) -> Design:
        units = (self.parts.x.shape[1], shape.branches, self.parts.d.shape[1])
        return Design(units, shape.taps, (Spline(shape.intervals), None), self.complex, shape.conjugate)

    def job(self, shape: Shape, stretch: tuple[int, int]) -> Job:
        record = self.parts.record(stretch, shape.delay, sum(shape.taps) - 2)
        return Job(record, self.parts.levels, regularisation=shape.regularisation)

    def _job(self, shape: Shape) -> Job:
        job = self.job(shape, self.parts.fitting)
        samples = max(EQUATIONS * self.options.effort**0.5, 20 * self.design(shape).unknowns) / self.equations
        return replace(job, record=job.record.excerpt(int(samples)))

    def allowed(self, shape: Shape) -> bool:
        unknowns, choosing = self.design(shape).unknowns, self.parts.choosing
        return (
            self.options.earliest(shape.delay) == shape.delay
            and unknowns <= MOST_UNKNOWNS
            and self.job(shape, self.parts.fitting).record.samples * self.equations >= 2 * unknowns
            and 2 * self.job(shape, choosing).record.samples >= choosing[1] - choosing[0]
        )


def _least(candidates: Iterable[Candidate], *others: Candidate) -> Candidate:
    return min([*others, *candidates], key=lambda candidate: candidate.error)
