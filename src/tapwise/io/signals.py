"""Chosen signals, read whole or block by block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tapwise.io.blocks import BLOCK, Spool, Stored, Vector, blocks_of, chained
from tapwise.io.choosing import Names, choose, contents, group, input_first
from tapwise.io.sampling import Sampling, Span, Track, sample
from tapwise.io.source import Channel, Source

LARGEST_RATIO = 4096  # Of rates that are resampled.


@dataclass
class Signal:
    """Chosen channels of one file. Samples are float64 or complex128, as (samples,) or (samples, channels)."""

    source: Source
    channels: Sequence[Channel]
    tracks: Sequence[Track]  # One for each column.
    remarks: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, source: Source, channels: Sequence[Channel]) -> "Signal":
        positions = [at for channel in channels for at in channel.positions]
        tracks = [Track(source.columns[at], source.clock(at), source.rate(at)) for at in positions]
        if len({len(track.column.values) for track in tracks}) > 1 and not all(track.clock for track in tracks):
            lengths = ", ".join(f"{track.column.name} has {len(track.column.values)}" for track in tracks)
            raise ValueError(f"{source.path}: channels must have as many samples, but {lengths}")
        return cls(source, channels, tracks)

    def __str__(self) -> str:
        return str(self.source.path) if self.is_whole else f"{', '.join(self.names)} of {self.source.path}"

    @cached_property
    def sampling(self) -> Sampling:
        return sample(self.tracks)

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    @property
    def rate(self) -> float | None:
        return self.sampling.rate

    @property
    def length(self) -> int:
        return len(self.sampling.vectors[0])

    @property
    def gaps(self) -> dict[int, int]:
        """The number of samples lost before a sample, or 0 where a new record begins."""
        return self.sampling.gaps or dict.fromkeys(self.source.contents.cuts, 0)

    @property
    def starts(self) -> list[int]:
        """The samples of `blocks` that follow a gap."""
        return list(self.gaps)

    @cached_property
    def is_complex(self) -> bool:
        return len(self.tracks) > len(self.channels) or any(np.iscomplexobj(v[:1]) for v in self.sampling.vectors)

    @property
    def is_whole(self) -> bool:
        """Whether it is all that its file holds."""
        return len(self.channels) == len(self.source.channels)

    @property
    def notes(self) -> list[str]:
        return [*self.source.remarks, *self.source.notes, *self.sampling.notes, *self.remarks]

    def samples(self, start: int, stop: int) -> np.ndarray:
        """With NaN where one is missing."""
        columns = (vector[start:stop] for vector in self.sampling.vectors)
        vectors = [next(columns) + 1j * next(columns) if c.positions[1:] else next(columns) for c in self.channels]
        block = np.column_stack(vectors) if len(vectors) > 1 else vectors[0]
        return np.require(block, complex if self.is_complex else float, ["C", "W"])

    def complete(self, start: int, stop: int) -> np.ndarray:
        """The same, for a job that cannot take a missing sample."""
        block = self.samples(start, stop)
        if np.isnan(block).any():
            at, channel = np.argwhere(np.isnan([vector[start:stop] for vector in self.sampling.vectors]).T)[0]
            column, rows = self.tracks[channel].column, self.sampling.rows
            place = f"{self}, sample {start + at + 1}" if rows is None else column.place(rows[start + at])
            raise ValueError(f"{place}: the value is missing, which only identify and compare can take; fill it in")
        return block

    def blocks(self) -> Iterator[np.ndarray]:
        """The samples from the start, in constant memory."""
        return (self.complete(start, start + BLOCK) for start in range(0, self.length, BLOCK))

    def read(self) -> np.ndarray:
        return self.complete(0, self.length)

    def at_rate(self, rate: float) -> "Signal":
        """The whole signal at another rate."""
        assert self.rate
        rates, ratio = f"{self} is at {self.rate:.10g} Hz", rate / self.rate
        if self.starts or any(np.isnan(block).any() for vector in self.sampling.vectors for block in blocks_of(vector)):
            raise ValueError(f"{rates} and has gaps, so it cannot be resampled to {rate:.10g} Hz")
        if not 1 / LARGEST_RATIO <= ratio <= LARGEST_RATIO:
            raise ValueError(f"{rates}, and {rate:.10g} Hz differs by more than the {LARGEST_RATIO:,} times allowed")
        spool = Spool()
        vectors = [chained([spool.keep(part) for part in _converted(each, ratio)]) for each in self.sampling.vectors]
        if (clock := self.sampling.clock) and (times := self.sampling.times) is not None:
            first, step = times[:1][0], (times[-1:][0] - times[:1][0]) / (len(times) - 1) / ratio
            times = Stored(len(vectors[0]), lambda start, stop: first + step * np.arange(start, stop))
            clock = None if clock.is_index else replace(clock, column=replace(clock.column, values=times))
        tracks = [
            replace(track, column=replace(track.column, values=vector, locate=None), clock=clock, rate=rate)
            for track, vector in zip(self.tracks, vectors, strict=True)
        ]
        remarks = [*self.sampling.notes, *self.remarks, f"{rates}, and is resampled to {rate:.10g} Hz"]
        return replace(self, tracks=tracks, remarks=remarks)


def together(signals: Sequence[Signal], span: Span = "any") -> list[Signal]:
    """The signals on one grid of times."""
    sampling = sample([track for signal in signals for track in signal.tracks], span)
    vectors = iter(sampling.vectors)
    joined = [replace(signal) for signal in signals]
    for signal in joined:
        signal.sampling = replace(sampling, vectors=[next(vectors) for _ in signal.tracks])
    return joined


def with_losses(samples: np.ndarray, gaps: dict[int, int]) -> tuple[np.ndarray, list[int]]:
    """The samples with NaN for each that was lost, and where each later record then begins."""
    if not (gaps := {at: lost for at, lost in gaps.items() if at < len(samples)}):
        return samples, []
    places, counts = np.transpose(list(gaps.items()))
    starts = (places + np.cumsum(counts))[counts == 0]
    return np.insert(samples, places.repeat(counts), np.nan, axis=0), starts.tolist()


def _converted(vector: Vector, ratio: float) -> Iterator[np.ndarray]:
    """The vector at `ratio` times its rate, band-limited and without delay.

    The filter works about the first value, or a signal far from zero would ring at its start.
    """
    import soxr

    level = vector[:1]
    width = level.itemsize // 8
    converter = soxr.ResampleStream(1, ratio, width, "float64", "VHQ")
    for block in blocks_of(vector):
        for part in np.array_split(block - level, min(int(ratio) + 1, len(block))):
            yield converter.resample_chunk(part.view(float).reshape(-1, width)).ravel().view(level.dtype) + level
    yield converter.resample_chunk(np.empty((0, width)), last=True).ravel().view(level.dtype) + level


def choose_signal(source: Source, names: Names, option: str, channels: int | None = None) -> Signal:
    """Without `names`, all that the file holds if that is one signal, matrix or sound, or as many `channels`."""
    if chosen := choose(source, names, option):
        return Signal.of(source, chosen)
    held = source.channels
    groups = {group(source, channel) for channel in held}
    if len(held) in (1, channels) or (channels is None and len(groups) == 1 and None not in groups):
        return Signal.of(source, held)
    if len(held) == 2 and channels == 1:
        signal = Signal.of(source, input_first(held)[:1])
        signal.remarks.append(f"using {signal}; {option} chooses another signal")
        return signal
    raise ValueError(f"{contents(source)}: choose with {option}")
