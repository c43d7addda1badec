"""The command that reports on a saved model."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from tapwise.cli.delivery import Delivery
from tapwise.cli.options import Json, Model, Plot, check_outputs

if TYPE_CHECKING:
    from tapwise.filters.base import Filter


def show(model: Model, plot: Plot = None, as_json: Json = False) -> None:
    """Describe a saved model.

    Gives its settings and any scores. --plot draws its filters and curves, and --json lists them as arrays.
    """
    check_outputs([model], plot=plot)

    from tapwise.filters.base import load

    with Delivery() as delivery:
        present(load(model), plot, as_json, delivery)


def present(model: "Filter", plot: Path | None, as_json: bool, delivery: Delivery) -> None:
    from tapwise.io.images import save_figure
    from tapwise.report import figure, table
    from tapwise.report.view import View

    seen = View.of(model.freeze(), model.about)
    if plot:
        with delivery.attempt(plot):
            save_figure(figure.model_figure(seen), plot)
    if as_json:
        print(json.dumps(seen.as_json(), allow_nan=False))
    else:
        table.print_view(seen)
