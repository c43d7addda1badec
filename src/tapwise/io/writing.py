"""Write results block by block, in the style of the file that they came from."""

import csv
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

import numpy as np

from tapwise.io.atomic import replacing
from tapwise.io.blocks import BLOCK, blocks_of
from tapwise.io.formats import FilePath
from tapwise.io.formats.audio import UNBOUNDED, choose_subtype, fitting_container, write_audio
from tapwise.io.names import unit_in
from tapwise.io.signals import Signal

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
        self.style = like.source.contents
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
            fitting_container(
                container, self.length * block.itemsize // 8, choose_subtype(container, self.style.subtype)
            )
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
        return np.dtype(np.complex64 if dtype.kind == "c" else np.float32) if self.style.subtype == "FLOAT" else dtype

    def _finish_audio(self, temporary: Path, blocks: Iterator[np.ndarray], channels: int) -> None:
        container = CONTAINERS[self.suffix]
        subtype = choose_subtype(container, self.style.subtype)
        if self.peak > 1 and subtype not in UNBOUNDED:
            cause = f"the result peaks at {self.peak:.4g} times full scale"
            if container == "FLAC":
                raise ValueError(f"cannot write {self.path}: {cause} and FLAC would clip; write a .wav file")
            self.notes.append(f"{self.path} has 32-bit float samples: {cause} and {subtype} would clip")
            subtype = "FLOAT"
        write_audio(temporary, blocks, (self.length, channels), round(self.rate or 0), container, subtype)

    def _finish_table(self, temporary: Path, blocks: Iterator[np.ndarray], record: np.dtype) -> None:
        marks = SEPARATORS[self.suffix], "."
        if self.suffix == self.like.source.path.suffix.lower():
            marks = self.style.marks or marks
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
        write_table(temporary, labels, columns, *marks)

    def _times(self) -> tuple[str, Iterator[Any]] | None:
        """The name and the blocks of a result's time column: the input's own, or one made from the rate."""
        clock, times, rate = self.like.sampling.clock, self.like.sampling.times, self.rate
        if clock and times is not None and not (clock.is_index and rate):
            column = clock.column
            if column.form:
                return column.name, (_dates(block, column.form) for block in blocks_of(times))
            unit = f" ({column.unit})" * (column.unit != unit_in(column.name))
            return "time" if column.kind == "duration" else column.name + unit, blocks_of(times)
        return ("time", (np.arange(start, start + BLOCK) / rate for start in count(0, BLOCK))) if rate else None


def _dates(seconds: np.ndarray, form: str) -> list[str]:
    """To the microsecond, without zeros at the end."""
    moments = np.round(seconds * 1e6).astype(np.int64).view("M8[us]").tolist()
    return [each.strftime(form.replace("%S", "%S" + f".{each.microsecond:06}".rstrip(".0"))) for each in moments]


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


def write_table(
    path: Path, names: Sequence[str], blocks: Iterable[Sequence[Any]], separator: str = ",", decimal: str = "."
) -> None:
    """Write blocks of columns: dates as text, and real numbers with the shortest digits that read back exactly."""
    decimal = "." if separator == "," else decimal  # Between commas, a number with a decimal comma would need quotes.
    with path.open("w", encoding="utf-8", newline="") as file:
        header = [re.sub(r"^(?=[=+\-@])", "'", name) for name in names]  # Never a spreadsheet formula.
        csv.writer(file, delimiter=separator, lineterminator="\n").writerow(header)
        for columns in blocks:
            cells = (column if isinstance(column, list) else map(repr, column.tolist()) for column in columns)
            text = "\n".join(map(separator.join, zip(*cells, strict=True))) + "\n"
            file.write(text.replace(f".0{separator}", separator).replace(".0\n", "\n").replace(".", decimal))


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
