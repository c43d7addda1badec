"""`tw.read`: a file's signals as arrays."""

import warnings
from collections.abc import Sequence

import numpy as np

from tapwise.io.formats import FilePath, open_source
from tapwise.io.signals import Signal, choose, stream
from tapwise.io.source import Reading, rates_differ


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
        warnings.warn(text, stacklevel=2)
    return recording
