"""Saving, loading, copying and pickling, all by way of the contents of a model file."""

import copy
import dataclasses
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from tapwise.engine.checks import check_count
from tapwise.engine.settings import Settings
from tapwise.model.encoding import decode
from tapwise.runtime import model_file
from tapwise.runtime.migration import upgraded_contents
from tapwise.signals.checks import MOST_CHANNELS, PRECISIONS, Layout

PLAIN = ("about", "labels", "findings")  # entries that name no classes, whatever their keys look like
# What the contents of a damaged file can raise on their way in.
FAULTS = (ValueError, TypeError, IndexError, AttributeError, NotImplementedError, OverflowError, RecursionError)


class Stored(Settings):
    """What a model file can hold. A subclass extends `_export` and `_import`."""

    about: dict[str, Any]  # JSON values of the user's own, which tapwise only saves

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file from which `load` resumes. An existing file is replaced whole or not at all."""
        model_file.write(path, self._export())

    def _export(self) -> dict[str, Any]:
        """A copy of all that it is. Under "filter" is one with the same settings that has learned nothing."""
        return {"filter": dataclasses.replace(self), "about": copy.deepcopy(self.about)}  # type: ignore[type-var]

    def _import(self, contents: dict[str, Any]) -> None:
        """Take what `_export` gave. From a file, the contents also have its "version"."""
        self.about = dict(contents["about"])

    def _resume(self, contents: dict[str, Any]) -> None:
        """Build the live state, after `_import`, and copy the saved one in."""

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _unpickled, (type(self), self.settings(), {**self._export(), "filter": None})


def revived(contents: dict[str, Any]) -> Any:
    """The filter among these contents, with the rest of them copied in."""
    stored = contents["filter"]
    if not isinstance(stored, Stored):
        raise ValueError("it holds no filter")
    stored._import(contents)
    stored._resume(contents)
    return stored


def _unpickled(kind: type[Stored], settings: dict[str, Any], contents: dict[str, Any]) -> Any:
    return revived({**contents, "filter": kind(**settings)})


def loaded(path: str | os.PathLike[str]) -> Any:
    contents = model_file.read(path)
    try:
        contents = upgraded_contents(contents)
        plain = {name: contents.pop(name) for name in PLAIN if name in contents}
        return revived(decode(contents) | plain)
    except KeyError as error:
        raise ValueError(f"cannot load {path}: it lacks {error}") from error
    except FAULTS as error:
        raise ValueError(f"cannot load {path}: {error}") from error


def described_layout(layout: Layout) -> dict[str, Any]:
    return {**layout._asdict(), "dtype": layout.dtype.name}


def restored_layout(layout: dict[str, Any]) -> Layout:
    for name in ("inputs", "outputs"):
        check_count(name, layout[name], 1, MOST_CHANNELS)
    return Layout(PRECISIONS[np.dtype(layout["dtype"])], layout["inputs"], layout["outputs"], bool(layout["flat"]))
