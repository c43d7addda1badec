"""The command that reports on a saved model."""

import json
from pathlib import Path
from typing import Any

from tapwise.cli.options import Json, Model, Plot, check_outputs


def show(model: Model, plot: Plot = None, as_json: Json = False) -> None:
    """Describe a saved model.

    Gives its settings and any scores. --plot draws its filters and curves, and --json lists them as arrays.
    """
    check_outputs([model], plot=plot)

    from tapwise.filters.base import load

    present(load(model), plot, as_json)


def present(model: Any, plot: Path | None, as_json: bool) -> None:
    from tapwise.identification import view
    from tapwise.io.images import save_figure
    from tapwise.report import figure, table

    seen = view.view_of(model, model.about)
    if plot:
        save_figure(figure.model_figure(seen), plot)
    if as_json:
        print(json.dumps(view.as_json(seen), allow_nan=False))
    else:
        table.print_view(seen)
