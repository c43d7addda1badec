"""Leaving out the samples that no model can explain. Pulses, late steps and relay trips can be, and stay."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.fitting.records import joined
from tapwise.identification.members.linear import LinearMember
from tapwise.identification.options import Options
from tapwise.identification.outcome import Outcome
from tapwise.identification.preparation import Pieces, Prepared
from tapwise.signals.outliers import gross, unexplained

MOST_ROUNDS = 3
TRIAL_EFFORT = 0.05


def without_outliers(prepared: Prepared, options: Options, report: Callable[[float], None]) -> Outcome:
    """The outcome on the training pieces, once their outliers have been left out, each with a note."""
    if options.outliers:
        _drop_gross_values(prepared, replace(options, effort=min(options.effort, TRIAL_EFFORT)))
    outcome = Outcome.of(prepared.training, options, report)
    for _ in range(MOST_ROUNDS - 1):
        if not (options.outliers and _drop_unexplained(prepared, outcome)):
            break
        outcome = Outcome.of(prepared.training, options, report)
    return outcome


def _drop_gross_values(prepared: Prepared, options: Options) -> None:
    """Values that stand far apart would spoil the whole search, so quick ones decide on them first.

    A gross input is false if the ordinary samples are predicted far better without it.
    """

    def trial(pieces: Pieces) -> Outcome:
        return Outcome.of(pieces, options, lambda _: None)

    outcome = None
    for _ in range(MOST_ROUNDS):
        if not gross(joined(prepared.training.records).d).any():
            break
        if not _drop_unexplained(prepared, outcome := trial(prepared.training)):
            break
        outcome = None
    if (suspects := gross(joined(prepared.training.records).x)).any():
        try:
            calm, note = prepared.training.without(0, _split(suspects, prepared.training))
        except ValueError:  # nothing would be left
            return
        if _usual_error(trial(calm)) < _usual_error(outcome or trial(prepared.training)) / 2:
            prepared.training = calm
            prepared.notes.append(note)


def _usual_error(outcome: Outcome) -> float:
    sizes = abs(outcome.folds.d - outcome.response)
    return float(np.exp(np.log(np.nanmedian(sizes, axis=0) + 1e-300).mean()))


def _drop_unexplained(prepared: Prepared, outcome: Outcome) -> bool:
    """Whether there were any."""
    folds, training = outcome.folds, prepared.training
    predicted = outcome.response
    stuck = gross(folds.d) & (folds.d == np.roll(folds.d, 1, axis=0))
    taps = [member for member in outcome.search.pools[0].members if isinstance(member, LinearMember)]
    if stuck.any() and taps:
        # A model with a state can learn to latch when a logger does, so only one without may explain such values.
        predicted = np.where(np.isin(folds.d, folds.d[stuck]), taps[0].refitted(folds, None).response, predicted)
    judged = ~np.isnan(predicted).any(1)
    outliers = np.zeros(folds.d.shape, bool)
    outliers[judged] = unexplained(folds.d[judged], predicted[judged])
    outliers[~judged] = gross(folds.d)[~judged] & (outliers.any() or not gross(folds.d)[judged].any())
    if not outliers.any():
        return False
    masks = [np.zeros(d.shape, bool) for _, d in training.records]
    for (record, start, stop), found in zip(folds.places, folds.by_record(outliers), strict=True):
        if found.any():
            k = next(k for k, at in enumerate(training.places) if at.record == record and at.start <= start < at.stop)
            masks[k][start - training.places[k].start : stop - training.places[k].start] |= found
    try:
        prepared.training, note = training.without(1, masks)
    except ValueError:  # nothing would be left
        return False
    prepared.notes.append(note)
    return True


def _split(mask: Array, pieces: Pieces) -> list[Array]:
    return np.split(mask, np.cumsum([len(x) for x, _ in pieces.records])[:-1])
