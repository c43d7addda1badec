"""The command that reports on a saved model, or on a file of signals."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tapwise.cli.delivery import Delivery
from tapwise.cli.options import Json, Plot, check_outputs, load_filter, may_be_model, reads_signals

if TYPE_CHECKING:
    from tapwise.filters.base import Filter
    from tapwise.io.reading import Reading


@reads_signals
def show(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A saved model, or a file of signals.")],
    plot: Plot = None,
    as_json: Json = False,
    *,
    reading: "Reading",
) -> None:
    """Describe a saved model, or a file of signals.

    A model has its settings and any scores. --plot draws its filters and curves, and --json lists them as arrays.
    A file of signals has its columns with their roles and units, its rate, its records and its missing values.
    """
    check_outputs([file], plot=plot)
    if may_be_model(file):
        with Delivery() as delivery:
            present(load_filter(file), plot, as_json, delivery)
    elif plot or as_json:
        raise ValueError(f"{file} is not a tapwise model, which --plot and --json need")
    else:
        from tapwise.io.recording import describe

        print(describe(file, reading))


def present(model: "Filter", plot: Path | None, as_json: bool, delivery: Delivery) -> None:
    from tapwise.io.images import save_figure
    from tapwise.report import figure, table
    from tapwise.report.view import View

    seen = View.of(model.freeze())
    if plot:
        with delivery.attempt(plot):
            save_figure(figure.model_figure(seen), plot)
    if as_json:
        print(json.dumps(seen.as_json(), allow_nan=False))
    else:
        table.print_view(seen)
