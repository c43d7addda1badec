"""`read`, and the account of a file that it and `tapwise show` give."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.engine.warning import warn
from tapwise.io.blocks import BLOCK
from tapwise.io.choosing import choose, contents
from tapwise.io.formats import FilePath, open_source
from tapwise.io.formats.arrays import read_frame
from tapwise.io.signals import Signal, together, with_losses
from tapwise.io.source import Reading, Source, rates_differ


class Recording(dict[str, np.ndarray]):
    """Signals by name, with NaN for a missing sample. Print it to see what was understood.

    Attributes:
        rate: In hertz, or None if the file does not give one rate for them all.
        units: Each signal's, or "".
        notes: What was changed, left out or assumed.
        starts: The samples that begin a later record, after a long gap in time or when the clock begins again.
    """

    rate: float | None = None
    units: Mapping[str, str]
    notes: Sequence[str] = ()
    starts: Sequence[int] = ()
    _account = ""

    @property
    def records(self) -> list[tuple[np.ndarray, ...]]:
        """The signals, in order, of each record: what `records=` takes."""
        return list(zip(*(np.split(signal, list(self.starts)) for signal in self.values()), strict=True))

    def __repr__(self) -> str:
        return self._account or super().__repr__()


def read(
    path: FilePath | Any,
    *names: str | int,
    rate: float | None = None,
    time: str | int | None = None,
    time_unit: str | None = None,
    raw: str | None = None,
    channels: int = 1,
    iq: bool = False,
    sheet: str | int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Recording:
    """Read signals from a table, workbook, sound file, radio capture, MAT, HDF5 or NumPy file, or a DataFrame.

    Time columns and scalars are not signals, but give the result's `rate`. Rows are put in order of time, and an
    empty cell or a lost row is NaN. Whatever is changed or left out is warned of.

    Args:
        path: A file, whose suffix says its format, or a DataFrame.
        names: Each is a signal's, in any case, or a column number from 1, and is the key of its array.
            Without names, every signal is read.
        rate: In hertz. It overrules the file's.
        time: The column of times, by name or number, or "none" to take the rows as they come.
        time_unit: The unit of the numbers in that column, such as "us", "ms" or "h".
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
    reading = Reading(rate, time, time_unit, raw, channels, iq, sheet, decimal, encoding, is_command=False)
    is_frame = hasattr(path, "dtypes")
    source = Source(Path("the table"), read_frame(path), reading) if is_frame else open_source(path, reading)
    reading.opened.clear()  # It and the source refer to each other, which would keep the columns in memory.
    signals, recording = _signals(source, names), Recording()
    for name, signal in signals.items():
        recording[name], starts = with_losses(signal.samples(0, signal.length), signal.gaps)
        recording.starts = sorted({*recording.starts, *starts})
    missing = {name: int(np.count_nonzero(np.isnan(samples))) for name, samples in recording.items()}
    recording.rate, recording.notes, recording._account = _account(source, signals, missing)
    recording.units = {name: signal.tracks[0].column.unit for name, signal in signals.items()}
    for text in recording.notes[len(source.remarks) :]:
        warn(text)
    return recording


def describe(path: FilePath, reading: Reading) -> str:
    """What printing `read` shows, with the file streamed."""
    source = open_source(path, reading)
    signals = _signals(source, ())
    missing = {name: sum(signal.gaps.values()) for name, signal in signals.items()}
    for name, signal in signals.items():
        missing[name] += sum(np.isnan(signal.samples(at, at + BLOCK)).sum() for at in range(0, signal.length, BLOCK))
    return _account(source, signals, missing)[2]


def _signals(source: Source, names: Sequence[str | int]) -> dict[str, Signal]:
    """Those of one log share a grid. Those of separate experiments, which a file may hold too, each have their own."""
    wanted = {str(name): choose(source, name, "read") for name in names}
    for channel in source.channels if not names else ():
        wanted[f"{channel.name} {channel.positions[0] + 1}" if channel.name in wanted else channel.name] = [channel]
    if not wanted:
        raise ValueError("; ".join([contents(source), *source.notes]))
    signals = {name: Signal.of(source, channels) for name, channels in wanted.items()}
    clocks = {name: clock for name, signal in signals.items() if (clock := signal.tracks[0].clock)}
    holders = {name: (c.column.name.rpartition(".")[0], len(c.column.values)) for name, c in clocks.items()}
    if source.tag_clocks or (names and all(clock.is_dated for clock in clocks.values())):
        holders = dict.fromkeys(holders, ("", 0))
    for holder in set(holders.values()):
        own = [name for name in holders if holders[name] == holder]
        signals |= dict(zip(own, together([signals[name] for name in own]), strict=True))
    return signals


def _account(
    source: Source, signals: dict[str, Signal], missing: Mapping[str, int]
) -> tuple[float | None, list[str], str]:
    """The one rate, the notes, and a text with those and a row for each column. It cannot steer a terminal."""
    rows = [
        [str(at + 1), column.name, source.roles[at], column.unit, "", ""] for at, column in enumerate(source.columns)
    ]
    notes = [text for signal in signals.values() for text in signal.notes]
    for name, signal in signals.items():
        length = signal.length + sum(signal.gaps.values())
        for at in (at for channel in signal.channels for at in channel.positions):
            rows[at][4:] = f"{length:,}", f"{missing[name]:,}"
        if missing[name] > sum(signal.gaps.values()) * len(signal.channels):
            notes.append(f"{source.path}: {name} has {missing[name]:,} missing values, which are NaN")
    rates = sorted(signal.rate for signal in signals.values() if signal.rate)
    if rates and rates_differ(rates[0], rates[-1]):
        notes.append(f"{source.path}: the signals' rates differ, from {rates[0]:.10g} Hz to {rates[-1]:.10g} Hz")
        rates = []
    notes = list(dict.fromkeys(notes))

    first, *_ = signals.values()
    records = list(first.gaps.values()).count(0) + 1
    heading = f"{source.path}: {records:,} record{'s' * (records > 1)} " + (
        f"at {rates[0]:.7g} Hz" if rates else "with no rate"
    )
    heading += f", in order of {first.sampling.clock.column.name}" if first.sampling.clock else ""
    rows.insert(0, ["", "Column", "Role", "Unit", "Samples", "Missing"])
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = [heading, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), *notes]
    return next(iter(rates), None), notes, "\n".join("".join(filter(str.isprintable, line)) for line in lines)
