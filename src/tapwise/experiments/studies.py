"""What the reproductions share: running their ensembles, their tables, and saving their figures."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.experiments.accumulator import Ensemble
from tapwise.experiments.ensembles import ensemble
from tapwise.experiments.plants import Plant
from tapwise.experiments.trials import Subject
from tapwise.io.images import save_figure

FEWEST_TRIALS = 4


class Quartiles(NamedTuple):
    """A median and its quartiles. inf is a time that was not reached."""

    median: float
    lower: float
    upper: float


class Table(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[Any, ...]]  # of text, numbers, `Quartiles`s and None
    note: str = ""

    def text(self) -> list[list[str]]:
        """The rows, rounded for reading."""
        return [[_text(cell) for cell in row] for row in self.rows]

    def markdown(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *self.text()]
        grid = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"## {self.title}\n\n{grid}" + (f"\n{self.note}\n" if self.note else "")


def _text(cell: Any) -> str:
    if isinstance(cell, Quartiles):
        return "{} [{}, {}]".format(*map(_text, cell))
    if isinstance(cell, float):
        return "never" if cell == math.inf else f"{cell:.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
    return "" if cell is None else str(cell)


def quartiles(values: Array) -> Quartiles:
    """Of one or more values. It never interpolates, since a value may be infinite."""
    return Quartiles(*np.quantile(values, [0.5, 0.25, 0.75], method="inverted_cdf").tolist())


class Study(NamedTuple):
    """An ensemble that is yet to be run."""

    filter: Subject
    plant: Plant
    trials: int
    samples: int
    options: dict[str, Any]
    cost: float = 1.0  # of a sample, relative to the other studies', so that progress is even


@dataclass(frozen=True)
class Reproduction:
    folder: Path
    progress: Callable[[float], None]
    effort: float

    def run(self, studies: Mapping[Any, Study]) -> dict[Any, Ensemble]:
        work = np.cumsum([0] + [study.trials * study.samples * study.cost for study in studies.values()])
        results = {}
        for (name, study), start, end in zip(studies.items(), work / work[-1], work[1:] / work[-1], strict=False):

            def advance(done: int, total: int, start: float = start, end: float = end) -> None:
                self.progress(float(np.interp(done, (0, total), (start, end))))

            trials = max(math.ceil(study.trials * self.effort), FEWEST_TRIALS)
            results[name] = ensemble(
                study.filter, study.plant, trials=trials, samples=study.samples, progress=advance, **study.options
            )
        return results

    @contextmanager
    def figure(self, name: str, title: str, panels: int = 1, sharey: bool = False) -> Iterator[list[Any]]:
        """Yield a row of axes, then save them as `name`.png."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(2.6 + 3.6 * panels, 3.9), dpi=100, layout="constrained")
        figure.suptitle(title, fontsize=11)
        axes = list(figure.subplots(1, panels, sharey=sharey, squeeze=False)[0])
        for panel in axes:
            panel.grid(color="0.9")
            panel.set_axisbelow(True)
        yield axes
        save_figure(figure, self.folder / f"{name}.png")
