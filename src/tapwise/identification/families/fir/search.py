"""The search for a nonlinear model: grow what pays on the choosing part, then trim what does not."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tapwise.fitting.network.fitter import BRANCH_WAYS
from tapwise.fitting.parallel import in_parallel
from tapwise.identification.families.base import Offer, Task
from tapwise.identification.families.fir.candidates import EXACT, BranchCandidate, ShapeFitter
from tapwise.identification.families.fir.shapes import (
    LAST_RESORTS,
    Move,
    Shape,
    causal_shapes,
    first_shapes,
    moves,
    second_shapes,
)

log = logging.getLogger(__name__)

SLACK = 10 ** (0.1 / 10)  # a smaller model is preferred within this factor of the least error
GAIN = 10 ** (0.02 / 10)  # a move must cut the error by this factor (more on a short record)
PRICE = 0.05  # and by the growth in parameters to this power: 0.15 dB for a doubling
BEGINNING = 0.4  # the share of the budget that one start may take
GROWING, TRIMMING = 1.15, 1.45  # the shares of the budget that the last step of each may reach


Steps = Generator[Offer, None, BranchCandidate]


def search_branches(task: Task) -> Iterator[Offer]:
    options, fitter = task.options, ShapeFitter(task.split, task.options)
    shapes = list(filter(fitter.allowed, first_shapes(task, fitter.complex)))
    if not shapes and options.insists:
        raise ValueError("the record is too short, or the model too large, for these taps and branches")
    cheapest = sorted(shapes, key=fitter.beginning)[: options.families == ["fir"] or fitter.complex]
    shapes = [shape for shape in shapes if fitter.beginning(shape) < BEGINNING or shape in cheapest]
    if shapes and (task.window.error > 1e-11 or options.insists):
        yield from Search(fitter).run(shapes)


class Search:
    def __init__(self, fitter: ShapeFitter) -> None:
        self.fitter, self.options = fitter, fitter.options
        self.gain = GAIN * (1 + 4 / max(fitter.split.novel(fitter.split.choosing), 1))
        self.seen: list[BranchCandidate] = []
        self.spent, self.limit = 0.0, GROWING  # shares of the budget

    def run(self, shapes: list[Shape]) -> Iterator[Offer]:
        """Filters and curve come first, since they cost less than branches and often make them needless."""
        fitter = self.fitter
        best = yield from self._grow(_least(self._try(partial(fitter.begin, shape) for shape in shapes)))
        if self.spent < 0.3:  # growing keeps the first split of the response between the filters, right or wrong
            again = [shape for shape in second_shapes(best.shape, self.options) if fitter.allowed(shape)]
            again = [shape for shape in again if fitter.beginning(shape) < BEGINNING]
            fresh = _least(self._try(partial(fitter.begin, shape) for shape in again), best)
            best = (yield from self._grow(fresh)) if self._pays(fresh, best) else best
        while self.options.branches is None and self._goes_on(best):
            if not self._affordable(replace(best.shape, branches=best.shape.branches + 1), 20):
                break
            ways = (BRANCH_WAYS[:1], BRANCH_WAYS[1:])
            wider = _least(self._try(partial(fitter.branch, best, some) for some in ways))
            if not self._pays(wider, best):
                break
            best = yield from self._grow(wider)
        yield self._offer(best)  # so that a search which has lost is stopped before it trims
        yield self._offer(best := self._trim())
        if best.first_lag < 0 <= best.shape.anchor and self.options.lookahead is None:
            causal = filter(fitter.allowed, causal_shapes(best.shape, self.options))
            if found := self._try(partial(fitter.reshape, best, shape, 12) for shape in causal):
                yield self._offer(_least(found, *(each for each in self.seen if each.first_lag >= 0)))

    def _offer(self, candidate: BranchCandidate) -> Offer:
        return Offer("causal" if candidate.first_lag >= 0 else "ahead", candidate, self.spent / TRIMMING)

    def _grow(self, best: BranchCandidate) -> Steps:
        """Try moves briefly, then all that paid at once; go on with those, and end when none pays."""
        every = moves(self.options, self.fitter.complex, grow=True)
        modest = set(every) - LAST_RESORTS
        live, failed = modest, set[str]()  # from about the present best
        while live and self._goes_on(best, 0.6 if best.shape.branches == 1 else 1.0):
            yield self._offer(best)
            moved = self._screen(best, {"stay": lambda shape: shape} | {k: every[k] for k in every if k in live})
            stayed = moved.pop("stay", best)
            paid = [name for name, found in moved.items() if self._pays(found, best, stayed)]
            previous, best = best, _least((moved[name] for name in paid), best, stayed)
            if paid or self._pays(best, previous):
                shape = best.shape
                for name in paid:
                    if moved[name] is not best and self._affordable(every[name](shape), 8):
                        shape = every[name](shape)
                found = self._try(partial(self.fitter.reshape, best, s, 8) for s in dict.fromkeys([best.shape, shape]))
                best = found[-1] if self._pays(found[-1], found[0], best) else _least(found[:1], best)
            changed = best.shape != previous.shape and best.error * SLACK < previous.error
            failed = set() if changed or best.error * SLACK**3 < previous.error else failed | live
            live = set(paid) - failed or modest - failed or set(every) - failed
        return best

    def _trim(self) -> BranchCandidate:
        live, self.limit = moves(self.options, self.fitter.complex, grow=False), TRIMMING
        while live:
            moved = self._screen(self._smallest(), live)
            bar = SLACK * _least(self.seen).error
            live = {name: live[name] for name, found in moved.items() if found.error <= bar}
        return self._smallest()

    def _smallest(self) -> BranchCandidate:
        bar = SLACK * _least(self.seen).error
        return min((found for found in self.seen if found.error <= bar), key=lambda found: (found.size, found.error))

    def _screen(self, source: BranchCandidate, live: dict[str, Move]) -> dict[str, BranchCandidate]:
        """Each move's result after a few iterations."""
        iterations = int(np.clip(0.006 / self.fitter.iteration(source.shape), 2, 5))
        shapes = {
            name: shape
            for name, move in live.items()
            if ((shape := move(source.shape)) != source.shape or name == "stay") and self._affordable(shape, 8)
        }
        found = self._try(partial(self.fitter.reshape, source, shape, iterations) for shape in shapes.values())
        return dict(zip(shapes, found, strict=True))

    def _try(self, tasks: Iterable[Callable[[], BranchCandidate]]) -> list[BranchCandidate]:
        found = in_parallel(tasks)
        for candidate in found:
            self.spent += candidate.fit.work / self.fitter.budget
            log.debug("%.3f dB, %d parameters: %s", 10 * np.log10(candidate.error), candidate.size, candidate.shape)
        self.seen += found
        return found

    def _pays(self, found: BranchCandidate, *rivals: BranchCandidate) -> bool:
        growth = max(found.size / rivals[0].size, 1.0)
        return found.error * self.gain * growth**PRICE < _least(rivals).error

    def _affordable(self, shape: Shape, iterations: int) -> bool:
        return self.fitter.allowed(shape) and self.spent + iterations * self.fitter.iteration(shape) < self.limit

    def _goes_on(self, best: BranchCandidate, share: float = 1.0) -> bool:
        return self.spent < share and best.error > 10 * EXACT


def _least(candidates: Iterable[BranchCandidate], *others: BranchCandidate) -> BranchCandidate:
    return min([*others, *candidates], key=lambda candidate: candidate.error)
