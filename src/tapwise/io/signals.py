"""Open a file of any format and choose signals from it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tapwise.io.arrays import Arrays
from tapwise.io.audio import Audio
from tapwise.io.source import Channel, Source, in_blocks, split_unit
from tapwise.io.tables import Table

FilePath = str | os.PathLike[str]
Names = str | int | Sequence[str | int] | None

INPUT_NAME = re.compile(r"x|u|(\w_?)?in(put)?")
TARGET_NAME = re.compile(r"y|d|target|(\w_?)?out(put)?")
READERS: dict[str, type[Audio] | type[Arrays]] = {
    **dict.fromkeys([".wav", ".flac", ".aif", ".aiff", ".ogg", ".mp3", ".caf", ".w64", ".rf64"], Audio),
    **dict.fromkeys([".mat", ".npy", ".npz"], Arrays),
}


def open_source(path: FilePath) -> Source:
    path = Path(path)
    if not path.is_file():
        raise ValueError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if not os.access(path, os.R_OK):
        raise ValueError(f"cannot read {path}: permission denied")
    return READERS.get(path.suffix.lower(), Table)(path)


@dataclass
class Signal:
    """Chosen channels of one file, not yet read.

    Samples are float64 or complex128: (samples,) for one channel, else (samples, channels).
    """

    source: Source
    channels: Sequence[Channel]

    def __post_init__(self) -> None:
        self.names = [channel.name for channel in self.channels]
        self.rate = self.source.rate
        self.notes = list(self.source.notes)
        self.positions = [at for channel in self.channels for at in channel.positions]
        columns = [self.source.columns[at] for at in self.positions]
        self.is_complex = len(columns) > len(self.names) or any(np.iscomplexobj(c.head) for c in columns)
        self.length = columns[0].length  # None for a table.
        if any(column.length != self.length for column in columns):
            lengths = ", ".join(f"{column.name} has {column.length}" for column in columns)
            raise ValueError(f"{self.source.path}: channels must have as many samples, but {lengths}")

    def __str__(self) -> str:
        whole = len(self.channels) == len(self.source.channels)
        return str(self.source.path) if whole else f"{', '.join(self.names)} of {self.source.path}"

    def blocks(self) -> Iterator[np.ndarray]:
        """The samples from the start, in constant memory."""
        return (block for (block,) in stream([self]))

    def read(self) -> np.ndarray:
        return np.concatenate(list(self.blocks()))

    def assemble(self, columns: dict[int, np.ndarray]) -> np.ndarray:
        parts = [[columns[at] for at in channel.positions] for channel in self.channels]
        vectors = [part[0] + 1j * part[1] if part[1:] else part[0] for part in parts]
        block = np.column_stack(vectors) if len(vectors) > 1 else vectors[0]
        if np.iscomplexobj(block) and not (self.is_complex or block.imag.any()):
            block = block.real  # It was read beside a complex column.
        return np.ascontiguousarray(block, complex if self.is_complex else None)


def stream(signals: Sequence[Signal]) -> Iterator[list[np.ndarray]]:
    """A block of each of several signals of one file and length, in one pass."""
    source = signals[0].source
    positions = sorted({at for signal in signals for at in signal.positions})
    start = 0
    for block in in_blocks(source.chunks(positions)):
        if not np.isfinite(block).all():
            row, at = np.argwhere(~np.isfinite(block))[0]
            place = f"{source.columns[positions[at]].name}, sample {start + row + 1}"
            raise ValueError(f"{source.path}, {place}: {block[row, at]} is not a finite number")
        start += len(block)
        columns = dict(zip(positions, block.T, strict=True))
        yield [signal.assemble(columns) for signal in signals]


def contents(source: Source) -> str:
    """'a.csv holds 2 (u), 3 (y); time is t', with the numbers that choose the signals."""
    listed = [f"{'+'.join(str(at + 1) for at in c.positions)} ({c.name})" for c in source.channels]
    text = f"{source.path} holds {', '.join(listed[:20])}"
    if listed[20:]:
        text += f" and {len(listed) - 20} more"
    if source.clocks:
        text += f", besides the time or index in {', '.join(source.columns[at].name for at in source.clocks)}"
    return text


def find(source: Source, name: str, option: str) -> list[Channel]:
    """The signal with this name or column number, or all the channels of this matrix."""
    if name.isdecimal():
        found = [channel for channel in source.channels if int(name) - 1 in channel.positions]
        if found:
            return found
    # A time column answers to its name alone, which rescues a ramp that was taken for time.
    clocks = [Channel(source.columns[at].name, (at,)) for at in source.clocks]
    for spell in (str, str.casefold, lambda label: split_unit(label)[0]):
        found = [
            channel
            for channel in source.channels + clocks
            if spell(name) in map(spell, [channel.name, *(source.columns[at].name for at in channel.positions)])
        ]
        if len(found) > 1:
            raise ValueError(f"{option}: several signals are called {name!r}, so give a number: {contents(source)}")
        found = found or [c for c in source.channels if spell(group(source, c) or "") == spell(name) != ""]
        if found:
            return found
    if "," in name:
        return [channel for part in name.split(",") for channel in find(source, part.strip(), option)]
    raise ValueError(f"{option}: there is no signal {name!r}; {contents(source)}")


def group(source: Source, channel: Channel) -> str | None:
    return source.columns[channel.positions[0]].group


def choose(source: Source, names: Names, option: str) -> list[Channel]:
    """The named signals, each once; none if no name is given."""
    listed = [names] if isinstance(names, str | int) else names or []
    return list(dict.fromkeys(c for name in listed for c in find(source, str(name).strip(), option)))


def open_signal(path: FilePath, names: Names = None, *, option: str = "--input", channels: int | None = None) -> Signal:
    """Choose one signal, of one or more channels, from a file.

    Without `names` it is all that the file holds, if that is one signal, matrix or sound recording.
    A caller that needs a certain number of `channels` gets all the signals if there are so many,
    or the input of a file that holds input and target. Messages tell the user to choose with `option`.
    """
    return choose_signal(open_source(path), names, option, channels)


def choose_signal(source: Source, names: Names, option: str, channels: int | None = None) -> Signal:
    if chosen := choose(source, names, option):
        return Signal(source, chosen)
    held = source.channels
    groups = {group(source, channel) for channel in held}
    if len(held) in (1, channels) or (channels is None and len(groups) == 1 and None not in groups):
        return Signal(source, held)
    if len(held) == 2 and channels == 1:
        signal = Signal(source, input_first(held)[:1])
        signal.notes.append(f"using {signal}; {option} chooses another signal")
        return signal
    raise ValueError(f"{contents(source)}: choose with {option}")


def input_first(two: Sequence[Channel]) -> Sequence[Channel]:
    """File order, unless both names say otherwise: MATLAB, for one, saves d before x."""
    first, second = (split_unit(channel.name)[0] for channel in two)
    backwards = TARGET_NAME.fullmatch(first) and INPUT_NAME.fullmatch(second)
    return two[::-1] if backwards else two


class Recording(dict[str, np.ndarray]):
    """Signals by name. `rate` is in hertz, or None if the file does not give it."""

    rate: float | None = None


def read(path: FilePath, *names: str | int) -> Recording:
    """Read signals from a table, a sound file, or a MAT, NPY or NPZ file.

    Each name is a signal's, in any case, or a column number from 1, and is the key of its array.
    Without names, every signal is read. Arrays are float64 or complex128, of shape (samples,);
    a matrix or a list like "2,3,4" gives (samples, channels). Audio has a full scale of 1.
    Time columns and scalars are not signals, but give the result's `rate`.

    >>> signals = read("amplifier.csv")  # doctest: +SKIP
    >>> x, d, rate = signals["u"], signals["y"], signals.rate  # doctest: +SKIP
    """
    source = open_source(path)
    wanted = {str(name): choose(source, name, "read") for name in names}
    if not names:
        for channel in source.channels:
            taken = channel.name in wanted
            wanted[f"{channel.name} {channel.positions[0] + 1}" if taken else channel.name] = [channel]
    signals = {name: Signal(source, channels) for name, channels in wanted.items()}
    if len({signal.length for signal in signals.values()}) == 1:
        arrays = [np.concatenate(blocks) for blocks in zip(*stream(list(signals.values())), strict=True)]
    else:
        arrays = [signal.read() for signal in signals.values()]
    recording = Recording(zip(signals, arrays, strict=True))
    recording.rate = source.rate
    return recording
