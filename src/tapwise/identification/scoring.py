"""The scores of an outcome, from its cross-validation or from a test record, and the result that carries them."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.filters.base import Filter
from tapwise.fitting.records import filled, joined
from tapwise.identification.assessment import Assessment, assessed
from tapwise.identification.committee import PROBED, Verdict
from tapwise.identification.comparison import VERDICTS, Run, free_run, range_notes, run_of, scorable
from tapwise.identification.excitation import tones
from tapwise.identification.outcome import Outcome, as_filter
from tapwise.identification.preparation import Pieces, Prepared
from tapwise.identification.remarks import on_excitation, on_model, on_noise, why_nothing
from tapwise.identification.repeats import find_repeats
from tapwise.identification.result import Identification
from tapwise.identification.scores import Scores, nmse_db
from tapwise.identification.signals import in_words, rows_with, where
from tapwise.model.playback import response
from tapwise.model.stages import Chain
from tapwise.signals.outliers import runs, unexplained

MOST_RIVALS = 10
RUNAWAY = 30.0  # times the rivals' usual squared distance from the model
CHOICES = dict.fromkeys(("order", "curves", "taps", "branches", "intervals", "regularisation"))


class Scored(NamedTuple):
    run: Run
    linear_predicted: Array
    variances: Array  # of each target, which the error is set against
    independent: float  # the share of the samples that are no repeats
    in_sample: bool
    note: str

    def scores(self, predicted: Array) -> Scores:
        rmse = Scores.of(self.run.measured, predicted).rmse
        shares = np.clip(rmse**2 / (self.variances + 1e-300), 1e-32, 1e32)
        return Scores(rmse, np.where(self.variances > 0, shares, 1.0))


def identification(outcome: Outcome, prepared: Prepared, flat: bool, labels: dict[str, Any]) -> Identification:
    records, best_linear = prepared.training.records, outcome.linear()
    model = as_filter(outcome.model, records, flat)
    linear = model if best_linear is outcome.model else as_filter(best_linear, records, flat)
    model.labels, linear.labels = dict(labels), dict(labels)
    scored = _on_test(model, linear, prepared) if prepared.test else _held_out(outcome, best_linear, prepared.training)
    measured, constant = scored.run.measured, np.nanmean(outcome.folds.d, axis=0)
    scores, noise = scored.scores(scored.run.predicted), outcome.repeats.noise(*joined(records))
    fields: dict[str, Any] = scored.run.fields(flat, scored.independent) | {
        "error_db": scores.error_db,
        "fit_percent": scores.fit_percent,
    }
    # Over few samples a constant is beaten by chance.
    gain = np.log((scored.scores(constant).rmse / (scores.rmse + 1e-300)).max() + 1e-300)
    learned = bool(outcome.search.closed_loop or gain > 0.06 + 3 / (len(measured) * scored.independent))

    notes = list(on_model(outcome)) if learned else [why_nothing(outcome)]
    notes += prepared.notes + (range_notes(model, prepared.test.records) if prepared.test else [])
    notes += on_excitation(outcome)
    if learned and not outcome.search.closed_loop:
        notes.append(VERDICTS[fields["residuals"].verdict] if noise is None else on_noise(noise, scores.rmse))
    assessment, findings = _assessed(model, outcome, flat)
    found = Identification(
        **fields,
        **assessment._asdict(),
        notes=(*notes, scored.note),
        model=model,
        linear_model=linear,
        in_sample=scored.in_sample,
        linear_error_db=scored.scores(scored.linear_predicted).error_db,
        linear_nmse_db=nmse_db(measured, scored.linear_predicted),
        constant_nmse_db=nmse_db(measured, constant),
        learned=learned,
        noise_rms=None if noise is None else np.sqrt(noise),
        choices=_choices(outcome),
        linear_predicted=scored.linear_predicted[:, 0] if flat else scored.linear_predicted,
    )
    model.findings |= findings | found.findings()
    return found


def _assessed(model: Filter, outcome: Outcome, flat: bool) -> tuple[Assessment, dict[str, Any]]:
    folds, finalists, frozen = outcome.folds, outcome.finalists, model.freeze()
    kept = np.argsort(-finalists.shares, kind="stable")[:MOST_RIVALS]
    rivals = [finalists.members[k].as_filter(folds.records, flat).freeze() for k in kept]
    # A rival that runs away on the record's own input, played backwards from rest, would say nothing of the doubt.
    probe = folds.records[0].x[:PROBED][::-1]
    runs_of = np.array([response(each, probe) for each in (frozen, *rivals)])
    distances = np.nan_to_num(np.mean(abs(runs_of[1:] - runs_of[0]) ** 2, axis=(1, 2)), nan=np.inf)
    steady = distances <= RUNAWAY * np.quantile(distances, 0.5, method="higher") + np.nanmean(
        abs(folds.d - outcome.response) ** 2
    )
    kept, rivals = kept[steady], list(itertools.compress(rivals, steady))
    chains = [Chain(each.stages, each.resting_input) for each in (frozen, *rivals)]
    x, predicted = joined(folds.records).x, outcome.model.held_out
    if np.count_nonzero(~np.isnan(folds.d - predicted), axis=0).min() < 4:
        predicted = outcome.response
    # Neighbouring blocks were predicted by different models.
    blocks = [slice(*run) for block in np.unique(folds.blocks) for run in runs(folds.blocks == block)]
    held_out = [(x[at], folds.d[at], predicted[at]) for at in blocks]
    shares = finalists.shares[kept] / finalists.shares[kept].sum()
    return assessed(chains[0], chains[1:], shares, folds.records, held_out, frozen.rate, 0 < tones(x) < 3)


def _choices(outcome: Outcome) -> dict[str, Any]:
    """Of the model, or of the member with the greatest share."""
    member, given = outcome.model.members[0], outcome.search.options.delay
    delay, lookahead = member.first_lag, None
    if member.choices["family"] == "fir":
        delay = max(member.first_lag, min(outcome.search.peak, 0)) if given is None else given
        lookahead = delay - member.first_lag
    return {"delay": delay, "lookahead": lookahead, **CHOICES, "conjugate": False, **member.choices}


def _held_out(outcome: Outcome, linear: Verdict, pieces: Pieces) -> Scored:
    folds, predicted = outcome.folds, outcome.model.held_out
    part = ~rows_with(np.isnan(predicted))
    if in_sample := folds.in_sample or int(np.count_nonzero(part & ~np.isnan(folds.d).all(1))) < 4:
        part, predicted = ~rows_with(np.isnan(outcome.response)), outcome.response
    # Where the linear model has no prediction, as in the tail of a long window, the model's stands in.
    linear_predicted = linear.members[0].response if in_sample else linear.held_out
    linear_predicted = np.where(np.isnan(linear_predicted), predicted, linear_predicted)
    places, delay = where(folds.by_record(part), folds.places), max(outcome.model.members[0].first_lag, 0)
    x = np.concatenate([np.roll(x, delay, axis=0) for x, _ in folds.records])
    note = f"Scored by cross-validation on {np.count_nonzero(part):,} samples, each predicted without seeing it."
    if in_sample:
        note = "The input changes too seldom for any of it to be new to a model, so the score is in-sample."
    elif len(folds.d) < sum(len(x) for x, _ in pieces.records):
        note += f" The model was fitted to {len(folds.d):,} samples from all over the record; more effort takes more."
    run = Run(x[part], folds.d[part], predicted[part], places)
    independent = min(folds.values / np.count_nonzero(~np.isnan(folds.d)), 1.0)
    return Scored(run, linear_predicted[part], np.nanvar(folds.d, axis=0), independent, in_sample, note)


def _on_test(model: Filter, linear: Filter, prepared: Prepared) -> Scored:
    test = prepared.test
    assert test
    outliers = [unexplained(piece.d, free_run(model, piece, scorable([model], len(piece.x)))) for piece in test.records]
    if any(mask.any() for mask in outliers):
        test, note = test.without(1, outliers)
        prepared.notes.append(note)
    masks = [scorable([model, linear], len(x)) for x, _ in test.records]
    fitted = sum(len(x) for x, _ in prepared.training.records)
    repeats = find_repeats(prepared.training.records + test.records)
    new = np.split(repeats.origins[fitted:] >= fitted, np.cumsum([len(mask) for mask in masks])[:-1])
    unseen = [mask & is_new for mask, is_new in zip(masks, new, strict=True)]
    unseen_count, count = (int(np.concatenate(each).sum()) for each in (unseen, masks))
    in_sample = unseen_count < 0.1 * count
    masks = masks if in_sample else unseen
    run = run_of(model, test.records, masks, test.places)
    note = f"Scored on {in_words(run.places, False)} of the test record."
    if in_sample:
        note += " Its input repeats what was fitted, so the score is in-sample."
    elif unseen_count < count:
        note += " The rest of its input repeats what was fitted."
    novel = int(repeats.novel[fitted:][np.concatenate(masks)].sum())
    linear_predicted = run_of(linear, test.records, masks, test.places).predicted
    independent = 1.0 if in_sample else max(novel, 1) / len(run.x)
    return Scored(run, linear_predicted, filled(run.measured).var(0), independent, in_sample, note)
