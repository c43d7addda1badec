"""Sums of chains, each an FIR filter, a spline and an FIR filter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from tapwise.activations import Spline
from tapwise.engine.arrays import Array
from tapwise.filters.network import WienerHammerstein
from tapwise.fitting.network.curves import curve_inputs, extent
from tapwise.fitting.network.descent import NetworkFit
from tapwise.fitting.network.fitter import NetworkFitter
from tapwise.fitting.records import Record, levels_of
from tapwise.fitting.simulation import response
from tapwise.identification.folds import Folds
from tapwise.identification.members.base import Lineage, Member, complete_records, decided, finite_response
from tapwise.identification.members.linear import Window, price_of_looking_ahead
from tapwise.identification.members.shapes import Move, Shape, causal_shape, first_shapes, moves
from tapwise.identification.options import Options
from tapwise.structures.levels import Level
from tapwise.structures.network.design import Design

LONGEST_START = 96  # taps; a start from nothing is too dear for longer filters
MOST_AT_START = 300  # weights, likewise. Many channels multiply them, and the cost grows with their square.
MOST_UNKNOWNS = 2500
GAIN = 0.99  # a larger shape is kept if it multiplies the error by less than this


@dataclass(frozen=True, eq=False)
class NetworkMember:
    shape: Shape
    fit: NetworkFit
    folds: Folds
    fold: int | None
    levels: tuple[Level, Level]
    models_disturbance = False

    @property
    def size(self) -> int:
        return self.fit.design.unknowns

    @property
    def first_lag(self) -> int:
        return self.shape.delay

    @property
    def choices(self) -> dict[str, Any]:
        sizes = {name: getattr(self.shape, name) for name in ("branches", "intervals", "regularisation", "conjugate")}
        return {"family": "fir", "taps": list(self.shape.taps), **sizes}

    @cached_property
    def response(self) -> Array:
        return decided(self, self.folds, self.shape.memory)

    def respond(self, x: Array) -> Array:
        run = partial(response, self.fit.network, outputs=self.fit.design.units[-1])
        return finite_response(x, self.first_lag, self.shape.memory, run)

    def refitted(self, folds: Folds, fold: int | None) -> Self:
        return replace(self, folds=folds, fold=fold).reshaped(self.shape, 4 if folds is self.folds else 10)

    def as_filter(self, records: Sequence[Record], flat: bool, lookahead: int = 0) -> WienerHammerstein:
        shape, fitter = self.shape, _fitter(self.shape, self.folds, self.fold, self.levels)
        model = WienerHammerstein(
            shape.taps,
            branches=shape.branches,
            activation=Spline(shape.intervals),
            conjugate=shape.conjugate,
            delay=shape.delay + lookahead,
        ).adopt(fitter.estimate(self.fit), complete_records(records, flat))
        ranges = extent(curve_inputs(self.fit.design, self.fit.network, fitter.records)[0])
        model.findings["curve_ranges"] = ranges.tolist()
        return model

    def reshaped(self, shape: Shape, iterations: int) -> Self:
        fitter, old = _fitter(shape, self.folds, self.fold, self.levels), self.shape
        shift = (shape.leads[0] - old.leads[0], shape.leads[1] - old.leads[1])
        fit = fitter.enlarge(self.fit, _design(shape, self.folds), shift)
        return replace(self, shape=shape, fit=fitter.finish(fit, iterations))

    def with_branch(self) -> Self:
        shape = replace(self.shape, branches=self.shape.branches + 1)
        fitter = _fitter(shape, self.folds, self.fold, self.levels)
        # A new branch begins near a saddle, and gains little until it has left it.
        return replace(self, shape=shape, fit=fitter.add_branch(self.fit).descend(fitter.records, 16, 2e-4))


def _design(shape: Shape, folds: Folds) -> Design:
    x, d = folds.records[0]
    units = (x.shape[1], shape.branches, d.shape[1])
    return Design(units, shape.taps, (Spline(shape.intervals), None), np.iscomplexobj(x), shape.conjugate)


def _shortened(shape: Shape) -> Shape:
    first, second = (min(taps, LONGEST_START + lead) for taps, lead in zip(shape.taps, shape.leads, strict=True))
    return replace(shape, taps=(max(first, 1), max(second, 1)))


def _fitter(shape: Shape, folds: Folds, fold: int | None, levels: tuple[Level, Level]) -> NetworkFitter:
    records = folds.segments(~folds.held_out(fold), shape.delay, shape.memory)
    return NetworkFitter(records, levels, regularisation=shape.regularisation)


@dataclass(frozen=True)
class NetworkFamily:
    folds: Folds
    fold: int
    options: Options
    error_of: Callable[[Member, Member], float]  # the first's error over the second's, by the committee's criterion

    def lineages(self, window: Window, peak: int, thorough: bool) -> list[Lineage]:
        """One for each place of the curve within the linear model's window.

        That window is often too short, so a `thorough` search lets each lengthen once before it is judged.
        """
        shapes = first_shapes(window, peak, self.options, np.iscomplexobj(self.folds.d))
        if not self.options.branches:  # each independent path from inputs to targets needs a chain
            paths = min(signal.shape[1] for signal in self.folds.records[0])
            shapes = [replace(shape, branches=paths) for shape in shapes]
        if len(self.options.families) > 1 and np.isrealobj(self.folds.d):  # then poles can take on the large jobs
            shapes = [shape for shape in shapes if _design(_shortened(shape), self.folds).size <= MOST_AT_START]
        return [Lineage(self._grown(shape), 1 + thorough) for shape in dict.fromkeys(shapes) if self._allows(shape)]

    def _grown(self, shape: Shape) -> Iterator[NetworkMember]:
        """Filters and curve grow while that pays, since they cost less than a branch and often make it needless."""
        yield (best := self._causal(self._begun(shape)))
        open_moves = every_move = moves(self.options, np.iscomplexobj(self.folds.d))
        while True:
            before, paid = best, list[Move]()
            for move in open_moves:
                larger = move(best.shape)
                if (
                    larger != best.shape
                    and self._allows(larger)
                    and self._pays(tried := best.reshaped(larger, 3), best)
                ):
                    best, paid = tried, [*paid, move]
            best, open_moves = best.reshaped(best.shape, 6), paid
            if self.error_of(best, before) > GAIN**8:
                if self.options.branches or not self._allows(replace(best.shape, branches=best.shape.branches + 1)):
                    yield best
                    return
                wider = best.with_branch()
                best, open_moves = (wider, every_move) if self._pays(wider, best) else (best, paid)
            yield (best := self._causal(best))

    def _begun(self, shape: Shape) -> NetworkMember:
        short, levels = _shortened(shape), levels_of(self.folds.records)
        fitter = _fitter(short, self.folds, self.fold, levels)
        fit = fitter.refine(fitter.start(_design(short, self.folds)), 24, 5e-3)
        return NetworkMember(short, fit, self.folds, self.fold, levels).reshaped(shape, 4)

    def _causal(self, member: NetworkMember) -> NetworkMember:
        """Without its look-ahead, unless that pays."""
        if not member.first_lag < 0 <= member.shape.anchor or self.options.lookahead is not None:
            return member
        layers = member.fit.design.split(member.fit.network.weights)
        shape = causal_shape(member.shape, [np.sum(abs(taps) ** 2, axis=(0, 1)) for taps, _, _ in layers], self.options)
        causal = member.reshaped(shape, 10) if self._allows(shape) else member
        return member if self._pays(member, causal) else causal

    def _pays(self, larger: Member, smaller: Member) -> bool:
        price = price_of_looking_ahead(self.folds) if larger.first_lag < 0 <= smaller.first_lag else 1.0
        return price * self.error_of(larger, smaller) < GAIN

    def _allows(self, shape: Shape) -> bool:
        design, held_out = _design(shape, self.folds), self.folds.held_out(self.fold)
        fitted, judged = (
            self.folds.segments(part, shape.delay, shape.memory).samples for part in (~held_out, held_out)
        )
        values = fitted / len(held_out) * self.folds.values * (1 + design.complex)
        return (
            self.options.earliest(shape.delay) == shape.delay
            and design.unknowns <= min(MOST_UNKNOWNS, values / 2)
            and judged > 0
        )
