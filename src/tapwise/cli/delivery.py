"""Handing over finished work, so that one output that fails does not cost the others."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tapwise.cli.terminal import note

if TYPE_CHECKING:
    from tapwise.filters.base import Filter


class Delivery:
    """Within it, each `attempt` may fail alone. The faults are raised together at its end."""

    def __enter__(self) -> "Delivery":
        self.faults: list[str] = []
        return self

    def __exit__(self, kind: type | None, *details: object) -> None:
        if self.faults and not kind:
            raise ValueError("; ".join(self.faults))

    @contextmanager
    def attempt(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
            self.faults.append(text if text.startswith("cannot write") else f"cannot write {path}: {text}")

    def save(self, model: "Filter", path: Path | None) -> None:
        """A model that cannot go where it was asked to goes to the temporary folder."""
        if path is None:
            return
        with self.attempt(path):
            model.save(path)
            return
        with self.attempt(Path(tempfile.gettempdir())):
            rescued = Path(tempfile.mkdtemp(prefix="tapwise-"), path.name)
            model.save(rescued)
            note([f"the model is saved as {rescued} instead"])
