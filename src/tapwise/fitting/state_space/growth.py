"""The ways in which a state-space model begins and grows. Each races a few starts and refines the winner."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tapwise.activations import Bend
from tapwise.fitting.state_space.curved_starts import even_starts, limiter_starts
from tapwise.fitting.state_space.curves import directions, proposals
from tapwise.fitting.state_space.data import Data
from tapwise.fitting.state_space.fit import Fit, race
from tapwise.fitting.state_space.gauge import regauged, with_safe_ends
from tapwise.fitting.state_space.runs import signals
from tapwise.fitting.state_space.subspace import subspace
from tapwise.structures.state_space.starts import random_poles, with_poles
from tapwise.structures.state_space.system import DENSE, System

Generator = np.random.Generator

RACERS, EVEN_STARTS = 4, 48
SHORTEST_RECORD = 10  # in time constants of the slowest mode, unless the plant is shown to be slower
CONVINCING = 6.0  # the log of a likelihood ratio
MOSTLY_CURVED = 0.05  # a linear model that leaves more than this share may have missed the poles
NEW_POLES = (0.0, 0.5, 0.9, 0.98)


def _blank(like: Fit, order: int) -> System:
    system = like.system
    return System.blank(system.inputs, order, system.outputs, system.activation, len(system.first_states))


def linear(like: Fit, order: int, generator: Generator) -> Fit:
    """From subspace estimates, from lags of all speeds and from random poles."""
    empty, longest = _blank(like, order), like.data.longest
    lags = np.exp(-1 / np.geomspace(max(longest / 10, 1), 1, order + 1)[:-1])
    systems = [*_subspace_starts(empty, like.data), with_poles(empty, lags, generator)]
    systems += [_random_system(like, order, generator)] * (0 < order <= DENSE)
    return race([with_gains(like.restarted(system)) for system in systems]).refined()


def slowest_mode(like: Fit, length: int, generator: Generator) -> float:
    """The longest time constant that models of these records, of this length, may have.

    A mode as slow as the record can act as a clock, which fits any trend in the error and then fails on the next
    record. So such modes are allowed only if a model of low order needs them, by more than chance would explain.
    """
    bound = length / SHORTEST_RECORD
    bounded = [linear(replace(like, slowest=bound), order, generator) for order in (1, 2, 3)]
    free = min((replace(fit, slowest=np.inf).refined() for fit in bounded), key=lambda fit: fit.error)
    if len(like.data.edges) > 2 and like.data.longest >= length:
        # A slow mode can also give each record an offset of its own, where friction is the true cause.
        bounded += [with_curve(fit, generator) for fit in bounded[:2]]
    if free.evidence_against(min(bounded, key=lambda fit: fit.error)) > CONVINCING:
        return np.inf
    # A drift lures a mode to any bound, so that is kept near the modes which are found in spite of one.
    steady = linear(replace(like, slowest=bound).with_disturbance(True), 2, generator)
    time_constant = -1 / np.log(abs(np.linalg.eigvals(steady.system.transition)).max() + 1e-300)
    return float(np.clip(5 * time_constant, bound / 4, bound))


def with_gains(fit: Fit) -> Fit:
    """Solve for the weights that enter linearly: those after the states if there are none, then those before."""
    system, places, brief = fit.system, fit.system.places(), fit.on_openings()
    if not system.matrix[system.output_rows].any():
        brief = brief.solved(places.matrix[system.output_rows])
    brief = brief.solved(places.matrix[:, : 1 + system.inputs])
    return replace(brief, system=regauged(brief.system, brief.data), data=fit.data)


def _subspace_starts(empty: System, data: Data) -> Iterator[System]:
    stretches, order = list(data.stretches()), empty.order
    lengths, width = [len(x) for x, _ in stretches], empty.inputs + empty.outputs
    longest = min(max(lengths, default=0) // 6, sum(lengths) // (8 * width), 1000 // width)
    least = -(-order // empty.outputs) + 1
    # Many modes lie close together, and only a long horizon tells them apart.
    for horizon in {min(each, longest) for each in (2 * least + 4, 4 * least + (90 if order > DENSE else 24))}:
        if order and horizon >= least:
            yield subspace(empty, stretches, horizon)


def _random_system(like: Fit, order: int, generator: Generator) -> System:
    poles = random_poles(order, generator, like.data.longest**0.6)
    return with_poles(_blank(like, order), poles, generator)


def with_units(fit: Fit, count: int, generator: Generator, starts: int = 2) -> Fit:
    """So many more smooth units. Each begins without effect, and hears a signal that matters or a random mix."""
    system = regauged(fit.system, fit.data)
    if not system.curves:
        system = replace(system, activation=Bend(), shapes=np.zeros((0, 1)))
    v, systems = signals(system, fit.on_openings().data), []
    for _ in range(starts):
        rows = generator.permutation(directions(system, generator, count))[:count]
        rows[:, system.curve_columns] = 0
        wider = system
        for row in rows:
            z = v @ row
            row[0] -= generator.choice(z)
            row = np.pad(row / (z.std() + 1e-9), (0, wider.curves - system.curves))
            column = 1e-3 * generator.normal(size=system.outputs)
            wider = wider.with_curve(row, column, generator.uniform(0, 1, 1))
        systems.append(wider)
    return _best(fit, systems)


def with_curve(fit: Fit, generator: Generator) -> Fit:
    """One more curve, where it promises most."""
    return _best(fit, [each.system for each in proposals(fit, generator)[:RACERS]])


def with_state(fit: Fit, generator: Generator) -> Fit:
    """The best of several poles and sources for one more state."""
    system, unit = fit.system, np.eye(fit.system.matrix.shape[1])
    sources = [unit[1 : 1 + system.inputs], system.matrix[system.output_rows], unit[system.curve_columns]]
    mixes = [generator.normal(size=len(rows)) @ rows for rows in sources if len(rows)]
    turn = generator.integers(2)  # the poles take turns at the input and at what follows it
    systems = [system.with_state(pole, mixes[-((k + turn) % 2)]) for k, pole in enumerate(NEW_POLES)]
    return _best(fit, [regauged(each, fit.data) for each in systems])


def with_strong_curve(like: Fit, order: int, generator: Generator) -> Fit:
    """A start with one curve, for plants whose poles no linear model sees: rectifiers and hard limiters."""
    empty = like.restarted(_blank(like, order)).on_openings()
    systems = even_starts([_random_system(like, order, generator) for _ in range(EVEN_STARTS)], empty.data)[:RACERS]
    starts = []
    for system in [*systems, *limiter_starts(empty.system, empty.data)]:
        fit = empty.restarted(system).solved(system.places().matrix[system.output_rows])
        fit = fit.solved(system.places().shapes) if system.has_splines else fit
        starts.append(regauged(fit.system, empty.data))
    return _best(like, starts)


def larger(fit: Fit, generator: Generator, order: int, curves: int) -> Iterator[Fit]:
    """Ever larger models, up to these sizes: a curve first, and from the second on a state after each."""
    while fit.system.order < order or fit.system.curves < curves:
        if fit.system.curves < curves:
            yield (fit := with_curve(fit, generator))
        if fit.system.order < order and fit.system.curves >= min(2, curves):
            yield (fit := with_state(fit, generator))


def _best(like: Fit, systems: Sequence[System]) -> Fit:
    fit = race([like.restarted(system) for system in systems]).refined()
    safer = replace(fit, system=with_safe_ends(fit.system)).descended(0)
    return safer if safer.error < 1.05 * fit.error else fit
