"""A model's report on the terminal."""

from collections.abc import Sequence
from typing import IO, Any

from tapwise.report.text import printable
from tapwise.report.view import Scores, View


def print_view(view: View, file: IO[str] | None = None) -> None:
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Column, Table

    console = Console(file=file, markup=False, emoji=False, highlight=False)
    console.print(view.name, style="bold")
    facts = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    for name, value in view.facts.items():
        facts.add_row(name, printable(value))
    console.print(Padding.indent(facts, 2))
    if view.scores:
        console.print(score_table(view.scores, view.model.targets))
        for note in view.scores.notes:
            console.print(printable(note), soft_wrap=True)


def score_table(scores: Scores, names: Sequence[str]) -> Any:
    from rich import box
    from rich.table import Column, Table

    numbers = (Column(heading, justify="right") for heading in (f"error {scores.measure}", "RMSE", "fit", "parameters"))
    table, targets = Table("model", *numbers, box=box.SIMPLE_HEAD), target_rows(scores.targets, names)
    own = targets.pop()[1:] if len(targets) == 1 else ["", ""]
    name = "chosen" if scores.rivalled else "linear"
    table.add_row(name, f"{scores.error_db:.2f} dB", *own, f"{scores.parameters:,}", style="bold")
    for target, *figures in targets:
        table.add_row(f"  {target}", "", *figures, "")
    if scores.rivalled:
        table.add_row("linear", f"{scores.linear_error_db:.2f} dB", "", "", f"{scores.linear_parameters:,}")
    return table


def target_rows(targets: Sequence[tuple[float, float]], names: Sequence[str]) -> list[list[str]]:
    """The name, rms error and fit of each target."""
    return [
        [printable(names[k]) if names[k:] else f"target {k + 1}", f"{rmse:.4g}", f"{fit:.2f}%"]
        for k, (rmse, fit) in enumerate(targets)
    ]
