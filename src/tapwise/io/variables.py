"""The variables of MATLAB, HDF5 and NumPy files, as nested dicts, lists and arrays. Nothing is ever unpickled."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.io.packing import check_archive, check_unpacked, parsing


class Opaque:
    """Something that may hold numbers, but cannot be read."""


def load_npy(path: Path) -> dict[str, Any]:
    """Its one variable has no name, and stays on disk."""
    with parsing(path, "NPY"):
        return {"": np.lib.format.open_memmap(path, mode="r")}


def load_npz(path: Path) -> dict[str, Any]:
    with parsing(path, "NPZ"):
        check_archive(path)
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)


def load_mat(path: Path) -> dict[str, Any]:
    from scipy.io import matlab

    with parsing(path, "MAT"):
        version, _ = matlab.matfile_version(path)
        if version == 2:
            return load_hdf5(path)
        if version == 1:
            with path.open("rb") as file:
                check_unpacked(path, sum(_unpacked(part.getvalue()) for _, part in matlab.varmats_from_mat(file)))
        variables = matlab.loadmat(path, simplify_cells=True, spmatrix=False)
    return {name: _unwrapped(value) for name, value in variables.items() if not name.startswith("__")}


def _unpacked(file: bytes) -> int:
    """The size of a MAT file's one variable. If it is compressed, its first bytes say that."""
    order: Any = "little" if file[126:128] == b"IM" else "big"
    if int.from_bytes(file[128:132], order) != 15:
        return len(file)
    return int.from_bytes(zlib.decompressobj().decompress(file[136:4096], 8)[4:], order)


def _unwrapped(value: Any) -> Any:
    """SciPy leaves its own classes around objects, sparse matrices and structures in matrices of cells."""
    from scipy.io import matlab
    from scipy.sparse import issparse

    if isinstance(value, matlab.MatlabOpaque) or issparse(value):
        return Opaque()
    if isinstance(value, matlab.mat_struct):
        value = {name: field for name, field in vars(value).items() if not name.startswith("_")}
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = list(value.ravel("F"))
    if isinstance(value, dict):
        return {name: _unwrapped(field) for name, field in value.items()}
    return list(map(_unwrapped, value)) if isinstance(value, list) else value


def load_hdf5(path: Path) -> dict[str, Any]:
    """Attributes count as members, since they often hold the rate. MAT v7.3 is HDF5 with MATLAB's attributes."""
    import h5py

    size = 0

    def members(group: Any, holders: frozenset[Any]) -> Any:
        nonlocal size
        links = {name: group.get(name, getlink=True) for name in group if not name.startswith("#")}
        size += 4096 * len(links)  # Links can name one group over and over.
        found = {
            name: Opaque() if isinstance(link, h5py.ExternalLink) else load(group[name], holders)
            for name, link in links.items()
            if not isinstance(link, h5py.SoftLink)
        }
        if "MATLAB_class" in group.attrs and found and not any("MATLAB_class" in group[name].attrs for name in found):
            return [dict(zip(found, fields, strict=True)) for fields in zip(*found.values(), strict=True)]
        return settings(group) | found

    def settings(node: Any) -> dict[str, Any]:
        names = (name for name in node.attrs if not name.startswith(("MATLAB", "H5PATH", "DIMENSION", "REFERENCE")))
        return {name: value for name in names if np.size(value := node.attrs[name]) == 1}

    def load(node: Any, holders: frozenset[Any]) -> Any:
        nonlocal size
        size += getattr(node, "nbytes", 0) if getattr(node, "shape", None) else 0
        check_unpacked(path, size)
        if node in holders or isinstance(node, h5py.Datatype):
            return None
        if "MATLAB_object_decode" in node.attrs or "MATLAB_sparse" in node.attrs:
            return Opaque()
        if isinstance(node, h5py.Group):
            return members(node, holders | {node})
        if node.external or node.is_virtual:  # These would read other files.
            return Opaque()
        if node.attrs.get("MATLAB_empty") or node.attrs.get("MATLAB_class") in (b"char", "char"):
            return None
        values = np.asarray(node[()])
        if h5py.check_ref_dtype(node.dtype):
            size += 256 * values.size
            return [load(node.file[reference], holders | {node}) for reference in values.ravel() if reference]
        if values.dtype.names == ("real", "imag"):
            values = values["real"] + 1j * values["imag"]
        return {"": values.T if "MATLAB_class" in node.attrs else values} | settings(node)

    with parsing(path, "HDF5"), h5py.File(path, "r", locking=False) as file:
        return members(file, frozenset([file["/"]]))
