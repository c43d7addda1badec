"""Progress bars. They show only on a terminal, on standard error, and vanish when done."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def _bar(activity: str, total: float | None, amount: str, wanted: bool = True) -> Iterator[Callable[..., Any]]:
    if not (wanted and sys.stderr.isatty()):
        yield lambda **change: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    with Progress(
        activity, BarColumn(), amount, TimeRemainingColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task(activity, total=total)
        yield lambda **change: bar.update(task, **change)


@contextmanager
def sample_bar(activity: str, samples: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that adds to the samples done. Their number may be unknown."""
    with _bar(activity, samples, "{task.completed:,.0f} samples") as update:
        yield lambda done: update(advance=done)


@contextmanager
def share_bar(activity: str, whole: float = 1.0, wanted: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes how much of the whole is done."""
    with _bar(activity, whole, "{task.percentage:.0f}%", wanted) as update:
        yield lambda share: update(completed=share)
