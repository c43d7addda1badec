"""The command that repeats a paper's experiments."""

from pathlib import Path
from typing import Annotated

import typer


def reproduce(
    name: Annotated[str, typer.Argument(help="fir-synapses or log-filter.")],
    folder: Annotated[Path, typer.Option("--output", "-o", help="The folder for the figures and tables.")],
    effort: Annotated[float, typer.Option(help="Multiplies every number of trials.")] = 1.0,
) -> None:
    """Repeat a paper's experiments: draw its figures, and print its numbers beside ours."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from tapwise import experiments
    from tapwise.report.progress import share_bar
    from tapwise.report.text import printable

    with share_bar("Running trials") as report:
        tables = experiments.reproduce(name, folder, report, effort=effort)

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 140
    for table in tables:
        columns = (Column(heading, overflow="fold") for heading in table.columns)
        drawn = Table(*columns, title=table.title, caption=table.note, box=box.SIMPLE_HEAD, collapse_padding=True)
        for row in table.text():
            drawn.add_row(*row)
        console.print(drawn, "")
    console.print(f"The figures and tables are in {printable(str(folder))}", soft_wrap=True)
