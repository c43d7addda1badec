"""From records in the signals' units to a state-space model of a given size."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tapwise.activations import Activation
from tapwise.fitting.parallel import in_parallel
from tapwise.fitting.records import Record, Records, filled, levels_of
from tapwise.fitting.simulation import Estimate
from tapwise.fitting.state_space import growth
from tapwise.fitting.state_space.data import Data
from tapwise.fitting.state_space.feedback import Loop
from tapwise.fitting.state_space.fit import EXACT, Fit
from tapwise.fitting.state_space.runs import run
from tapwise.structures.levels import Level
from tapwise.structures.state_space.structure import recursion

SEARCHED, MOST_FITTED = 12_000, 80_000  # samples on which the model is found, and on which it is finished


def resting_levels(records: Sequence[Record]) -> tuple[Level, Level]:
    """Where the first record opens with steady signals, as a step test does, its input there is the input at rest."""
    (x, d), first = levels_of(records), Record(records[0].x, filled(records[0].d))
    length = np.clip(len(first.x) // 16, 4, 20)
    steady = all((signal[:length].std(0) <= 0.05 * signal.std(0)).all() for signal in first)
    return x._replace(offset=first.x[:length].mean(0)) if steady else x, d


def normalised(records: Sequence[Record], levels: tuple[Level, Level]) -> Data:
    data = Data.of(records)
    for signal, level in zip((data.x, data.d), levels, strict=True):
        signal -= level.offset
        signal /= level.scale
    return data


def fit_system(
    records: Sequence[Record], order: int, curves: int, activation: Activation, seed: int, closed_loop: bool | None
) -> Estimate:
    """Several models are grown independently on an excerpt, and the best is finished on the whole records."""
    levels, whole = resting_levels(records), Records.whole(records, 0)
    if not levels[0].rms.any():
        raise ValueError("x is constant, so nothing can be learned from it")
    searched, fitted = (normalised(list(whole.excerpt(size, 4).signals()), levels) for size in (SEARCHED, MOST_FITTED))
    generator, like = np.random.default_rng(seed), Fit.begun(searched, activation)
    like = replace(like, slowest=growth.slowest_mode(like, fitted.longest, generator))
    linear = growth.linear(like, order, generator)
    if (loop := Loop.of(like, closed_loop, np.random.default_rng(seed))).closed:
        like = replace(like, feedthrough=loop.feedthrough).with_disturbance(True)

    def grown(first_order: int, coloured: bool, strong: bool, generator: np.random.Generator) -> Fit:
        begin = growth.with_strong_curve if strong else growth.linear
        fit = begin(like.with_disturbance(coloured or like.coloured), first_order, generator)
        *_, fit = fit, *growth.larger(fit, generator, order, curves)
        return fit if fit.coloured == like.coloured else fit.with_disturbance(False).refined()

    ways = [(first, coloured, False) for first in {order, max(order - bool(curves), 1)} for coloured in (False, True)]
    if curves and linear.error > growth.MOSTLY_CURVED:
        ways += [(first, False, True) for first in (order, min(order, 3))]
    fits = in_parallel(partial(grown, *way, own) for way, own in zip(ways, generator.spawn(len(ways)), strict=True))
    best = min(fits, key=lambda fit: fit.error)
    if fitted.values > searched.values:
        best = best.moved(fitted, np.zeros((len(fitted.edges) - 1, order)))
    return estimate(best.finished(loop.closed), levels, records[-1].x)


def estimate(fit: Fit, levels: tuple[Level, Level], last_input: np.ndarray) -> Estimate:
    """The structure is left in its state at the end of the last record, whose input is given in the signals' units."""
    errors, structure, samples = np.nan_to_num(fit.errors()), recursion(fit.system), int(fit.data.counts.max())
    powers = np.sum(errors**2, axis=0) / np.maximum(fit.data.counts, 1)
    pole = np.clip(np.vdot(errors[1:], errors[:-1]) / (np.vdot(errors, errors) + 1e-300), 0, 1 - 4 / (4 + samples))
    structure._set_levels(*levels)
    structure.status["horizon"] = fit.data.longest
    structure.status["noise"] = (np.mean(powers) + EXACT) * (1 + pole) / (1 - pole)
    structure.status["error_pole"] = pole
    x = np.ascontiguousarray(last_input[-MOST_FITTED:], float)
    run(structure, fit.system.first_states[-1:], Data(x, np.empty((len(x), len(powers))), np.array([0, len(x)])))

    def information() -> np.ndarray:
        brief = fit.with_disturbance(False).on_openings()
        return np.pad(brief.objective().products()[0], (0, fit.system.order)) * (fit.data.values / brief.data.values)

    noise = float(np.mean(powers * levels[1].scale ** 2))
    return Estimate(structure, levels, float(np.mean(powers)), noise, samples, information)
