"""Write results block by block, in the style of the file that they came from."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.io.atomic import replacing
from tapwise.io.blocks import BLOCK, Spool, Vector, blocks_of, chained
from tapwise.io.columns import double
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

    def __init__(self, path: Path, names: Sequence[str], like: Signal, rate: float | None) -> None:
        self.path, self.like, self.rate = path, like, rate
        self.style, self.suffix = like.source.contents, path.suffix.lower()
        self.spool = Spool(0, path.resolve().parent)
        self.pieces: dict[str, list[Vector]] = {name: [] for name in names}
        self.notes: list[str] = []
        self.length, self.peak = 0, 0.0

    def write(self, *signals: np.ndarray) -> None:
        """Append a block for each name: (samples,) or (samples, channels), real or complex."""
        for pieces, block in zip(self.pieces.values(), map(double, signals), strict=True):
            if not np.isfinite(block).all():
                raise ValueError(f"cannot write {self.path}: the result is not finite after sample {self.length}")
            self.peak = max(self.peak, abs(block.real).max(initial=0), abs(block.imag).max(initial=0))
            pieces.append(self.spool.keep(block))
        self.length += len(signals[0])
        if container := CONTAINERS.get(self.suffix):  # Stop as soon as the result cannot be kept.
            fitting_container(container, self.spool.size // 8, choose_subtype(container, self.style.subtype))

    def finish(self, temporary: Path) -> None:
        if not self.length:
            raise ValueError(f"cannot write {self.path}: the result has no samples")
        signals = {name: chained(pieces) for name, pieces in self.pieces.items()}
        blocks = zip(*map(blocks_of, signals.values()), strict=True)
        as_real = (np.hstack([each.reshape(len(each), -1).view(float) for each in block]) for block in blocks)
        if self.suffix in CONTAINERS:
            self._finish_audio(temporary, as_real)
        elif self.suffix in SEPARATORS:
            self._finish_table(temporary, as_real, {name: signal[:1] for name, signal in signals.items()})
        elif self.suffix in (".npy", ".cf32"):
            self._finish_binary(temporary, map(np.column_stack, blocks))
        else:
            variables = {name: self._as_precise_as_input(signal[:]) for name, signal in signals.items()}
            write_variables(temporary, variables | ({"fs": self.rate} if self.rate else {}))

    def _as_precise_as_input(self, values: np.ndarray) -> np.ndarray:
        return values.astype("c8" if np.iscomplexobj(values) else "f4") if self.style.subtype == "FLOAT" else values

    def _finish_binary(self, temporary: Path, blocks: Iterator[np.ndarray]) -> None:
        with temporary.open("wb") as file:
            for block in blocks:
                block = block.astype("<c8") if self.suffix == ".cf32" else self._as_precise_as_input(block)
                if self.suffix == ".npy" and not file.tell():
                    shape = (self.length, block.shape[1]) if block.shape[1] > 1 else (self.length,)
                    header = {"descr": block.dtype.str, "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(block.tobytes())

    def _finish_audio(self, temporary: Path, blocks: Iterator[np.ndarray]) -> None:
        container = CONTAINERS[self.suffix]
        subtype = choose_subtype(container, self.style.subtype)
        if self.peak > 1 and subtype not in UNBOUNDED:
            cause = f"the result peaks at {self.peak:.4g} times full scale"
            if container == "FLAC":
                raise ValueError(f"cannot write {self.path}: {cause} and FLAC would clip; write a .wav file")
            self.notes.append(f"{self.path} has 32-bit float samples: {cause} and {subtype} would clip")
            subtype = "FLOAT"
        shape = self.length, self.spool.size // (8 * self.length)
        write_audio(temporary, blocks, shape, round(self.rate or 0), container, subtype)

    def _finish_table(self, temporary: Path, blocks: Iterator[np.ndarray], firsts: dict[str, np.ndarray]) -> None:
        marks = SEPARATORS[self.suffix], "."
        if self.suffix == self.like.source.path.suffix.lower():
            marks = self.style.marks or marks
        labels = [
            f"{name}{channel}{part}"
            for name, first in firsts.items()
            for channel in ([f"_{at + 1}" for at in range(first.size)] if first.ndim > 1 else [""])
            for part in (["_I", "_Q"] if np.iscomplexobj(first) else [""])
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
    with replacing(path) as temporary:
        writer = Writer(path, names, like, rate)
        yield writer
        writer.finish(temporary)
