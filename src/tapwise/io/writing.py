"""Write results block by block, in the style of the file that they came from."""

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

import numpy as np

from tapwise.io.arrays import Arrays, write_npy, write_variables
from tapwise.io.atomic import replacing
from tapwise.io.audio import UNBOUNDED, choose_subtype, fitting_container, write_audio
from tapwise.io.blocks import BLOCK
from tapwise.io.formats import FilePath
from tapwise.io.signals import Signal
from tapwise.io.tables import Dialect, Table

CONTAINERS = {".wav": "WAV", ".flac": "FLAC", ".aif": "AIFF", ".aiff": "AIFF"}
SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t", ".dat": "\t"}
SUFFIXES = [*CONTAINERS, *SEPARATORS, ".npy", ".npz", ".mat", ".cf32"]


def refuse_overwriting(path: FilePath, inputs: Sequence[FilePath]) -> None:
    """Raise ValueError if `path` is one of the `inputs`, under any name."""
    if Path(path).exists() and any(Path(other).exists() and Path(path).samefile(other) for other in inputs):
        raise ValueError(f"{path} is an input and will not be overwritten: choose another name")


class Writer:
    """Gathers blocks on disk, since length and peak decide how a file must begin."""

    def __init__(self, path: Path, names: Sequence[str], like: Signal, rate: float | None, spool: IO[bytes]) -> None:
        self.path, self.names, self.like, self.rate, self.spool = path, names, like, rate, spool
        self.source = like.source
        self.suffix = path.suffix.lower()
        self.notes: list[str] = []
        self.length = 0
        self.peak = 0.0
        self.record: np.dtype | None = None  # One sample of every signal.

    def write(self, *signals: np.ndarray) -> None:
        """Append a block for each name: (samples,) or (samples, channels), real or complex."""
        if not len(signals[0]):
            return
        self.record = self.record or np.dtype(
            [
                (name, complex if np.iscomplexobj(signal) else float, signal.shape[1:])
                for name, signal in zip(self.names, signals, strict=True)
            ]
        )
        block = np.empty(len(signals[0]), self.record)
        for name, signal in zip(self.names, signals, strict=True):
            np.copyto(block[name], signal, casting="safe")
        peak = np.abs(block.view(float)).max()
        if not np.isfinite(peak):
            raise ValueError(f"cannot write {self.path}: the result is not finite after sample {self.length}")
        self.peak = max(self.peak, peak)
        self.length += len(block)
        if container := CONTAINERS.get(self.suffix):  # Stop as soon as the result cannot be kept.
            fitting_container(container, self.length * block.itemsize // 8, choose_subtype(container, self.source))
        self.spool.write(block.tobytes())

    def finish(self, temporary: Path) -> None:
        if self.record is None:
            raise ValueError(f"cannot write {self.path}: the result has no samples")
        self.spool.seek(0)
        record = self.record
        blocks = (np.frombuffer(data, record) for data in iter(lambda: self.spool.read(BLOCK * record.itemsize), b""))
        real_blocks = (block.view(float).reshape(len(block), -1) for block in blocks)
        stacked = (np.column_stack([block[name] for name in self.names]) for block in blocks)
        if self.suffix in CONTAINERS:
            self._finish_audio(temporary, real_blocks, record.itemsize // 8)
        elif self.suffix in SEPARATORS:
            self._finish_table(temporary, real_blocks, record)
        elif self.suffix == ".cf32":
            with temporary.open("wb") as file:
                file.writelines(block.astype("<c8").tobytes() for block in stacked)
        elif self.suffix == ".npy":
            dtype = np.result_type(*(self._precision(record[name].base) for name in self.names))
            width = sum(int(np.prod(record[name].shape)) for name in self.names)
            write_npy(temporary, stacked, (self.length, width), dtype)
        else:
            whole = np.frombuffer(self.spool.read(), record)
            variables = {name: whole[name].astype(self._precision(record[name].base)) for name in self.names}
            write_variables(temporary, variables | ({"fs": self.rate} if self.rate else {}))

    def _precision(self, dtype: np.dtype) -> np.dtype:
        is_single = isinstance(self.source, Arrays) and self.source.is_single
        return np.dtype(np.complex64 if dtype.kind == "c" else np.float32) if is_single else dtype

    def _finish_audio(self, temporary: Path, blocks: Iterator[np.ndarray], channels: int) -> None:
        container = CONTAINERS[self.suffix]
        subtype = choose_subtype(container, self.source)
        if self.peak > 1 and subtype not in UNBOUNDED:
            cause = f"the result peaks at {self.peak:.4g} times full scale"
            if container == "FLAC":
                raise ValueError(f"cannot write {self.path}: {cause} and FLAC would clip; write a .wav file")
            self.notes.append(f"{self.path} has 32-bit float samples: {cause} and {subtype} would clip")
            subtype = "FLOAT"
        write_audio(temporary, blocks, (self.length, channels), round(self.rate or 0), container, subtype)

    def _finish_table(self, temporary: Path, blocks: Iterator[np.ndarray], record: np.dtype) -> None:
        source = self.source
        dialect = Dialect(SEPARATORS[self.suffix])
        if isinstance(source, Table) and self.suffix == source.path.suffix.lower():
            dialect = source.dialect
        labels = [
            f"{name}{channel}{part}"
            for name in self.names
            for channel in ([f"_{at + 1}" for at in range(*record[name].shape)] if record[name].shape else [""])
            for part in (["_I", "_Q"] if record[name].base.kind == "c" else [""])
        ]
        columns = (list(block.T) for block in blocks)
        if timed := self._times():
            labels.insert(0, timed[0])
            columns = ([time[: len(rest[0])], *rest] for rest, time in zip(columns, timed[1], strict=False))
        write_table(temporary, labels, columns, dialect)

    def _times(self) -> tuple[str, Iterator[Any]] | None:
        """The name and the blocks of a result's time column: the input's own, or one made from the rate."""
        clock, rate = self.like.clock, self.rate
        if clock and clock.timeline.step and self.like.ratio == 1 and (clock.rate or not rate):
            times = self.like.times()
            return clock.column.name, map(clock.calendar.texts, times) if clock.calendar else times
        return ("time", (np.arange(start, start + BLOCK) / rate for start in count(0, BLOCK))) if rate else None


def write_table(path: Path, names: Sequence[str], blocks: Iterable[Sequence[Any]], dialect: Dialect) -> None:
    """Write blocks of columns: dates as text, and real numbers with the shortest digits that read back exactly."""
    import pyarrow
    from pyarrow import csv as arrow

    def cells(column: Any) -> Any:
        if isinstance(column, list):
            return pyarrow.array(column)
        # Given the array itself, Arrow would import pandas.
        return pyarrow.Array.from_buffers(pyarrow.float64(), len(column), [None, pyarrow.py_buffer(column.tobytes())])

    # Between commas, a number with a decimal comma would need quotes.
    marks = str.maketrans(",.", dialect.separator + ("." if dialect.separator == "," else dialect.decimal))
    with path.open("w", encoding="utf-8", newline="") as file:
        header = [re.sub(r"^(?=[=+\-@])", "'", name) for name in names]  # Never a spreadsheet formula.
        csv.writer(file, delimiter=dialect.separator, lineterminator="\n").writerow(header)
        for columns in blocks:
            text, table = io.BytesIO(), pyarrow.Table.from_arrays(list(map(cells, columns)), list(names))
            arrow.write_csv(table, text, arrow.WriteOptions(include_header=False, quoting_style="none"))
            file.write(text.getvalue().decode().translate(marks))


@contextmanager
def writing(path: FilePath, names: Sequence[str], *, like: Signal, rate: float | None = None) -> Iterator[Writer]:
    """Yield a Writer of the named signals; `path` appears, whole, when the block succeeds.

    The suffix chooses the format. Sample format, table style, time column and, unless it is given, `rate`
    are those of `like`, which must be at least as long as the result. Its file is not overwritten.
    Print the writer's `notes` afterwards.
    """
    path, rate = Path(path), rate or like.rate
    refuse_overwriting(path, [like.source.path])
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"cannot write {path}: the name must end in one of {', '.join(SUFFIXES)}")
    if path.suffix.lower() in CONTAINERS and not (rate and rate < 2**31 and abs(round(rate) / rate - 1) < 1e-4):
        known = f"is {rate:.10g} Hz" if rate else "is not known"
        raise ValueError(f"cannot write {path}: audio needs a whole rate, and this one {known}; write .csv or .npy")
    with replacing(path) as temporary, tempfile.TemporaryFile(dir=temporary.parent) as spool:
        writer = Writer(path, names, like, rate, spool)
        yield writer
        writer.finish(temporary)
