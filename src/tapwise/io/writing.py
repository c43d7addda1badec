"""Write results block by block, in the style of the file that they came from."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO

import numpy as np

from tapwise.io.arrays import Arrays, write_npy, write_variables
from tapwise.io.atomic import replacing
from tapwise.io.audio import UNBOUNDED, choose_subtype, write_audio
from tapwise.io.layout import Dialect
from tapwise.io.signals import FilePath, Signal
from tapwise.io.source import BLOCK, in_blocks
from tapwise.io.tables import Table, write_table

CONTAINERS = {".wav": "WAV", ".flac": "FLAC", ".aif": "AIFF", ".aiff": "AIFF"}
SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t", ".dat": "\t"}
SUFFIXES = [*CONTAINERS, *SEPARATORS, ".npy", ".npz", ".mat"]


def refuse_overwriting(path: FilePath, inputs: Sequence[FilePath]) -> None:
    """Raise ValueError if `path` is one of the `inputs`, under any name."""
    if Path(path).exists() and any(Path(other).exists() and Path(path).samefile(other) for other in inputs):
        raise ValueError(f"{path} is an input and will not be overwritten: choose another name")


class Writer:
    """Gathers blocks on disk, since length and peak decide how a file must begin."""

    def __init__(self, path: Path, names: Sequence[str], like: Signal, rate: float | None, spool: IO[bytes]) -> None:
        self.path, self.names, self.source, self.rate, self.spool = path, names, like.source, rate, spool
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
        self.spool.write(block.tobytes())

    def finish(self, temporary: Path) -> None:
        if self.record is None:
            raise ValueError(f"cannot write {self.path}: the result has no samples")
        self.spool.seek(0)
        record = self.record
        blocks = (np.frombuffer(data, record) for data in iter(lambda: self.spool.read(BLOCK * record.itemsize), b""))
        real_blocks = (block.view(float).reshape(len(block), -1) for block in blocks)
        if self.suffix in CONTAINERS:
            self._finish_audio(temporary, real_blocks, record.itemsize // 8)
        elif self.suffix in SEPARATORS:
            self._finish_table(temporary, real_blocks, record)
        elif self.suffix == ".npy":
            dtype = np.result_type(*(self._precision(record[name].base) for name in self.names))
            width = sum(int(np.prod(record[name].shape)) for name in self.names)
            stacked = (np.column_stack([block[name] for name in self.names]) for block in blocks)
            write_npy(temporary, stacked, (self.length, width), dtype)
        else:
            whole = np.frombuffer(self.spool.read(), record)
            variables = {
                re.sub(r"^(?![a-zA-Z])", "x", re.sub(r"\W", "_", name, flags=re.ASCII)): whole[name].astype(
                    self._precision(record[name].base)
                )
                for name in self.names
            }
            write_variables(temporary, variables | ({"fs": self.rate} if self.rate else {}))

    def _precision(self, dtype: np.dtype) -> np.dtype:
        is_single = isinstance(self.source, Arrays) and self.source.is_single
        return np.dtype(dtype.char.replace("d", "f").replace("D", "F")) if is_single else dtype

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
        times = None
        if source.clock is not None:
            label, times = source.columns[source.clock].name, in_blocks(source.chunks([source.clock]))
        elif rate := self.rate:
            label, times = "time", (np.arange(start, start + BLOCK) / rate for start in count(0, BLOCK))
        if times is not None:
            labels.insert(0, label)
            blocks = (np.column_stack([time[: len(block)], block]) for block, time in zip(blocks, times, strict=False))
        write_table(temporary, labels, blocks, dialect)


@contextmanager
def writing(
    path: FilePath, names: Sequence[str], *, like: Signal, rate: float | None = None, inputs: Sequence[FilePath] = ()
) -> Iterator[Writer]:
    """Yield a Writer of the named signals; `path` appears, whole, when the block succeeds.

    The suffix chooses the format. Sample format, table style, time column and, unless it is given, `rate`
    are those of `like`, which must be at least as long as the result. Neither its file nor any of `inputs`
    is overwritten. Print the writer's `notes` afterwards.
    """
    path, rate = Path(path), rate or like.rate
    refuse_overwriting(path, [like.source.path, *inputs])
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"cannot write {path}: the name must end in one of {', '.join(SUFFIXES)}")
    if path.suffix.lower() in CONTAINERS and not (rate and rate < 2**31 and abs(round(rate) / rate - 1) < 1e-4):
        known = f"is {rate:.10g} Hz" if rate else "is not known"
        raise ValueError(f"cannot write {path}: audio needs a whole rate, and this one {known}; write .csv or .npy")
    with replacing(path) as temporary, tempfile.TemporaryFile(dir=temporary.parent) as spool:
        writer = Writer(path, names, like, rate, spool)
        yield writer
        writer.finish(temporary)
