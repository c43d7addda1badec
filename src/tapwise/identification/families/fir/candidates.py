"""Fitting one shape of nonlinear model, and judging it on the choosing stretch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tapwise.activations import Spline
from tapwise.fitting.network.descent import NetworkError, NetworkFit, work
from tapwise.fitting.network.fitter import NetworkFitter
from tapwise.identification.families.fir.shapes import Shape
from tapwise.identification.options import Options
from tapwise.identification.split import Split
from tapwise.structures.network.design import Design

EXACT = 1e-14  # errors below this are rounding
WORK = 8e11  # multiplications that the search may spend at effort 1. Counting them keeps it repeatable.
EQUATIONS = 60_000  # the most that a candidate is fitted to, at effort 1
LONGEST_START = 96  # taps; a start from nothing is too dear for longer filters
MOST_UNKNOWNS = 2500


class Candidate(NamedTuple):
    shape: Shape
    fit: NetworkFit
    error: float  # on the choosing stretch; the geometric mean over the outputs

    @property
    def size(self) -> int:
        return self.fit.design.unknowns


class ShapeFitter:
    def __init__(self, split: Split, options: Options) -> None:
        self.split, self.options = split, options
        self.complex = np.iscomplexobj(split.x)
        self.equations = split.d.shape[1] * (2 if self.complex else 1)
        self.budget = WORK * options.effort

    def design(self, shape: Shape) -> Design:
        units = (self.split.x.shape[1], shape.branches, self.split.d.shape[1])
        return Design(units, shape.taps, (Spline(shape.intervals), None), self.complex, shape.conjugate)

    def fitter(self, shape: Shape, stretch: tuple[int, int]) -> NetworkFitter:
        record = self.split.record(stretch, shape.delay, shape.memory)
        return NetworkFitter(record, self.split.levels, regularisation=shape.regularisation)

    def _fitter(self, shape: Shape) -> NetworkFitter:
        """On as much of the fitting stretch as a candidate of this size can afford."""
        fitter, unknowns = self.fitter(shape, self.split.fitting), self.design(shape).unknowns
        equations = max(EQUATIONS * self.options.effort**0.5 * min(400 / unknowns, 1), 20 * unknowns)
        return replace(fitter, records=fitter.records.excerpt(int(equations / self.equations)))

    def allowed(self, shape: Shape) -> bool:
        unknowns, choosing = self.design(shape).unknowns, self.split.choosing
        return (
            self.options.earliest(shape.delay) == shape.delay
            and unknowns <= MOST_UNKNOWNS
            and self.fitter(shape, self.split.fitting).records.samples * self.equations >= 2 * unknowns
            and 2 * self.fitter(shape, choosing).records.samples >= choosing[1] - choosing[0]
        )

    def iteration(self, shape: Shape) -> float:
        """The share of the budget that one iteration takes."""
        return work(self.design(shape), self._fitter(shape).records) / self.budget

    def begin(self, shape: Shape) -> Candidate:
        first, second = (min(taps, LONGEST_START + lead) for taps, lead in zip(shape.taps, shape.leads, strict=True))
        short = replace(shape, taps=(max(first, 1), max(second, 1)))
        fitter = self._fitter(short)
        start = fitter.refine(fitter.start(self.design(short)), 24, 5e-3)
        found = self.reshape(Candidate(short, start, np.inf), shape, 2 if short == shape else 5)
        found.fit.work += start.work
        return found

    def reshape(self, source: Candidate, shape: Shape, iterations: int) -> Candidate:
        fitter, old = self._fitter(shape), source.shape
        shift = (shape.leads[0] - old.leads[0], shape.leads[1] - old.leads[1])
        return self._judge(shape, fitter.finish(fitter.enlarge(source.fit, self.design(shape), shift), iterations))

    def branch(self, source: Candidate, ways: Sequence[str]) -> Candidate:
        shape = replace(source.shape, branches=source.shape.branches + 1)
        fitter = self._fitter(shape)
        return self._judge(shape, fitter.finish(fitter.add_branch(source.fit, ways), 6))

    def conclude(self, candidate: Candidate, stop: int, iterations: int) -> NetworkFitter:
        """Take the candidate further on all of the record up to `stop`, in fewer steps if they are dear."""
        fitter = self.fitter(candidate.shape, (0, stop))
        affordable = int(self.budget / 4 / work(candidate.fit.design, fitter.records))
        fitter.finish(candidate.fit, int(np.clip(affordable, 2, iterations)))
        return fitter

    def _judge(self, shape: Shape, fit: NetworkFit) -> Candidate:
        record = self.fitter(shape, self.split.choosing).records.excerpt(2 * EQUATIONS)
        errors = NetworkError(fit.network, record).errors() / record.samples + EXACT
        return Candidate(shape, fit, float(np.exp(np.log(errors).mean())))
