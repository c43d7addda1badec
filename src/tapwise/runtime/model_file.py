"""Model files: versioned JSON that holds numbers and the names of classes, and never code."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.engine.arrays import State
from tapwise.io.atomic import replacing
from tapwise.model.encoding import encode

FORMAT, VERSION = "tapwise model", 3
LARGEST_FILE = 2 << 30


def snapshot(state: State) -> State:
    """A copy of a live state, without its empty parts."""
    copies = {name: snapshot(item) if isinstance(item, dict) else np.array(item) for name, item in state.items()}
    return {name: item for name, item in copies.items() if (item if isinstance(item, dict) else item.size)}


def restore(state: State, saved: State) -> None:
    """Copy saved numbers into a live state."""
    for name, target in state.items():
        if isinstance(target, dict):
            restore(target, saved.get(name, {}))
        elif target.size:
            values = np.asarray(saved[name])
            if values.shape != target.shape or not np.can_cast(values.dtype, target.dtype, "same_kind"):
                raise ValueError(f"{name!r} should be {target.dtype} of shape {target.shape}")
            with np.errstate(over="ignore"):
                target[...] = values
            if not np.isfinite(target).all():
                raise ValueError(f"{name!r} is not finite")


def write(path: str | os.PathLike[str], contents: dict[str, Any]) -> None:
    try:
        text = json.dumps({"format": FORMAT, "version": VERSION, **encode(contents, pack=True)}, allow_nan=False)
    except TypeError as error:
        raise ValueError(f"about must hold JSON values only: {error}") from error
    with replacing(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The file's contents, still encoded."""
    try:
        if Path(path).stat().st_size > LARGEST_FILE:
            raise ValueError(f"it is larger than {LARGEST_FILE >> 30} GiB")
        contents = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a tapwise model, or is cut short: {error}") from error
    if not isinstance(contents, dict) or contents.get("format") != FORMAT:
        raise ValueError(f"{path} is JSON, but not a tapwise model")
    if contents.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} has format version {contents.get('version')!r}; this one reads 1 to {VERSION}. Upgrade tapwise"
        )
    return contents
