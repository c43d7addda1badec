"""The two papers' experiments, by name."""

import os
from collections.abc import Callable
from pathlib import Path

from tapwise.engine.checks import check_choice, check_number
from tapwise.experiments import fir_synapses, log_filter
from tapwise.experiments.studies import Reproduction, Table
from tapwise.io.atomic import replacing

PAPERS = {"fir-synapses": fir_synapses.reproduce, "log-filter": log_filter.reproduce}


def reproduce(
    name: str, folder: str | os.PathLike[str], progress: Callable[[float], None] | None = None, *, effort: float = 1.0
) -> list[Table]:
    """Run a paper's experiments, draw its figures as PNG files, and return its tables.

    Args:
        name: "fir-synapses" (Birkett and Goubran) or "log-filter" (Rakijas and Bershad).
        folder: Made if need be. It also receives the tables, as `name`.md.
        progress: Called with the share of the trials that is done, from 0 to 1.
        effort: Multiplies every number of trials, by at most 100.
    """
    check_choice("name", name, PAPERS)
    check_number("effort", effort, 0, 100, "(]")
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder {folder}: {error.strerror}") from error
    with replacing(Path(folder, f"{name}.md")) as report:  # first, so that a read-only folder fails at once
        tables = PAPERS[name](Reproduction(Path(folder), progress or (lambda share: None), effort))
        report.write_text("\n".join(table.markdown() for table in tables), encoding="utf-8")
    return tables
