"""MATLAB and NumPy files. Nothing is ever unpickled."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.io.source import BLOCK, HEAD, Column, Source


def load(path: Path) -> Mapping[str, Any]:
    """The file's variables. An NPY file has one, without a name, which stays on disk."""
    try:
        if path.suffix.lower() == ".mat":
            from scipy.io import loadmat

            return loadmat(path, simplify_cells=True)
        if path.suffix.lower() == ".npy":
            return {"": np.lib.format.open_memmap(path, mode="r")}
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except NotImplementedError as error:
        raise ValueError(f"{path} is a v7.3 MAT file: in MATLAB, save it again with save(name, '-v7')") from error
    except Exception as error:  # On damaged files these parsers raise a dozen kinds.
        raise ValueError(f"cannot read {path} as {path.suffix[1:].upper()}: {error}") from error


def numeric_arrays(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Scalars, vectors and (samples, channels) matrices, with those inside structures."""
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.names:
            value = {field: value[field] for field in value.dtype.names}
        if isinstance(value, dict):
            yield from numeric_arrays(value, f"{prefix}{name}." if name else prefix)
        elif isinstance(value, np.ndarray | int | float) and not name.startswith("__"):
            array = np.squeeze(value)
            if array.dtype.kind in "biufc" and array.size and array.ndim <= 2:
                yield prefix + name, array.T if array.ndim == 2 and len(array) < array.shape[1] else array


def double(values: np.ndarray) -> np.ndarray:
    return np.array(values, dtype=complex if np.iscomplexobj(values) else float)


class Arrays(Source):
    def __init__(self, path: Path) -> None:
        self.arrays = dict(numeric_arrays(load(path)))
        self.places: list[tuple[str, int]] = []
        columns, scalars = {}, {}
        for name, array in self.arrays.items():
            if array.ndim == 0:
                scalars[name] = float(array.real)
                continue
            for at, vector in enumerate(array.reshape(len(array), -1).T):
                label = name if name and array.ndim == 1 else f"{name or 'column'} {at + 1}"
                columns[len(self.places)] = Column(label, double(vector[:HEAD]), len(array), name)
                self.places.append((name, at))
        self.is_single = all(array.dtype.char in "fF" for array in self.arrays.values() if array.ndim)
        super().__init__(path, columns, scalars)

    def chunks(self, positions: Sequence[int]) -> Iterator[np.ndarray]:
        places = [self.places[at] for at in positions]
        arrays = self.arrays
        for start in range(0, len(arrays[places[0][0]]), BLOCK):
            if self.path.suffix.lower() == ".npy":  # Map it anew, or the pages already read stay in memory.
                arrays = dict(numeric_arrays(load(self.path)))
            parts = [(arrays[name][start : start + BLOCK], at) for name, at in places]
            yield double(np.column_stack([part.reshape(len(part), -1)[:, at] for part, at in parts]))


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
