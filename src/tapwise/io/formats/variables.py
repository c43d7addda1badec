"""The variables of MATLAB, HDF5, NumPy and Parquet files, as nested dicts, lists and arrays. None is unpickled."""

import math
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from tapwise.io.formats.packing import Allowance

MATLAB_NUMBERS = {"double": "f8", "single": "f4", "logical": "?"} | {
    f"{sign}int{bits}": "f8" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


@dataclass(frozen=True)
class Unread:
    """An array that stays in its file until it is indexed."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Any], np.ndarray]
    unit: str = ""

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.read(index)


class Opaque:
    """Something that may hold numbers, but cannot be read."""


def _size(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """The bytes that an array takes once its numbers are double."""
    return math.prod(shape) * max(8 * len(dtype.names or [0]), dtype.itemsize)


def _read_whole(shape: tuple[int, ...], dtype: np.dtype, load: Callable[[], Any], allowance: Allowance) -> Unread:
    """For formats that cannot read a part of an array."""

    @cache
    def whole() -> np.ndarray:
        allowance.spend(_size(shape, dtype))
        return load()

    return Unread(shape, dtype, lambda index: whole()[index])


def load_npy(path: Path) -> dict[str, Any]:
    """Its one variable has no name. It is mapped anew for each block, so that no pages stay."""
    mapped = partial(npy.open_memmap, path, mode="r")
    return {"": Unread(mapped().shape, mapped().dtype, lambda index: mapped()[index])}


def load_npz(path: Path) -> dict[str, Any]:
    def load(name: str) -> np.ndarray:
        with zipfile.ZipFile(path) as archive, archive.open(name) as file:
            return npy.read_array(file, allow_pickle=False)

    variables, allowance = {}, Allowance(path)
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:
                is_first = npy.read_magic(file) == (1, 0)
                shape, _, dtype = npy.read_array_header_1_0(file) if is_first else npy.read_array_header_2_0(file)
            variable = Opaque() if dtype.hasobject else _read_whole(shape, dtype, partial(load, name), allowance)
            variables[name.removesuffix(".npy")] = variable
    return variables


def load_parquet(path: Path) -> dict[str, Any]:
    try:
        from pyarrow import nulls, parquet, types
    except ImportError:
        raise ValueError('Parquet needs Arrow: pip install "tapwise[parquet]"') from None

    def load(name: str) -> np.ndarray:
        return plain(parquet.read_table(path, columns=[name])[0].to_pandas())

    variables: dict[str, Any] = {}
    shape, allowance = (parquet.read_metadata(path).num_rows,), Allowance(path)
    for field in parquet.read_schema(path):
        dtype = plain(nulls(2, field.type).to_pandas()).dtype
        variable = _read_whole(shape, dtype, partial(load, field.name), allowance)
        variables[field.name] = Opaque() if types.is_nested(field.type) else variable
    return variables


def plain(series: Any) -> np.ndarray:
    """A Series or Index in NumPy's own types, where it has one. Dates with a zone are in UTC."""
    if str(series.dtype).startswith("period"):
        series = getattr(series, "dt", series).to_timestamp()
    if getattr(series.dtype, "tz", None):
        series = getattr(series, "dt", series).tz_convert(None)
    return np.asarray(series)


def load_mat(path: Path) -> dict[str, Any]:
    """Each variable by itself, so that text which SciPy cannot decode costs no other."""
    from scipy.io import matlab

    def load(name: str, **options: Any) -> Any:
        return matlab.loadmat(path, variable_names=[name], spmatrix=False, **options)[name]

    version, _ = matlab.matfile_version(path)
    if version == 2:
        return load_hdf5(path)
    variables: dict[str, Any] = {}
    allowance = Allowance(path)
    for name, shape, kind in matlab.whosmat(path):
        if kind in MATLAB_NUMBERS and not name.startswith("__"):
            variables[name] = _read_whole(shape, np.dtype(MATLAB_NUMBERS[kind]), partial(load, name), allowance)
        elif kind != "char" and not name.startswith("__"):
            variables[name] = Opaque()
    if version == 1 and any(isinstance(variable, Opaque) for variable in variables.values()):
        with path.open("rb") as file:
            for name, part in matlab.varmats_from_mat(file):
                if isinstance(variables.get(name), Opaque):
                    allowance.spend(_unpacked(part.getvalue()))
                    with suppress(TypeError, UnicodeError):
                        variables[name] = _unwrapped(load(name, simplify_cells=True))
    return variables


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

    allowance = Allowance(path)

    def members(group: Any, holders: frozenset[Any]) -> Any:
        links = {name: group.get(name, getlink=True) for name in group if not name.startswith("#")}
        allowance.spend(4096 * len(links))  # Links can name one group over and over.
        found = {
            name: Opaque() if isinstance(link, h5py.ExternalLink) else load(group[name], holders)
            for name, link in links.items()
            if not isinstance(link, h5py.SoftLink)
        }
        if "MATLAB_class" in group.attrs and found and not any("MATLAB_class" in group[name].attrs for name in found):
            return [dict(zip(found, fields, strict=True)) for fields in zip(*found.values(), strict=True)]
        return _attributes(group) | found

    def load(node: Any, holders: frozenset[Any]) -> Any:
        if node in holders or isinstance(node, h5py.Datatype):
            return None
        if "MATLAB_object_decode" in node.attrs or "MATLAB_sparse" in node.attrs:
            return Opaque()
        if isinstance(node, h5py.Group):
            return members(node, holders | {node})
        if node.external or node.is_virtual:  # These would read other files.
            return Opaque()
        if node.shape is None or node.attrs.get("MATLAB_empty") or node.attrs.get("MATLAB_class") in (b"char", "char"):
            return None
        if h5py.check_ref_dtype(node.dtype):
            allowance.spend(256 * node.size)
            return [load(node.file[reference], holders | {node}) for reference in node[()].ravel() if reference]
        attributes = _attributes(node)
        dataset = _dataset(path, node, attributes, allowance)
        if "MATLAB_class" in node.attrs and len(set(node.shape)) == 1:  # Its axes are reversed, and none is longer.
            return dataset[()].T
        return {"": dataset} | attributes

    with h5py.File(path, "r", locking=False) as file:
        return members(file, frozenset([file["/"]]))


def _attributes(node: Any) -> dict[str, Any]:
    """Those of one value. Some, like PyTables' flags, are of types that h5py cannot read."""
    found = {}
    for name in node.attrs:
        with suppress(OSError, TypeError):
            if not name.startswith(("MATLAB", "H5PATH", "DIMENSION", "REFERENCE")) and np.size(node.attrs[name]) == 1:
                value = np.asarray(node.attrs[name]).item()
                found[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return found


def _dataset(path: Path, node: Any, attributes: dict[str, Any], allowance: Allowance) -> Unread:
    """With its unit, scale and mark of missing values, which the CF conventions put in attributes. These are taken."""
    import h5py

    scale, offset = attributes.pop("scale_factor", 1), attributes.pop("add_offset", 0)
    marks = [attributes.pop(name) for name in ("_FillValue", "missing_value") if name in attributes]
    unit = next((str(value) for name, value in attributes.items() if name.casefold() in ("unit", "units")), "")
    name, is_complex = node.name, node.dtype.names == ("real", "imag")
    admit = cache(partial(allowance.spend, _size(node.shape, node.dtype)))

    def read(index: Any) -> np.ndarray:
        admit()
        with h5py.File(path, "r", locking=False) as file:
            values = np.asarray(file[name][index])
        if is_complex:
            return values["real"] + 1j * values["imag"]
        if marks or (scale, offset) != (1, 0):
            return np.where(np.isin(values, marks), np.nan, values.astype(float) * scale + offset)
        return values

    return Unread(node.shape, np.dtype(complex) if is_complex else node.dtype, read, unit.partition(" since ")[0])
