"""The command that scores a saved model on a record."""

import json
from typing import TYPE_CHECKING

from tapwise.cli.delivery import Delivery
from tapwise.cli.options import Files, Input, Json, Model, Plot, Target, check_outputs, load_filter, reads_signals
from tapwise.cli.terminal import note

if TYPE_CHECKING:
    from tapwise.io.source import Reading


@reads_signals
def compare(
    model: Model,
    files: Files,
    input: Input = None,
    target: Target = None,
    plot: Plot = None,
    as_json: Json = False,
    *,
    reading: "Reading",
) -> None:
    """Score a saved model on a record.

    Gives the error of its free run, and says whether what is left is noise or unmodelled.
    --plot draws the prediction, and the error's correlations against their bounds.
    """
    check_outputs([model, *files], plot=plot)

    from tapwise.cli.models import check_suits
    from tapwise.cli.records import names_for, open_records, resampled
    from tapwise.identification import comparison
    from tapwise.report.table import target_rows
    from tapwise.report.text import printable

    loaded = load_filter(model)
    names = names_for(loaded, files, input, target, reading)
    pairs = [resampled(pair, loaded.freeze().rate) for pair in open_records(files, *names, reading)]
    for pair in pairs:
        check_suits(loaded, pair.input, pair.target)
    records = [record for pair in pairs for record in pair.records()]
    note(text for pair in pairs for text in pair.notes)
    found = comparison.compare(loaded, records=records)
    with Delivery() as delivery:
        if plot:
            with delivery.attempt(plot):
                found.plot(plot, pairs[0].rate)
        if as_json:
            print(json.dumps(found.summary(), allow_nan=False))
            return
        print(f"Error {found.error_db:.2f} dB about the mean")
        targets = list(zip(found.rmse, found.fit_percent, strict=True))
        for name, rmse, fit in target_rows(targets, pairs[0].target.names):
            print(f"  {name}: RMSE {rmse}, fit {fit}")
        print(*map(printable, found.notes), sep="\n")
