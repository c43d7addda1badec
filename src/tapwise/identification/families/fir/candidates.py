"""Fitting one shape of nonlinear model, and judging it on the choosing part."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tapwise.activations import Spline
from tapwise.engine.arrays import Array
from tapwise.filters.network import WienerHammerstein
from tapwise.fitting.network.curves import curve_inputs, extent
from tapwise.fitting.network.descent import NetworkError, NetworkFit, work
from tapwise.fitting.network.fitter import ROWS_TO_RACE, NetworkFitter
from tapwise.fitting.simulation import response
from tapwise.identification.families.base import complete_records, finite_response
from tapwise.identification.families.fir.shapes import Shape
from tapwise.identification.options import Options
from tapwise.identification.split import Split
from tapwise.structures.network.design import Design

EXACT = 1e-14  # errors below this are rounding
WORK = 8e11  # multiplications that the search may spend at effort 1. Counting them keeps it repeatable.
FULL_RECORD = 20_000  # equations; a shorter record has a smaller budget
EQUATIONS = 60_000  # the most that a candidate is fitted to, at effort 1
LONGEST_START = 96  # taps; a start from nothing is too dear for longer filters
MOST_UNKNOWNS, RACE_ITERATIONS = 2500, 200


@dataclass(frozen=True, eq=False)
class BranchCandidate:
    source: "ShapeFitter"
    shape: Shape
    fit: NetworkFit
    error: float  # on the choosing part; the geometric mean over the outputs

    @property
    def size(self) -> int:
        return self.fit.design.unknowns

    @property
    def fitted_error(self) -> float:
        return self.fit.error

    @property
    def first_lag(self) -> int:
        return self.shape.delay

    def response(self, part: Array) -> Array:
        run = partial(response, self.fit.network, outputs=self.fit.design.units[-1])
        return finite_response(self.source.split, part, self.first_lag, self.shape.memory, run)

    def refitted(self, part: Array, effort: float) -> "BranchCandidate":
        """In fewer steps if they are dear."""
        fitter = self.source.fitter(self.shape, part)
        affordable = int(self.source.budget / 4 / work(self.fit.design, fitter.records))
        fit = fitter.enlarge(self.fit, self.fit.design)  # a copy
        fit.damping, most = self.fit.damping, 12 if effort == 1 else 4
        return replace(self, fit=fitter.finish(fit, int(np.clip(affordable, 2, most))))

    def as_filter(self, flat: bool) -> WienerHammerstein:
        shape, split = self.shape, self.source.split
        fitter = self.source.fitter(shape, split.everything)
        model = WienerHammerstein(
            shape.taps,
            branches=shape.branches,
            activation=Spline(shape.intervals),
            conjugate=shape.conjugate,
            delay=shape.delay,
        ).adopt(fitter.estimate(self.fit), complete_records(split, flat))
        model.findings["curve_ranges"] = extent(
            curve_inputs(self.fit.design, self.fit.network, fitter.records)[0]
        ).tolist()
        return model

    def choices(self) -> dict[str, Any]:
        sizes = {name: getattr(self.shape, name) for name in ("branches", "intervals", "regularisation", "conjugate")}
        return {"family": "fir", "taps": list(self.shape.taps), **sizes}


class ShapeFitter:
    def __init__(self, split: Split, options: Options) -> None:
        self.split, self.options, (x, d) = split, options, split.records[0]
        self.complex, self.inputs, self.outputs = np.iscomplexobj(x), x.shape[1], d.shape[1]
        self.equations = self.outputs * (2 if self.complex else 1)
        share = max(split.information * (1 + self.complex) / FULL_RECORD, 0.05)
        self.budget = WORK * min(options.effort, max(options.effort, 1) * share)
        self.fitted = functools.cache(partial(split.segments, split.fitting))
        self.chosen = functools.cache(partial(split.segments, split.choosing))

    def design(self, shape: Shape) -> Design:
        units = (self.inputs, shape.branches, self.outputs)
        return Design(units, shape.taps, (Spline(shape.intervals), None), self.complex, shape.conjugate)

    def fitter(self, shape: Shape, part: Array) -> NetworkFitter:
        records = self.split.segments(part, shape.delay, shape.memory)
        return NetworkFitter(records, self.split.levels, regularisation=shape.regularisation)

    def _fitter(self, shape: Shape) -> NetworkFitter:
        """On as much of the fitting part as a candidate of this size can afford."""
        unknowns = self.design(shape).unknowns
        equations = max(EQUATIONS * self.options.effort**0.5 * min(400 / unknowns, 1), 20 * unknowns)
        records = self.fitted(shape.delay, shape.memory).excerpt(int(equations / self.equations))
        return NetworkFitter(records, self.split.levels, regularisation=shape.regularisation)

    def allowed(self, shape: Shape) -> bool:
        unknowns, lags = self.design(shape).unknowns, (shape.delay, shape.memory)
        return (
            self.options.earliest(shape.delay) == shape.delay
            and unknowns <= MOST_UNKNOWNS
            and (self.options.insists or unknowns <= self.split.information)
            and self.fitted(*lags).samples * self.split.novel_share * self.equations >= 2 * unknowns
            and 2 * self.chosen(*lags).samples >= self.chosen(shape.anchor, 0).samples > 0
        )

    def iteration(self, shape: Shape) -> float:
        """The share of the budget that one iteration takes."""
        return work(self.design(shape), self._fitter(shape).records) / self.budget

    def beginning(self, shape: Shape) -> float:
        """About the share of the budget that `begin` takes."""
        design, fitter = self.design(_shortened(shape)), self._fitter(_shortened(shape))
        return RACE_ITERATIONS * work(design, fitter.excerpt(design, ROWS_TO_RACE)) / self.budget

    def begin(self, shape: Shape) -> BranchCandidate:
        short = _shortened(shape)
        fitter = self._fitter(short)
        start = fitter.refine(fitter.start(self.design(short)), 24, 5e-3)
        found = self.reshape(BranchCandidate(self, short, start, np.inf), shape, 2 if short == shape else 5)
        found.fit.work += start.work
        return found

    def reshape(self, source: BranchCandidate, shape: Shape, iterations: int) -> BranchCandidate:
        fitter, old = self._fitter(shape), source.shape
        shift = (shape.leads[0] - old.leads[0], shape.leads[1] - old.leads[1])
        return self._judge(shape, fitter.finish(fitter.enlarge(source.fit, self.design(shape), shift), iterations))

    def branch(self, source: BranchCandidate, ways: Sequence[str]) -> BranchCandidate:
        shape = replace(source.shape, branches=source.shape.branches + 1)
        fitter = self._fitter(shape)
        # A new branch begins near a saddle, and gains little until it has left it.
        return self._judge(shape, fitter.add_branch(source.fit, ways).descend(fitter.records, 16, 2e-4))

    def _judge(self, shape: Shape, fit: NetworkFit) -> BranchCandidate:
        records = self.chosen(shape.delay, shape.memory).excerpt(2 * EQUATIONS)
        errors = NetworkError(fit.network, records).errors() / records.samples + EXACT
        return BranchCandidate(
            self, shape, fit, float(np.exp(np.log(errors).mean()) * self.split.penalty(fit.design.unknowns))
        )


def _shortened(shape: Shape) -> Shape:
    first, second = (min(taps, LONGEST_START + lead) for taps, lead in zip(shape.taps, shape.leads, strict=True))
    return replace(shape, taps=(max(first, 1), max(second, 1)))
