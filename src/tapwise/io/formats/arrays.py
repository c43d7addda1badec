"""Columns from the variables of MATLAB, HDF5, NumPy and Parquet files, and from DataFrames."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.io.blocks import Stored
from tapwise.io.columns import ISO_DATE, Column, Contents, Kind, double
from tapwise.io.formats.packing import parsing
from tapwise.io.formats.variables import Opaque, Unread, load_hdf5, load_mat, load_npy, load_npz, load_parquet, plain
from tapwise.io.names import is_setting
from tapwise.io.reading import Reading

LOADERS = {".mat": load_mat, ".npy": load_npy, ".npz": load_npz, ".parquet": load_parquet, ".pq": load_parquet}
NUMBERS = "biufcmM"
KINDS: dict[str, Kind] = {"M": "date", "m": "duration", "b": "switch"}

Array = np.ndarray | Unread


def read_arrays(path: Path, reading: Reading) -> Contents:
    return _contents(path, list(leaves(LOADERS.get(path.suffix.lower(), load_hdf5)(path))))


def read_frame(table: Any) -> Contents:
    """From pandas or Polars. An index comes first, as it would in a file, unless it only numbers the rows."""
    if hasattr(table, "get_column"):
        return _contents("the table", [(series.name, plain(series)) for series in table.iter_columns()])
    table = table.to_frame() if table.ndim == 1 else table
    levels = [table.index.get_level_values(at) for at in range(table.index.nlevels)]
    index = [(level.name or "index", level) for level in levels if level.name or level.dtype.kind != "i"]
    return _contents("the table", [(str(name), plain(series)) for name, series in [*index, *table.items()]])


def _contents(origin: object, found: Sequence[tuple[str, Array | None]]) -> Contents:
    contents = Contents([], subtype="FLOAT")
    lengths = {max(array.shape, default=1) for _, array in found if array is not None and array.dtype.kind in NUMBERS}
    for name, array in found:
        if array is None:
            contents.notes.append(f"{name or 'its array'} is left out, since it is no plain vector or matrix")
        elif (size := math.prod(array.shape)) > 1 and array.dtype.kind in NUMBERS:
            contents.columns += _columns(origin, name, array)
            contents.subtype *= array.dtype.char in "fF"
        elif array.dtype.kind in NUMBERS:
            contents.settings[name] = float(double(np.asarray(array[()])).real.flat[0])
        elif size > 1 and size in (lengths or [size]):  # Dates or tags, with one for each sample.
            from tapwise.io.formats.cells import parsed

            contents.columns.append(parsed(name, array[()].ravel()))
    if unused := [name for name in contents.settings if not is_setting(name)]:
        contents.remarks.append(f"single numbers are not signals: {', '.join(unused[:8])}{', ...' * bool(unused[8:])}")
    return contents


def _columns(origin: object, name: str, array: Array) -> list[Column]:
    """The longest axis is time."""
    time = int(np.argmax(array.shape))
    length = array.shape[time]
    width = math.prod(array.shape) // length

    def read(channel: int, start: int, stop: int) -> np.ndarray:
        index = tuple(slice(start, stop) if axis == time else channel % size for axis, size in enumerate(array.shape))
        with parsing(origin):
            return double(array[index])

    labels = [name] if name and width == 1 else [f"{name or 'column'} {at + 1}" for at in range(width)]
    kind, unit = KINDS.get(array.dtype.kind, "number"), getattr(array, "unit", "")
    group, form = name if width > 1 else None, ISO_DATE * (kind == "date")
    return [
        Column(label, Stored(length, partial(read, at)), kind, unit, group, form) for at, label in enumerate(labels)
    ]


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Array | None]]:
    """Each scalar, vector and matrix under a name like run(2).u, and None for other numbers."""
    if isinstance(value, Array) and value.dtype.names:
        value = {field: _field(value, field) for field in value.dtype.names}
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        value = np.array(value)
    if isinstance(value, list) and value:
        rows: list[dict[str, Any]] = [dict(leaves(item)) for item in value]
        are_scalars = all(each is not None and math.prod(each.shape) == 1 for row in rows for each in row.values())
        if are_scalars and all(row.keys() == rows[0].keys() for row in rows):  # An item for each sample.
            value = {field: np.array([np.ravel(row[field][()])[0] for row in rows]) for field in rows[0]}
        else:
            for at, row in enumerate(rows):
                yield from ((_joined(f"{name}({at + 1})" if rows[1:] else name, key), row[key]) for key in row)
    if isinstance(value, dict):
        for field, item in value.items():
            yield from leaves(item, _joined(name, field))
    elif isinstance(value, Opaque):
        yield name, None
    elif isinstance(value, Array | np.generic | int | float | complex):
        array = value if isinstance(value, Unread) else np.asarray(value)
        if math.prod(array.shape):
            yield name, array if sum(size > 1 for size in array.shape) <= 2 else None


def _field(array: Array, field: str) -> Array:
    if isinstance(array, np.ndarray) or array.dtype[field].shape:
        return array[()][field]
    return Unread(array.shape, array.dtype[field], lambda index: array[index][field])


def _joined(holder: str, field: str) -> str:
    return holder + field if field.startswith("(") else ".".join(filter(None, (holder, field)))
