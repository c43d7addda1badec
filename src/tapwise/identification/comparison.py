"""`compare`: any model against any record."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tapwise.engine.arrays import Array
from tapwise.filters.base import Filter, Pairs
from tapwise.filters.frozen import FrozenFilter
from tapwise.fitting.records import Record
from tapwise.identification.scores import Residuals, Scores, nmse_db
from tapwise.identification.signals import Samples, checked, cut_at_gaps, in_words, opening, rows_with, where
from tapwise.model.frames import unlabelled
from tapwise.model.frozen import FrozenModel
from tapwise.model.labels import kept_names
from tapwise.model.ranges import RangeWatch, without_range_warnings
from tapwise.signals.checks import given_records
from tapwise.signals.outliers import gross, unexplained

VERDICTS = {
    "white noise": "What is left looks like white noise: it follows neither the input nor its own past.",
    "coloured noise": "What is left is coloured, but no link to the input shows: it may be a disturbance.",
    "unmodelled gain": "What is left follows the model's own output, so the plant's gain is not the model's.",
    "unmodelled dynamics": "What is left still follows the input, so some of the response is unmodelled.",
    "unmodelled nonlinearity": "What is left follows powers of the signals, so some nonlinearity is unmodelled.",
}


@dataclass(frozen=True, eq=False)
class Comparison:
    """How well a model predicts a record.

    Attributes:
        error_db: Error power over the target's variance: NMSE about the mean. It is the headline.
        nmse_db: Error energy over target energy, which a large offset flatters.
        rmse, fit_percent: For each target. A fit of 100% has no error, and one of 0% is as good as the mean.
        residuals: The error's autocorrelation and its correlation with the input, their bounds, and a `verdict`.
        notes: What a user should know, in sentences.
        scored_samples: The (record, start, stop) of each stretch that was scored.
        measured, predicted: The target there, and what the model made of it.
    """

    error_db: float
    nmse_db: float
    rmse: Array
    fit_percent: Array
    residuals: Residuals = field(repr=False)
    notes: tuple[str, ...]
    scored_samples: tuple[Samples, ...]
    measured: Array = field(repr=False)
    predicted: Array = field(repr=False)

    def summary(self) -> dict[str, Any]:
        """The numbers and notes, as JSON values."""
        return {
            "error_db": self.error_db,
            "nmse_db": self.nmse_db,
            "rmse": self.rmse.tolist(),
            "fit_percent": self.fit_percent.tolist(),
            "residual": self.residuals.verdict,
            "scored_samples": [list(each) for each in self.scored_samples[:100]],
            "notes": list(self.notes),
        }

    def plot(self, path: str | os.PathLike[str] | None = None, rate: float | None = None) -> Any:
        """A Matplotlib `Figure` of the prediction and the residual tests.

        Args:
            path: Also save it, in the format that the suffix names.
            rate: The sample rate, for time in seconds.
        """
        from tapwise.report.comparison import comparison_figure

        return saved(comparison_figure(self.summary(), self.measured, self.predicted, self.residuals, rate), path)


def saved(figure: Any, path: str | os.PathLike[str] | None) -> Any:
    from tapwise.io.images import save_figure

    if path is not None:
        save_figure(figure, path)
    return figure


class Run(NamedTuple):
    """The samples that are scored, end to end. The input is shifted by the model's delay."""

    x: Array
    measured: Array
    predicted: Array
    places: list[Samples]

    def fields(self, flat: bool, independent: float = 1.0) -> dict[str, Any]:
        """Those of a `Comparison`, but for the notes."""
        scores = Scores.of(self.measured, self.predicted)
        return {
            "error_db": scores.error_db,
            "nmse_db": nmse_db(self.measured, self.predicted),
            "rmse": scores.rmse,
            "fit_percent": scores.fit_percent,
            "residuals": Residuals.of(self.x, self.measured - self.predicted, self.predicted, independent),
            "scored_samples": tuple(self.places),
            "measured": self.measured[:, 0] if flat else self.measured,
            "predicted": self.predicted[:, 0] if flat else self.predicted,
        }


def scorable(models: Sequence[Filter], length: int) -> Array:
    """A mask of the samples of a record for which all these models have their inputs and their state."""
    start, stop = 0, length
    for member in (member for model in models for member in model.freeze().members):
        start = max(start, member.first_lag + (opening(length) if member.has_poles else member.memory))
        stop = min(stop, length + member.first_lag)
    nearest = max(models[0].delay, 0)
    if stop - nearest < 8:
        raise ValueError(f"a record of {length} samples is too short for a delay of {models[0].delay}")
    start = min(start, nearest + (stop - nearest) // 4)  # on a short record, the end of a long response goes without
    return (np.arange(length) >= start) & (np.arange(length) < stop)


def free_run(model: Filter, record: Record, scored: Array) -> Array:
    """The response, from the state that explains the targets before the first that is scored."""
    x, d = record
    dead_time = max(max(member.first_lag for member in model.freeze().members), 0)
    with without_range_warnings():
        y = model.predict(x, measured=d[: min(int(scored.argmax()), dead_time + opening(len(x)))])
    return y.reshape(len(x), -1)


def compare(
    model: Filter | FrozenModel, x: ArrayLike | None = None, d: ArrayLike | None = None, *, records: Pairs | None = None
) -> Comparison:
    """Score a model's free run on a record, and test what it leaves.

    The first few samples of each record only set the model's state. Outliers and markers of bad values are left out,
    each with a note. The model is untouched.

    Args:
        model: Any filter that has learned or been fitted, or what its `freeze` gave.
        x, d: Input and target. NaN in the target is a missing sample, and NaN in the input cuts the record in two.
        records: Instead of those, a list of pairs (x, d).

    >>> import numpy as np, tapwise as tw
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    >>> d = np.convolve(x, [1, 0.5])[:-1] + 0.1 * noise
    >>> for taps in (1, 2):
    ...     found = tw.compare(tw.NLMS(taps).fit(x[:1000], d[:1000]), x[1000:], d[1000:])
    ...     print(found.fit_percent.round(-1), found.residuals.verdict)
    [50.] unmodelled dynamics
    [90.] white noise
    """
    if isinstance(model, FrozenModel):
        model = FrozenFilter.of(model)
    if not isinstance(model, Filter):
        raise ValueError(
            f"model must be a filter or a frozen model, such as identify(...).model, not {type(model).__name__}"
        )
    given = given_records(*unlabelled(x, d, records, model.labels)[:3])
    model = model.in_double_precision()
    layout = model.layout
    like = Record(*(np.zeros((0, n), layout.dtype) for n in (layout.inputs, layout.outputs))) if layout else None
    clean, input_notes = _without_false_inputs(model, checked(given, like))
    clean, target_notes = _without_false_targets(model, clean)
    pieces, run = _scored(model, clean)
    fields = run.fields(given[0][1].ndim < 2)
    scored = f"Scored on {in_words(fields['scored_samples'], len(given) > 1)}."
    notes = [*input_notes, *target_notes, *range_notes(model, pieces), scored, VERDICTS[fields["residuals"].verdict]]
    return Comparison(notes=tuple(notes), **fields)


def _scored(model: Filter, records: Sequence[Record]) -> tuple[list[Record], Run]:
    pieces, places = cut_at_gaps(records)
    if not pieces:
        raise ValueError("there are too few samples to score")
    return pieces, run_of(model, pieces, [scorable([model], len(x)) for x, _ in pieces], places)


def _without_false_inputs(model: Filter, records: list[Record]) -> tuple[list[Record], list[str]]:
    """With NaN for them, and a note. Gross inputs are false if the record is predicted far better without them."""
    suspects = [gross(x) for x, _ in records]
    calm = [Record(np.where(mask, np.nan, x), d) for (x, d), mask in zip(records, suspects, strict=True)]
    if not (any(mask.any() for mask in suspects) and cut_at_gaps(calm)[0]):
        return records, []
    # The targets may have gross values of their own, which would swamp the difference.
    judged = ([Record(x, np.where(gross(d), np.nan, d)) for x, d in each] for each in (records, calm))
    before, after = (_scored(model, each)[1] for each in judged)
    if (
        Scores.of(before.measured, before.predicted).shares < 4 * Scores.of(after.measured, after.predicted).shares
    ).all():
        return records, []
    at = in_words(where(list(map(rows_with, suspects))), len(records) > 1)
    return calm, [f"The input has outliers or markers of bad values at {at}. The record was cut there."]


def _without_false_targets(model: Filter, records: list[Record]) -> tuple[list[Record], list[str]]:
    """With NaN for them, and a note."""
    lost = [np.zeros(d.shape, bool) for _, d in records]
    for _ in range(2):  # gross values hide the others, and spoil the first state
        for (x, d), (index, start, stop) in zip(*cut_at_gaps(records), strict=True):
            mask = scorable([model], len(x))
            # The opening sets the state, so there it is judged by a run that knows nothing of its gross values.
            y = free_run(model, Record(x, np.where(gross(d), np.nan, d)), mask)
            lost[index][start:stop] |= gross(d) & (abs(d - y) > abs(d - np.nanmedian(d.real, axis=0)) / 2)
            lost[index][start:stop][mask] |= unexplained(d[mask], y[mask])
        if not any(mask.any() for mask in lost):
            return records, []
        records = [Record(x, np.where(mask, np.nan, d)) for (x, d), mask in zip(records, lost, strict=True)]
    at = in_words(where(list(map(rows_with, lost))), len(records) > 1)
    return records, [f"The target has outliers or markers of bad values at {at}, which were left out."]


def range_notes(model: Filter, records: Sequence[Record]) -> list[str]:
    watch = RangeWatch(model.input_range, np.iscomplexobj(records[0].x))
    for x, _ in records:
        watch.see(x)
    return [f"{note[0].upper()}{note[1:]}." for note in watch.notes(kept_names(model.labels, "input")) if watch.matters]


def run_of(model: Filter, pieces: Sequence[Record], masks: Sequence[Array], places: Sequence[Samples]) -> Run:
    pairs = [(record, mask) for record, mask in zip(pieces, masks, strict=True) if mask.any()]
    return Run(
        np.concatenate([np.roll(x, max(model.delay, 0), axis=0)[mask] for (x, _), mask in pairs]),
        np.concatenate([d[mask] for (_, d), mask in pairs]),
        np.concatenate([free_run(model, record, mask)[mask] for record, mask in pairs]),
        where(masks, places),
    )
