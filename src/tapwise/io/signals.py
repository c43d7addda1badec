"""Choose signals from a file, and read them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tapwise.io.blocks import in_blocks, shifted
from tapwise.io.formats import FilePath, open_source
from tapwise.io.names import meaning, split_unit
from tapwise.io.source import Channel, Reading, Source

Names = str | int | Sequence[str | int] | None

INPUT_NAME = re.compile(r"x|u|(\w_?)?in(put)?(data)?")
TARGET_NAME = re.compile(r"y|d|target|(\w_?)?out(put)?(data)?")


@dataclass
class Signal:
    """Chosen channels of one file, not yet read.

    Samples are float64 or complex128: (samples,) for one channel, else (samples, channels).
    """

    source: Source
    channels: Sequence[Channel]
    remarks: list[str] = field(default_factory=list)
    resampled_to: float | None = None  # A rate to convert to.
    skip: int = 0  # Samples to leave out then, or if negative, zeros to begin with.

    def __post_init__(self) -> None:
        self.names = [channel.name for channel in self.channels]
        self.positions = [at for channel in self.channels for at in channel.positions]
        columns = [self.source.columns[at] for at in self.positions]
        self.is_complex = len(columns) > len(self.names) or any(np.iscomplexobj(c.head) for c in columns)
        if any(column.length != columns[0].length for column in columns):
            lengths = ", ".join(f"{column.name} has {column.length}" for column in columns)
            raise ValueError(f"{self.source.path}: channels must have as many samples, but {lengths}")
        self.clock = self.source.clock(self.positions[0])
        self.saved_rate = self.source.rate(self.positions[0])
        self.rate = self.resampled_to or self.saved_rate
        self.ratio = self.rate / self.saved_rate if self.rate and self.saved_rate else 1
        ends = [round(end * self.ratio) - self.skip for end in np.cumsum(self.source.lengths(self.positions[0])).tolist()]
        self.starts = [end for end in ends[:-1] if end > 0]  # The samples that begin a later record.
        self.length = ends[-1] if ends else None  # None for a table without times.

    def __str__(self) -> str:
        whole = len(self.channels) == len(self.source.channels)
        return str(self.source.path) if whole else f"{', '.join(self.names)} of {self.source.path}"

    @property
    def changes(self) -> list[str]:
        """What was changed or left out. It is complete once the samples have been read."""
        return self.source.notes + [f"{self.source.path}: {text}" for text in (self.clock.notes() if self.clock else [])]

    @property
    def notes(self) -> list[str]:
        return self.source.remarks + self.changes + self.remarks

    def blocks(self) -> Iterator[np.ndarray]:
        """The samples from the start, in constant memory."""
        return (block for (block,) in stream([self]))

    def times(self) -> Iterator[np.ndarray]:
        """The time of each sample, in the unit of the file's time column, which it must have."""
        chunks = self.source.samples(self.positions[:1], with_time=True)
        return in_blocks(shifted((chunk[:, 1].real for chunk in chunks), self.skip))

    def read(self) -> np.ndarray:
        return np.concatenate(list(self.blocks()))

    def in_step_with(self, other: "Signal") -> bool:
        """Whether one pass over a file can serve both."""
        same_rows = self.source is other.source and self.clock is other.clock and self.length == other.length
        return same_rows and (self.ratio, self.skip) == (other.ratio, other.skip)

    def assemble(self, columns: dict[int, np.ndarray]) -> np.ndarray:
        parts = [[columns[at] for at in channel.positions] for channel in self.channels]
        vectors = [part[0] + 1j * part[1] if part[1:] else part[0] for part in parts]
        block = np.column_stack(vectors) if len(vectors) > 1 else vectors[0]
        if np.iscomplexobj(block) and not (self.is_complex or block.imag.any()):
            block = block.real  # It was read beside a complex column.
        return np.ascontiguousarray(block, complex if self.is_complex else None)


def stream(signals: Sequence[Signal]) -> Iterator[list[np.ndarray]]:
    """A block of each of several signals that are in step, in one pass."""
    first = signals[0]
    positions = list(dict.fromkeys(at for signal in signals for at in signal.positions))
    chunks = first.source.samples(positions)
    if first.ratio != 1:
        chunks = _converted(chunks, first.ratio, len(positions), complex if first.is_complex else float)
    for block in in_blocks(shifted(chunks, first.skip)):
        columns = dict(zip(positions, block.T, strict=True))
        yield [signal.assemble(columns) for signal in signals]


def _converted(chunks: Iterator[np.ndarray], ratio: float, columns: int, dtype: type) -> Iterator[np.ndarray]:
    """The stream at `ratio` times its rate, band-limited and without delay.

    The filter works about the first value, or a signal far from zero would ring at its start.
    """
    import soxr

    width = columns * np.dtype(dtype).itemsize // 8
    converter, level = soxr.ResampleStream(1, ratio, width, "float64", "VHQ"), None
    for chunk in chunks:
        level = chunk[0] if level is None else level
        for part in np.array_split(chunk - level, min(int(ratio) + 1, len(chunk))):
            yield converter.resample_chunk(np.ascontiguousarray(part, dtype).view(float)).view(dtype) + level
    yield converter.resample_chunk(np.empty((0, width)), last=True).view(dtype) + level


def contents(source: Source) -> str:
    """'a.csv holds u (column 2), y (column 3)', with the numbers that choose the signals."""
    numbers = ["+".join(str(at + 1) for at in channel.positions) for channel in source.channels]
    listed = [
        channel.name if channel.name.endswith(f" {number}") else f"{channel.name} (column {number})"
        for channel, number in zip(source.channels, numbers, strict=True)
    ]
    text = f"{source.path} holds {'only ' * (len(listed) == 1)}{', '.join(listed[:20])}"
    if listed[20:]:
        text += f" and {len(listed) - 20} more"
    for kind, positions in ("the time or index", source.timed), ("the flags", source.flags):
        if positions:
            text += f", besides {kind} in {', '.join(source.columns[at].name for at in sorted(positions)[:20])}"
    return text


def find(source: Source, name: str, option: str) -> list[Channel]:
    """The signal with this name, or else this column number, or all the channels of this matrix."""
    # Time and flags answer to their names alone, which rescues a signal that was taken for one.
    others = [Channel(source.columns[at].name, (at,)) for at in source.timed + source.flags]
    spellings = [str, str.casefold, lambda label: split_unit(label)[0], lambda label: meaning(label)[0]]
    for spell in spellings[: 3 if name.isdecimal() or "." in name else 4]:
        found = [
            channel
            for channel in source.channels + others
            if spell(name) in map(spell, [channel.name, *(source.columns[at].name for at in channel.positions)])
        ]
        if len(found) > 1:
            raise ValueError(f"{option}: several signals are called {name!r}, so give a number: {contents(source)}")
        if not found and not name.isdecimal():
            found = [c for c in source.channels if spell(group(source, c) or "") == spell(name) != ""]
        if found:
            return found
    if name.isdecimal() and (found := [c for c in source.channels if int(name) - 1 in c.positions]):
        return found
    if "," in name:
        return [channel for part in name.split(",") for channel in find(source, part.strip(), option)]
    raise ValueError(f"{option}: there is no signal {name!r}; {contents(source)}")


def group(source: Source, channel: Channel) -> str | None:
    return source.columns[channel.positions[0]].group


def choose(source: Source, names: Names, option: str) -> list[Channel]:
    """The named signals, each once; none if no name is given."""
    listed = [names] if isinstance(names, str | int) else names or []
    chosen = list(dict.fromkeys(c for name in listed for c in find(source, str(name).strip(), option)))
    for channel in chosen:
        source.take_as_signal(channel.positions[0])
    return chosen


def open_signal(
    path: FilePath,
    names: Names = None,
    *,
    option: str = "--input",
    channels: int | None = None,
    reading: Reading | None = None,
) -> Signal:
    """Choose one signal, of one or more channels, from a file.

    Without `names` it is all that the file holds, if that is one signal, matrix or sound recording.
    A caller that needs a certain number of `channels` gets all the signals if there are so many,
    or the input of a file that holds input and target. Messages tell the user to choose with `option`.
    """
    return choose_signal(open_source(path, reading), names, option, channels)


def choose_signal(source: Source, names: Names, option: str, channels: int | None = None) -> Signal:
    if chosen := choose(source, names, option):
        return Signal(source, chosen)
    held = source.channels
    groups = {group(source, channel) for channel in held}
    if len(held) in (1, channels) or (channels is None and len(groups) == 1 and None not in groups):
        return Signal(source, held)
    if len(held) == 2 and channels == 1:
        signal = Signal(source, input_first(held)[:1])
        signal.remarks.append(f"using {signal}; {option} chooses another signal")
        return signal
    raise ValueError(f"{contents(source)}: choose with {option}")


def input_first(two: Sequence[Channel]) -> Sequence[Channel]:
    """File order, unless both names say otherwise: MATLAB, for one, saves d before x."""
    first, second = (meaning(channel.name)[0] for channel in two)
    backwards = TARGET_NAME.fullmatch(first) and INPUT_NAME.fullmatch(second)
    return two[::-1] if backwards else two
