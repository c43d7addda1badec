"""From records in the signals' units to a state-space model of a given size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tapwise.activations import Activation
from tapwise.engine.arrays import Array
from tapwise.fitting.records import Record, Records, filled, levels_of
from tapwise.fitting.simulation import Estimate
from tapwise.fitting.state_space.feedback import open_loop_plant, shows_feedback, without_disturbance
from tapwise.fitting.state_space.fitter import EXACT, MISLED, MOSTLY_CURVED, Fit, StateSpaceFitter
from tapwise.fitting.state_space.gauge import free_runs, with_safe_ends
from tapwise.fitting.state_space.objective import FreeRun
from tapwise.fitting.state_space.residuals import correlation_time, linear_share, residuals
from tapwise.structures.levels import Level
from tapwise.structures.state_space.structure import recursion
from tapwise.structures.state_space.system import System

SEARCHED, MOST_SEARCHED = 16_000, 48_000  # samples in the excerpt on which the model is found
RETRYING, FINISHING = 4e9, 1e10  # the work until which other starts are tried, and that the last steps may take
MOST_ATTEMPTS = 12
LEFT_TO_FIT = 0.05  # each such share of the error that a curve or a filter could remove earns one more attempt
OPENING = 500  # samples that decide a first state


def resting_levels(records: Sequence[Record]) -> tuple[Level, Level]:
    """Where the first record opens with steady signals, as a step test does, its input there is the input at rest."""
    (x, d), first = levels_of(records), records[0]
    opening = Record(*(signal[: np.clip(len(first.x) // 16, 4, 20)] for signal in (first.x, filled(first.d))))
    steady = all(
        (signal.std(0) <= 0.05 * whole.std(0)).all()
        for signal, whole in zip(opening, (first.x, filled(first.d)), strict=True)
    )
    return x._replace(offset=opening.x.mean(0)) if steady else x, d


def normalised(records: Sequence[Record], levels: tuple[Level, Level]) -> list[Record]:
    return [
        Record(*((s - level.offset) / level.scale for s, level in zip(each, levels, strict=True))) for each in records
    ]


def excerpt(records: Sequence[Record]) -> list[Record]:
    """Pieces from all over the records, each with a first state of its own.

    That hides slow errors, so they are few and long, unless the records are so long that they may hold many levels.
    """
    whole = Records.whole(records, 0)
    samples = int(np.clip(whole.samples // 10, SEARCHED, MOST_SEARCHED))
    return list(whole.excerpt(samples, int(4 * (samples / SEARCHED) ** 1.6)).signals())


def search(fitter: StateSpaceFitter, order: int, curves: int) -> Fit:
    """The model is grown greedily, which can go astray. So while the error is more than noise, a curve or a state
    is added and the least useful one dropped, or the model is grown again from another start."""
    starts = [linear := fitter.linear(order)]
    if curves and linear.error > MOSTLY_CURVED:
        starts = [fitter.add_curve(linear), fitter.behind_even_curve(order), fitter.around_limiter(order)]
    best = _grown(fitter, min(starts, key=lambda fit: fit.error), order, curves)
    checked, proposals, patience = None, [], 1.0
    for attempt in range(MOST_ATTEMPTS):
        if fitter.work > RETRYING or best.error < 10 * EXACT:
            break
        if checked is None or best.error < (1 - LEFT_TO_FIT) * checked.error:
            checked, proposals = best, fitter.proposals(best, 4) if curves else []
            patience = (
                max([linear_share(best.system, fitter.records), *(each.gain for each in proposals)]) / LEFT_TO_FIT
            )
        if patience < 1:
            break
        patience -= 1
        if attempt % 4 == 0 and curves:
            other = fitter.drop_curve(fitter.add_curve(best, proposals if not attempt else ()))
        elif attempt % 4 == 1:
            other = fitter.drop_state(fitter.add_state(best))
        elif attempt % 4 == 2 and order > 1 + attempt // 4:
            other = _grown(fitter, fitter.linear(order - 1 - attempt // 4), order, curves)
        else:
            start = fitter.race([fitter.with_gains(fitter.random_system(order)) for _ in range(2)], 2)
            other = _grown(fitter, start, order, curves)
        best = min(best, other, key=lambda fit: fit.error)
    return best


def _grown(fitter: StateSpaceFitter, fit: Fit, order: int, curves: int) -> Fit:
    while fit.system.curves < curves or fit.system.order < order:
        curve_next = fit.system.curves < curves and (fit.system.order == order or not fit.system.curves)
        fit = fitter.add_curve(fit) if curve_next else fitter.add_state(fit)
    return fit


def carried_over(system: System, source: StateSpaceFitter, target: StateSpaceFitter) -> System:
    """With a first state for each of the target's records, which the source's are pieces of or the same as."""
    known = {x.ctypes.data: state for (x, _), state in zip(source.records, system.first_states, strict=True)}
    states = np.array([known.get(x.ctypes.data, np.zeros(system.order)) for x, _ in target.records])
    unknown = [k for k, (x, _) in enumerate(target.records) if x.ctypes.data not in known]
    if unknown:
        fit = target.fresh(replace(system, first_states=states[unknown]))
        openings = [Record(x[:OPENING], d[:OPENING]) for x, d in (target.records[k] for k in unknown)]
        states[unknown] = target.descend(fit, 10, 1e-3, openings, fit.system.places().first_states).system.first_states
    return replace(system, first_states=states)


def finish(fit: Fit, source: StateSpaceFitter, records: Sequence[Record], effort: float = 1.0) -> Fit:
    """Take a fit further on whole records, where a drift or a mode that an excerpt hid has its full effect."""
    whole = StateSpaceFitter(records, source.activation, regularisation=source.regularisation)
    whole.reference = source.reference and carried_over(source.reference, source, whole)
    start = replace(fit, system=carried_over(fit.system, source, whole), held=())
    iterations = int(np.clip(effort * FINISHING / whole.iteration_work(start.system, records), 3, 6 + 34 * effort))
    for strength in (1, 30):  # a stronger prior may tame a fit
        whole.regularisation = strength * source.regularisation
        further = whole.descend(replace(start), iterations, 3e-3)
        if source.wanders and further.error > MISLED * fit.error:
            further = min(further, _led_along(start, whole, iterations), key=lambda each: each.error)
        further.system = with_safe_ends(further.system)
        if whole.tame(further.system):
            return whole.descend(further, 0)
    # A start that is far off on these records has shown itself no safer.
    return start if whole.descend(start, 0).error < 2 * further.error else further


def _led_along(start: Fit, whole: StateSpaceFitter, iterations: int) -> Fit:
    """On ever longer openings. An integrator that has strayed from the record gives no gradient that leads back."""
    fit = replace(start)
    for share in np.geomspace(1 / 8, 1, 13)[:-1]:
        openings = [Record(*(signal[: int(share * len(x)) + 2] for signal in (x, d))) for x, d in whole.records]
        if whole.descend(replace(fit), 0, 0, openings).error > MISLED * start.error:
            whole.descend(fit, iterations // 2, 3e-3, openings)
    return whole.descend(fit, iterations, 3e-3)


def estimate(system: System, records: Sequence[Record], levels: tuple[Level, Level]) -> Estimate:
    """`records` are normalised by the levels. The structure is left in the state at the end of the last."""
    errors, structure = residuals(system, records), recursion(system)
    samples = sum(map(len, errors))
    powers = sum(np.sum(e**2, axis=0) for e in errors) / samples
    structure._set_levels(*levels)
    structure.status["horizon"] = max(map(len, errors))
    structure.status["noise"] = (np.mean(powers) + EXACT) * (alike := correlation_time(errors))
    structure.status["error_pole"] = (alike - 1) / (alike + 1)
    next_state = system.with_outputs(system.matrix[system.state_rows])
    last = replace(next_state, first_states=system.first_states[-1:])
    structure._start_at(next(free_runs(last, [records[-1].x]))[-1])

    def information() -> Array:
        stop = max(SEARCHED // len(records), OPENING)
        objective = FreeRun(system, [Record(x[:stop], d[:stop]) for x, d in records])
        size = structure.weights.size
        return objective.products()[:size, :size] * (samples * system.outputs / max(objective.values, 1))

    return Estimate(
        structure, levels, float(np.mean(powers)), float(np.mean(powers * levels[1].scale ** 2)), samples, information
    )


def fit_system(
    records: Sequence[Record], order: int, curves: int, activation: Activation, seed: int, closed_loop: bool | None
) -> System:
    """For normalised records. If `closed_loop` is None, they are tested for it."""
    fitter = StateSpaceFitter(excerpt(records), activation, seed)
    fit = None if closed_loop else search(fitter, order, curves)
    if fit is None or (closed_loop is None and shows_feedback(fitter.records, residuals(fit.system, fitter.records))):
        if plant := open_loop_plant(records, order, curves, activation):
            return fit_system(without_disturbance(plant, records), order, curves, activation, seed, False)
        if fit is None:
            raise ValueError("without its controller the plant runs away, so it has no model that can run freely")
    return finish(fit, fitter, records).system
