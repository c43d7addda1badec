"""What every format has in common: columns, of which some are signals and some tell the time."""

import math
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

BLOCK = 65536  # Samples in a block of a stream.
HEAD = 4096  # Rows that decide what each column is.
RATE_TOLERANCE = 2e-5  # A rate taken from rounded times is not exact.

UNIT = re.compile(r"\s*(?:[\[(](.*)[\])]|[_/ ]([mun]?s))$")
SECONDS = {"ms": 1e-3, "us": 1e-6, "μs": 1e-6, "\ufffds": 1e-6, "ns": 1e-9, "ps": 1e-12, "min": 60, "h": 3600}
HERTZ = {"khz": 1e3, "mhz": 1e6, "ghz": 1e9}
TIME = re.compile(r"t|ts|time|times|time.?stamp|secs?|seconds?|x-axis")
INDEX = re.compile(r"n|k|index|idx|samples?|sequence|row")
RATE = re.compile(r"f_?s|sr|(sampl(e|ing).?)?rate|sampl(e|ing).?freq(uency)?")
PERIOD = re.compile(r"t_?s|dt|increment|sampl(e|ing).?(period|interval|time)")
IN_PHASE = re.compile(r"(?<![a-z])(i|real|re)(?![a-z])")
QUADRATURE = {"i": "q", "real": "imag", "re": "im"}


@dataclass(frozen=True)
class Column:
    """One vector of a file. `group` names the matrix or recording that it is a channel of."""

    name: str
    head: np.ndarray
    length: int | None = None
    group: str | None = None


@dataclass(frozen=True)
class Channel:
    """One signal: the position of its column, or of its I and Q columns."""

    name: str
    positions: tuple[int, ...]


class Source(ABC):
    """A file's columns, by position from 0, sorted into signals and time."""

    def __init__(self, path: Path, columns: Mapping[int, Column], scalars: Mapping[str, float]) -> None:
        self.path = path
        self.columns = columns
        self.notes: list[str] = []
        self.rate = stated_rate(scalars)
        self.clocks = [at for at in columns if len(columns) > 1 and is_clock(columns[at], first=at == 0)]
        self.clock = self._read_clock()
        self.channels = pair_up({at: column.name for at, column in columns.items() if at not in self.clocks})
        if not self.channels:
            raise ValueError(f"{path} holds no signal")

    @abstractmethod
    def chunks(self, positions: Sequence[int]) -> Iterator[np.ndarray]:
        """These columns from start to end, as (samples, columns) arrays of any length."""

    def _read_clock(self) -> int | None:
        """Take the rate from a time column, and return the column that results should carry along."""
        for at in self.clocks:
            column = self.columns[at]
            name, unit = split_unit(column.name)
            step, wobble = line_through(column.head)
            if INDEX.fullmatch(name) or (not TIME.fullmatch(name) and np.isclose(step, 1)):
                continue
            if wobble > 0.3 * step:  # Rounded times stay below this; a lost row gives 0.5 or more.
                self.notes.append(f"{self.path}: {column.name} is uneven, but rows are taken as evenly spaced")
            else:
                rate = 1 / (step * SECONDS.get(unit, 1))
                is_whole = abs(round(rate) - rate) < RATE_TOLERANCE * rate
                self.rate = self.rate or float(round(rate) if is_whole else f"{rate:.7g}")
                return at
        return self.clocks[0] if self.clocks and self.rate is None else None


def rates_differ(one: float | None, other: float | None) -> bool:
    """False if either is not known."""
    return bool(one and other and not math.isclose(one, other, rel_tol=RATE_TOLERANCE))


def split_unit(label: str) -> tuple[str, str]:
    """'Time (ms)' and 'time_ms' both give ('time', 'ms')."""
    label = unicodedata.normalize("NFKC", label).casefold().strip(" #%:=")
    found = UNIT.search(label)
    return (label[: found.start()], found[1] or found[2] or "") if found else (label, "")


def stated_rate(scalars: Mapping[str, float]) -> float | None:
    for label, value in scalars.items():
        name, unit = split_unit(label)
        if 0 < value < np.inf and RATE.fullmatch(name):
            return value * HERTZ.get(unit, 1)
        if 0 < value < np.inf and PERIOD.fullmatch(name):
            return float(f"{1 / (value * SECONDS.get(unit, 1)):.12g}")
    return None


def line_through(values: np.ndarray) -> tuple[float, float]:
    """The slope of the best line through the finite values, and their greatest distance from it."""
    rows = np.flatnonzero(np.isfinite(values))
    rise = values[rows] - values[rows[0]]
    line = np.polyfit(rows, rise, 1)
    return float(line[0]), float(np.abs(rise - np.polyval(line, rows)).max())


def is_clock(column: Column, first: bool) -> bool:
    """Time rises and is named so, or comes first and rises in a straight line."""
    values = column.head[np.isfinite(column.head)]
    if np.iscomplexobj(values) or len(values) < 2 or values[0] == values[-1] or (np.diff(values) < 0).any():
        return False
    name, _ = split_unit(column.name)
    if TIME.fullmatch(name) or INDEX.fullmatch(name):
        return True
    return first and len(values) >= 8 and line_through(column.head)[1] < 0.02 * (values[-1] - values[0])


def pair_up(names: Mapping[int, str]) -> list[Channel]:
    """Join columns whose names differ only in I and Q, re and im, or real and imag."""
    channels = []
    free = {at: name.casefold() for at, name in names.items()}
    for at, name in list(free.items()):
        for mark in IN_PHASE.finditer(name):
            before, after = name[: mark.start()], name[mark.end() :]
            twins = [other for other in free if free[other] == before + QUADRATURE[mark[0]] + after]
            if twins and at in free:
                stem = (names[at][: mark.start()] + names[at][mark.end() :]).replace("()", "").strip(" _-.")
                label = stem if stem[:1].isalpha() else f"IQ{stem}"
                channels.append(Channel(label, (at, twins[0])))
                del free[at], free[twins[0]]
    channels += [Channel(names[at], (at,)) for at in free]
    return sorted(channels, key=lambda channel: channel.positions)


def in_blocks(chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Cut a stream anew, so that every block but the last has BLOCK samples."""
    rest = np.empty(0)
    for chunk in chunks:
        if len(rest):
            missing = BLOCK - len(rest)
            rest, chunk = np.concatenate([rest, chunk[:missing]]), chunk[missing:]
            if len(rest) < BLOCK:
                continue
            yield rest
        *full, rest = np.split(chunk, range(BLOCK, len(chunk) + 1, BLOCK))
        yield from full
    if len(rest):
        yield rest
