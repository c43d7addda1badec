"""Scoring the chosen model on input that it has not seen, and refitting it on everything."""

from typing import NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.filters.base import Filter
from tapwise.identification.choice import Choice
from tapwise.identification.comparison import Run, run_of, scorable
from tapwise.identification.families.base import Candidate, finite_response
from tapwise.identification.preparation import Prepared
from tapwise.identification.repeats import find_repeats
from tapwise.identification.scores import Scores
from tapwise.identification.signals import in_words, where
from tapwise.identification.split import Split

FEW_SCORED = 100


class Scored(NamedTuple):
    run: Run
    linear_predicted: Array
    independent: float  # the share of the samples that are no repeats
    in_sample: bool
    note: str


def _cross_validated(candidate: Candidate, split: Split, part: Array) -> Array:
    """The response at the judged samples of a part, with each fold left out of the fit in its turn."""
    judged = split.judged(part)
    responses = np.zeros((len(part), split.records[0].d.shape[1]), split.records[0].d.dtype)
    for fold in split.folds(part):
        if (fold & judged).any():
            responses[fold & judged] = candidate.refitted(part & ~fold, 0.5).response(fold & judged)
    return responses[judged]


def on_own_part(choice: Choice, prepared: Prepared) -> tuple[Scored, Candidate]:
    """The score, and the model refitted on everything."""
    split = choice.task.split
    model, linear = (
        each.refitted(split.known, 1.0 if split.in_sample else 0.5) for each in (choice.model, choice.linear)
    )

    def scored(part: Array, predictions: list[Array], how: str) -> Scored:
        x = finite_response(split, part, max(model.first_lag, 0), 0, lambda x: x)
        places = where(split.by_record(part), prepared.places[: len(split.records)])
        note = how.format(in_words(places, prepared.several))
        return Scored(
            Run(x, split.targets(part), predictions[0], places),
            predictions[1],
            max(split.novel(part), 1) / len(x),
            split.in_sample,
            note,
        )

    part = split.judged(split.scoring, -min(model.first_lag, linear.first_lag))
    held_out = [each.response(part) for each in (model, linear)]
    if split.in_sample:
        how = (
            "There is too little new input to hold any back, so the score is in-sample: all was fitted, and {} scored."
        )
        return scored(part, held_out, how), model
    found = scored(part, held_out, "Scored on {}, used neither to fit nor to choose; then refitted on all.")
    final = model.refitted(split.everything, 1.0)
    if (
        split.novel(part) < FEW_SCORED and not choice.closed_loop
    ):  # so few may miss the peaks, where a curve is least sure
        how = "Scored on {} by cross-validation, which did worse than the few samples held back; then refitted on all."
        predictions = [_cross_validated(each, split, split.everything) for each in (final, linear)]
        crossed = scored(split.judged(split.everything), predictions, how)
        errors = [Scores.of(each.run.measured, each.run.predicted).rmse for each in (found, crossed)]
        found = crossed if np.log((errors[1] + 1e-300) / (errors[0] + 1e-300)).mean() > 0 else found
    return found, final


def on_test(model: Filter, linear: Filter, prepared: Prepared) -> Scored:
    tests, places = prepared.pieces[-prepared.tests :], prepared.places[-prepared.tests :]
    masks = [scorable([model, linear], len(x)) for x, _ in tests]
    fitted, lengths = sum(len(x) for x, _ in prepared.training), [len(x) for x, _ in tests]
    repeats = find_repeats(prepared.pieces)
    unseen = [
        mask & new
        for mask, new in zip(masks, np.split(repeats.origins[fitted:] >= fitted, np.cumsum(lengths)[:-1]), strict=True)
    ]
    counts = [int(np.concatenate(each).sum()) for each in (unseen, masks)]
    in_sample = counts[0] < 0.1 * counts[1]
    masks = masks if in_sample else unseen
    run = run_of(model, tests, masks, places)
    note = f"Fitted on all, and scored on {in_words(run.places, False)} of the test record."
    if in_sample:
        note += " Its input repeats what was fitted, so the score is in-sample."
    elif counts[0] < counts[1]:
        note += " The rest of its input repeats what was fitted."
    novel = int(repeats.novel[fitted:][np.concatenate(masks)].sum())
    return Scored(
        run,
        run_of(linear, tests, masks, places).predicted,
        1.0 if in_sample else max(novel, 1) / len(run.x),
        in_sample,
        note,
    )
