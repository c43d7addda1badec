"""Fitting one shape of nonlinear model, and judging it on the choosing stretch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tapwise.activations import Spline
from tapwise.fitting.levenberg import Trial, work
from tapwise.fitting.network import Job
from tapwise.identification.options import Options
from tapwise.identification.parts import Parts
from tapwise.identification.shapes import Shape
from tapwise.structures.design import Design

EXACT = 1e-14  # errors below this are rounding
WORK = 8e11  # multiplications that the search may spend at effort 1. Counting them keeps it repeatable.
EQUATIONS = 60_000  # the most that a candidate is fitted to, at effort 1
LONGEST_START = 96  # taps; a start from nothing is too dear for longer filters
MOST_UNKNOWNS = 2500


class Candidate(NamedTuple):
    shape: Shape
    trial: Trial
    error: float  # on the choosing stretch; the geometric mean over the outputs

    @property
    def size(self) -> int:
        return self.trial.design.unknowns


class Workshop:
    def __init__(self, parts: Parts, options: Options) -> None:
        self.parts, self.options = parts, options
        self.complex = np.iscomplexobj(parts.x)
        self.equations = parts.d.shape[1] * (2 if self.complex else 1)
        self.budget = WORK * options.effort

    def design(self, shape: Shape) -> Design:
        units = (self.parts.x.shape[1], shape.branches, self.parts.d.shape[1])
        return Design(units, shape.taps, (Spline(shape.intervals), None), self.complex, shape.conjugate)

    def job(self, shape: Shape, stretch: tuple[int, int]) -> Job:
        record = self.parts.record(stretch, shape.delay, shape.memory)
        return Job(record, self.parts.levels, regularisation=shape.regularisation)

    def _job(self, shape: Shape) -> Job:
        """On as much of the fitting stretch as a candidate of this size can afford."""
        job, unknowns = self.job(shape, self.parts.fitting), self.design(shape).unknowns
        equations = max(EQUATIONS * self.options.effort**0.5 * min(400 / unknowns, 1), 20 * unknowns)
        return replace(job, record=job.record.excerpt(int(equations / self.equations)))

    def allowed(self, shape: Shape) -> bool:
        unknowns, choosing = self.design(shape).unknowns, self.parts.choosing
        return (
            self.options.earliest(shape.delay) == shape.delay
            and unknowns <= MOST_UNKNOWNS
            and self.job(shape, self.parts.fitting).record.samples * self.equations >= 2 * unknowns
            and 2 * self.job(shape, choosing).record.samples >= choosing[1] - choosing[0]
        )

    def iteration(self, shape: Shape) -> float:
        """The share of the budget that one iteration takes."""
        return work(self.design(shape), self._job(shape).record) / self.budget

    def begin(self, shape: Shape) -> Candidate:
        first, second = (min(taps, LONGEST_START + lead) for taps, lead in zip(shape.taps, shape.leads, strict=True))
        short = replace(shape, taps=(max(first, 1), max(second, 1)))
        job = self._job(short)
        start = job.refine(job.start(self.design(short)), 24, 5e-3)
        found = self.reshape(Candidate(short, start, np.inf), shape, 2 if short == shape else 5)
        found.trial.work += start.work
        return found

    def reshape(self, source: Candidate, shape: Shape, iterations: int) -> Candidate:
        job, old = self._job(shape), source.shape
        shift = (shape.leads[0] - old.leads[0], shape.leads[1] - old.leads[1])
        return self._judge(shape, job.finish(job.enlarge(source.trial, self.design(shape), shift), iterations))

    def branch(self, source: Candidate, ways: Sequence[str]) -> Candidate:
        shape = replace(source.shape, branches=source.shape.branches + 1)
        job = self._job(shape)
        return self._judge(shape, job.finish(job.add_branch(source.trial, ways), 6))

    def conclude(self, candidate: Candidate, stop: int, iterations: int) -> Job:
        """Take the candidate further on all of the record up to `stop`, in fewer steps if they are dear."""
        job = self.job(candidate.shape, (0, stop))
        affordable = int(self.budget / 4 / work(candidate.trial.design, job.record))
        job.finish(candidate.trial, int(np.clip(affordable, 2, iterations)))
        return job

    def _judge(self, shape: Shape, trial: Trial) -> Candidate:
        record = self.job(shape, self.parts.choosing).record.excerpt(2 * EQUATIONS)
        errors = record.errors(trial.network) / record.samples + EXACT
        return Candidate(shape, trial, float(np.exp(np.log(errors).mean())))
