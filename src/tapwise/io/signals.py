"""Read chosen signals, whole or block by block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from tapwise.engine.warning import warn
from tapwise.io.blocks import in_blocks, shifted
from tapwise.io.choosing import Names, choose, contents, group, input_first
from tapwise.io.formats import FilePath, open_source
from tapwise.io.source import Channel, Reading, Source, rates_differ

LARGEST_RATIO = 4096  # Of rates that are resampled.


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
        if rates_differ(self.saved_rate, given := self.source.reading.rate):
            self.source.note(f"it gives its own rate, {self.saved_rate:.10g} Hz, so --rate {given:.10g} is not used")
        self.rate = self.resampled_to or self.saved_rate
        self.ratio = self.rate / self.saved_rate if self.rate and self.saved_rate else 1
        saved_ends = accumulate(self.source.lengths(self.positions[0]))
        ends = [round(end * self.ratio) - self.skip for end in saved_ends]
        self.starts = [end for end in ends[:-1] if end > 0]  # The samples that begin a later record.
        self.length = ends[-1] if ends else None  # None for a table without times.

    def __str__(self) -> str:
        return str(self.source.path) if self.is_whole else f"{', '.join(self.names)} of {self.source.path}"

    @property
    def is_whole(self) -> bool:
        """Whether it is all that its file holds."""
        return len(self.channels) == len(self.source.channels)

    @property
    def changes(self) -> list[str]:
        """What was changed or left out. It is complete once the samples have been read."""
        of_time = self.clock.notes() if self.clock else []
        return self.source.notes + [f"{self.source.path}: {text}" for text in of_time]

    @property
    def notes(self) -> list[str]:
        return self.source.remarks + self.changes + self.remarks

    def at_rate(self, rate: float) -> "Signal":
        """The whole signal at another rate."""
        rates = f"{self} is at {self.saved_rate:.10g} Hz"
        if self.starts:
            raise ValueError(f"{rates} and has gaps, so it cannot be resampled to {rate:.10g} Hz")
        remark = f"{rates}, and is resampled to {rate:.10g} Hz"
        signal = replace(self, resampled_to=rate, skip=0, remarks=[*self.remarks, remark])
        if not 1 / LARGEST_RATIO <= signal.ratio <= LARGEST_RATIO:
            raise ValueError(f"{rates}, and {rate:.10g} Hz differs by more than the {LARGEST_RATIO:,} times allowed")
        return signal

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
        dtype = complex if any(signal.is_complex for signal in signals) else float
        chunks = _converted(chunks, first.ratio, len(positions), dtype)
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


class Recording(dict[str, np.ndarray]):
    """Signals by name.

    Attributes:
        rate: In hertz, or None if the file does not give one rate for them all.
        notes: What was changed, left out or assumed.
        starts: The samples that follow a gap in time.
    """

    rate: float | None = None
    notes: Sequence[str] = ()
    starts: Sequence[int] = ()

    @property
    def records(self) -> list[tuple[np.ndarray, ...]]:
        """The signals, in order, of each stretch between gaps: what `records=` takes."""
        return list(zip(*(np.split(signal, list(self.starts)) for signal in self.values()), strict=True))


def read(
    path: FilePath,
    *names: str | int,
    rate: float | None = None,
    raw: str | None = None,
    channels: int = 1,
    iq: bool = False,
    sheet: str | int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Recording:
    """Read signals from a table, workbook, sound file, radio capture, or MAT, HDF5 or NumPy file.

    Time columns and scalars are not signals, but give the result's `rate`. Rows are put in order of time, and
    uneven steps are resampled. Such changes, and gaps, are warned of.

    Args:
        path: Its suffix says its format.
        names: Each is a signal's, in any case, or a column number from 1, and is the key of its array.
            Without names, every signal is read.
        rate: In hertz, for a file that does not give it.
        raw: The type of a file's bare samples, such as "s16", "f32" or "cu8".
        channels: How many a raw file interleaves.
        iq: Each two channels are the I and Q of one complex signal.
        sheet: A workbook's sheet, by name or from 1.
        decimal: A table's decimal mark, "." or ",", where its numbers do not show it.
        encoding: Of text that is neither Unicode nor Western European, such as "cp1251".

    Returns:
        Arrays of float64 or complex128, of shape (samples,); a matrix or a list like "2,3,4" gives
        (samples, channels). Audio and raw integers have a full scale of 1.

    >>> signals = read("amplifier.csv")  # doctest: +SKIP
    >>> x, d, rate = signals["u"], signals["y"], signals.rate  # doctest: +SKIP
    """
    source = open_source(path, Reading(rate, raw, channels, iq, sheet, decimal, encoding))
    wanted = {str(name): choose(source, name, "read") for name in names}
    if not names:
        for channel in source.channels:
            taken = channel.name in wanted
            wanted[f"{channel.name} {channel.positions[0] + 1}" if taken else channel.name] = [channel]
    signals = [Signal(source, chosen) for chosen in wanted.values()]
    if all(signal.in_step_with(signals[0]) for signal in signals):
        arrays = [np.concatenate(blocks) for blocks in zip(*stream(signals), strict=True)]
    else:
        arrays = [signal.read() for signal in signals]

    recording = Recording(zip(wanted, arrays, strict=True))
    changes = [text for signal in signals for text in signal.changes]
    if rates := [signal.rate for signal in signals if signal.rate]:
        if rates_differ(min(rates), max(rates)):
            changes.append(f"{path}: the signals' rates differ, from {min(rates):.10g} Hz to {max(rates):.10g} Hz")
        else:
            recording.rate = rates[0]
    recording.starts = sorted({start for signal in signals for start in signal.starts})
    recording.notes = list(dict.fromkeys(source.remarks + changes))
    for text in dict.fromkeys(changes):
        warn(text)
    return recording
