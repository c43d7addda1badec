"""Signals among the variables of MATLAB, HDF5 and NumPy files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.io.blocks import BLOCK
from tapwise.io.columns import HEAD, Column
from tapwise.io.dates import Calendar
from tapwise.io.names import is_setting
from tapwise.io.source import Reading, Source
from tapwise.io.variables import Opaque


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, np.ndarray | None]]:
    """Each scalar, vector and (samples, channels) matrix under a name like run(2).u; None for other numbers."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, list) and value:
        rows = [dict(leaves(item)) for item in value]
        if all(
            row.keys() == rows[0].keys() and all(a is not None and not a.ndim for a in row.values()) for row in rows
        ):
            value = {field: np.array([row[field] for row in rows]) for field in rows[0]}  # An item for each sample.
        else:
            for at, row in enumerate(rows):
                yield from ((_joined(f"{name}({at + 1})" if rows[1:] else name, key), row[key]) for key in row)
    if isinstance(value, dict):
        for field, item in value.items():
            yield from leaves(item, _joined(name, field))
    elif isinstance(value, Opaque):
        yield name, None
    elif isinstance(value, np.ndarray | np.generic | int | float | complex):
        array = np.squeeze(np.asarray(value))
        if array.dtype.kind in "biufcmM" and array.size:
            is_wide = array.ndim == 2 and len(array) < array.shape[1]
            yield name, None if array.ndim > 2 else array.T if is_wide else array


def _joined(holder: str, field: str) -> str:
    return holder + field if field.startswith("(") else ".".join(filter(None, (holder, field)))


def double(values: np.ndarray) -> np.ndarray:
    """Dates and durations become seconds."""
    if values.dtype.kind in "mM":
        return (values - values.dtype.type(0, "s")) / np.timedelta64(1, "s")
    return np.array(values, dtype=complex if np.iscomplexobj(values) else float)


class Arrays(Source):
    def __init__(self, path: Path, reading: Reading, load: Callable[[Path], Any], is_mapped: bool = False) -> None:
        """`load` gives the variables. If they are mapped, it is called for each block, so that no pages stay."""
        self.load, self.is_mapped = load, is_mapped
        found = dict(leaves(load(path)))
        self.arrays = {name: array for name, array in found.items() if array is not None}
        self.places: list[tuple[str, int]] = []
        columns, scalars = {}, {}
        for name, array in self.arrays.items():
            if array.ndim == 0 or (is_setting(name) and (array == array.flat[0]).all()):
                scalars[name] = float(double(array).real.flat[0])
                continue
            calendars = (Calendar(),) * (array.dtype.kind == "M")
            for at, vector in enumerate(array.reshape(len(array), -1).T):
                label = name if name and array.ndim == 1 else f"{name or 'column'} {at + 1}"
                columns[len(self.places)] = Column(label, double(vector[:HEAD]), len(array), name, calendars)
                self.places.append((name, at))
        self.is_single = all(self.arrays[name].dtype.char in "fF" for name, _ in self.places)
        notes = [
            f"{path}: {name or 'its array'} is left out: it is an object, sparse, or of more than two dimensions, "
            "so save its samples as plain vectors"
            for name in found
            if name not in self.arrays
        ]
        super().__init__(path, columns, scalars, reading, notes)
        if unused := [name for name in scalars if not is_setting(name)]:
            self.remarks.append(
                f"{path}: single numbers are not signals: {', '.join(unused[:8])}{', ...' * bool(unused[8:])}"
            )

    def chunks(self, positions: Sequence[int]) -> Iterator[np.ndarray]:
        places = [self.places[at] for at in positions]
        for start in range(0, len(self.arrays[places[0][0]]), BLOCK):
            arrays: Any = dict(leaves(self.load(self.path))) if self.is_mapped else self.arrays
            parts = [(arrays[name][start : start + BLOCK], at) for name, at in places]
            yield np.column_stack([double(part.reshape(len(part), -1)[:, at]) for part, at in parts])


def write_npy(path: Path, blocks: Iterable[np.ndarray], shape: tuple[int, int], dtype: np.dtype) -> None:
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape if shape[1] > 1 else shape[:1]}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(block.astype(dtype).tobytes())


def write_variables(path: Path, variables: dict[str, Any]) -> None:
    with path.open("wb") as file:
        if path.suffix.lower() == ".npz":
            np.savez(file, **variables)
        else:
            from scipy.io import savemat

            savemat(file, variables, oned_as="column")
