"""A model's report on the terminal."""

from typing import Any

from tapwise.report.text import printable
from tapwise.report.view import Scores, View


def print_view(view: View) -> None:
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Column, Table

    console = Console(markup=False, emoji=False, highlight=False)
    console.print(view.name, style="bold")
    facts = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    for name, value in view.facts.items():
        facts.add_row(name, printable(value))
    console.print(Padding.indent(facts, 2))
    if view.scores:
        console.print(_score_table(view.scores))
        for note in view.scores.notes:
            console.print(printable(note), soft_wrap=True)


def _score_table(scores: Scores) -> Any:
    from rich import box
    from rich.table import Column, Table

    numbers = (Column(heading, justify="right") for heading in ("NMSE, not fitted", "parameters"))
    table = Table("model", *numbers, box=box.SIMPLE_HEAD)
    if scores.nonlinear:
        table.add_row("nonlinear", f"{scores.nmse_db:.2f} dB", f"{scores.parameters:,}", style="bold")
    table.add_row("linear", f"{scores.linear_nmse_db:.2f} dB", f"{scores.linear_parameters:,}")
    if scores.constant_nmse_db < -1 or not scores.learned:  # an offset flatters every score
        table.add_row("a constant", f"{scores.constant_nmse_db:.2f} dB", "")
    return table
