"""The search for a nonlinear model: grow what pays on the choosing stretch, then trim what does not."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from tapwise.fitting.network.fitter import BRANCH_WAYS
from tapwise.fitting.parallel import in_parallel
from tapwise.identification.families.fir.candidates import EXACT, Candidate, ShapeFitter
from tapwise.identification.families.fir.shapes import LAST_RESORTS, Move, Shape, moves, second_shapes

log = logging.getLogger(__name__)

SLACK = 10 ** (0.1 / 10)  # a smaller model is preferred within this factor of the least error
GAIN = 10 ** (0.02 / 10)  # a move must cut the error by this factor (more on a short record)
PRICE = 0.05  # and by the growth in parameters to this power: 0.15 dB for a doubling
GROWING, TRIMMING = 1.15, 1.45  # the shares of the budget that the last step of each may reach


class Search:
    def __init__(self, fitter: ShapeFitter, report: Callable[[float], None]) -> None:
        self.fitter, self.options, self.report = fitter, fitter.options, report
        start, stop = fitter.split.choosing
        self.gain = GAIN * (1 + 4 / (stop - start))
        self.seen: list[Candidate] = []
        self.spent, self.limit = 0.0, GROWING  # shares of the budget

    def run(self, shapes: list[Shape]) -> Candidate:
        """Filters and curve come first, since they cost less than branches and often make them needless."""
        fitter = self.fitter
        best = self._grow(_least(self._try(partial(fitter.begin, shape) for shape in shapes)))
        if self.spent < 0.3:  # growing keeps the first split of the response between the filters, right or wrong
            again = filter(fitter.allowed, second_shapes(best.shape, self.options))
            fresh = _least(self._try(partial(fitter.begin, shape) for shape in again), best)
            best = self._grow(fresh) if self._pays(fresh, best) else best
        while self.options.branches is None and self._goes_on(best):
            if not self._affordable(replace(best.shape, branches=best.shape.branches + 1), 20):
                break
            wider = _least(self._try(partial(fitter.branch, best, ways) for ways in (BRANCH_WAYS[:1], BRANCH_WAYS[1:])))
            if not self._pays(wider, best):
                break
            best = self._grow(wider)
        return self._trim()

    def _grow(self, best: Candidate) -> Candidate:
        """Try moves briefly, then all that paid at once; go on with those, and end when none pays."""
        every = moves(self.options, self.fitter.complex, grow=True)
        modest = set(every) - LAST_RESORTS
        live, failed = modest, set[str]()  # from about the present best
        while live and self._goes_on(best, 0.6 if best.shape.branches == 1 else 1.0):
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

    def _trim(self) -> Candidate:
        live, self.limit = moves(self.options, self.fitter.complex, grow=False), TRIMMING
        while live:
            moved = self._screen(self._smallest(), live)
            bar = SLACK * _least(self.seen).error
            live = {name: live[name] for name, found in moved.items() if found.error <= bar}
        return self._smallest()

    def _smallest(self) -> Candidate:
        bar = SLACK * _least(self.seen).error
        return min((found for found in self.seen if found.error <= bar), key=lambda found: (found.size, found.error))

    def _screen(self, source: Candidate, live: dict[str, Move]) -> dict[str, Candidate]:
        """Each move's result after a few iterations."""
        iterations = int(np.clip(0.006 / self.fitter.iteration(source.shape), 2, 5))
        shapes = {
            name: shape
            for name, move in live.items()
            if ((shape := move(source.shape)) != source.shape or name == "stay") and self._affordable(shape, 8)
        }
        found = self._try(partial(self.fitter.reshape, source, shape, iterations) for shape in shapes.values())
        return dict(zip(shapes, found, strict=True))

    def _try(self, tasks: Iterable[Callable[[], Candidate]]) -> list[Candidate]:
        found = in_parallel(tasks)
        for candidate in found:
            self.spent += candidate.fit.work / self.fitter.budget
            log.debug("%.3f dB, %d parameters: %s", 10 * np.log10(candidate.error), candidate.size, candidate.shape)
        self.seen += found
        self.report(min(self.spent / TRIMMING, 1.0))
        return found

    def _pays(self, found: Candidate, *rivals: Candidate) -> bool:
        growth = max(found.size / rivals[0].size, 1.0)
        return found.error * self.gain * growth**PRICE < _least(rivals).error

    def _affordable(self, shape: Shape, iterations: int) -> bool:
        return self.fitter.allowed(shape) and self.spent + iterations * self.fitter.iteration(shape) < self.limit

    def _goes_on(self, best: Candidate, share: float = 1.0) -> bool:
        return self.spent < share and best.error > 10 * EXACT


def _least(candidates: Iterable[Candidate], *others: Candidate) -> Candidate:
    return min([*others, *candidates], key=lambda candidate: candidate.error)
