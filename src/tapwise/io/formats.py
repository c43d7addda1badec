"""Which reader opens a file. Each imports its library only when it is used."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tapwise.io.arrays import Arrays
from tapwise.io.audio import Audio, open_raw, raw_type
from tapwise.io.packing import check_stream
from tapwise.io.parquet import Parquet
from tapwise.io.radio import Capture
from tapwise.io.source import Reading, Source
from tapwise.io.tables import Table
from tapwise.io.text import as_text
from tapwise.io.variables import load_hdf5, load_mat, load_npy, load_npz
from tapwise.io.workbooks import open_workbook

FilePath = str | os.PathLike[str]

READERS: dict[str, Callable[[Path, Reading], Source]] = {
    **dict.fromkeys([".wav", ".flac", ".aif", ".aiff", ".ogg", ".opus", ".mp3", ".caf", ".w64", ".rf64"], Audio),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], open_workbook),
    **dict.fromkeys([".parquet", ".pq"], Parquet),
    **dict.fromkeys([".sigmf", ".sigmf-meta", ".sigmf-data"], Capture),
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], partial(Arrays, load=load_hdf5)),
    ".mat": partial(Arrays, load=load_mat),
    ".npy": partial(Arrays, load=load_npy, is_mapped=True),
    ".npz": partial(Arrays, load=load_npz),
}
OFTEN_TEXT = (".mat", ".xls")  # As MATLAB's save -ascii and many instruments write them.
NEVER_RAW = (".csv", ".tsv", ".txt")


def open_source(path: FilePath, reading: Reading | None = None) -> Source:
    path, reading = Path(path), reading or Reading()
    if not path.is_file():
        raise ValueError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if not os.access(path, os.R_OK):
        raise ValueError(f"cannot read {path}: permission denied")
    suffix = path.suffix.lower()
    reader = READERS.get(suffix)
    if reader and not (suffix in OFTEN_TEXT and _lacks_header(path)):
        return reader(path, reading)
    if not reader and suffix not in NEVER_RAW and (reading.raw or raw_type(suffix[1:])):
        return open_raw(path, reading, reading.raw or suffix[1:])
    check_stream(path)
    if opener := as_text(path, reading.encoding):
        return Table(path, opener, reading)
    raise ValueError(
        f"{path} is a binary file of a kind that its name does not tell: for bare samples give their type, such as "
        "--raw s16 or --raw cf32; otherwise export it as CSV, WAV, MAT, HDF5 or Parquet"
    )


def _lacks_header(path: Path) -> bool:
    """Every binary header of these formats has two zero bytes together, which a table has in no encoding."""
    with path.open("rb") as file:
        return b"\0\0" not in file.read(512)
