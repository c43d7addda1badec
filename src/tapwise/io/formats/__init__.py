"""Which reader opens a file. A reader only yields columns, and is imported with its library when it is needed."""

import os
from importlib import import_module
from pathlib import Path

from tapwise.io.formats.audio import raw_type
from tapwise.io.formats.packing import parsing
from tapwise.io.reading import Reading
from tapwise.io.source import Source

FilePath = str | os.PathLike[str]

READERS = {
    suffix: reader
    for reader, suffixes in {
        "audio.read_audio": ".wav .flac .aif .aiff .ogg .opus .mp3 .caf .w64 .rf64",
        "workbooks.read_workbook": ".xlsx .xlsm .xlsb .xls .ods",
        "radio.read_sigmf": ".sigmf .sigmf-meta .sigmf-data",
        "arrays.read_arrays": ".mat .h5 .hdf5 .hdf .npy .npz .parquet .pq",
    }.items()
    for suffix in suffixes.split()
}
OFTEN_TEXT = (".mat", ".xls")  # As MATLAB's save -ascii and many instruments write them.
NEVER_RAW = (".csv", ".tsv", ".txt")


def open_source(path: FilePath, reading: Reading | None = None) -> Source:
    """With one `reading`, a file is read only once."""
    path, reading = Path(path), reading or Reading()
    if not path.is_file():
        raise ValueError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if path not in reading.opened:
        with parsing(path):
            module, function = _reader(path, reading).split(".")
            contents = getattr(import_module(f"{__name__}.{module}"), function)(path, reading)
        reading.opened[path] = Source(path, contents, reading)
    return reading.opened[path]


def _reader(path: Path, reading: Reading) -> str:
    suffix = path.suffix.lower()
    if suffix in READERS:
        return "text.read_text" if suffix in OFTEN_TEXT and _lacks_header(path) else READERS[suffix]
    is_raw = suffix not in NEVER_RAW and (reading.raw or raw_type(suffix[1:]))
    return "audio.read_raw" if is_raw else "text.read_text"


def _lacks_header(path: Path) -> bool:
    """Every binary header of these formats has two zero bytes together, which a table has in no encoding."""
    with path.open("rb") as file:
        return b"\0\0" not in file.read(512)
