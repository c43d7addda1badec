"""Signals whose channels have names: pandas' DataFrame and Series, and Polars' DataFrame.

A model keeps the names and the rate in `labels`. An index of times is read as a file's time column is.
Nothing here imports pandas before it is handed some.
"""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Number
from pathlib import Path
from typing import Any

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.warning import warn
from tapwise.io.clocks import Clock
from tapwise.io.columns import Column, double
from tapwise.io.formats.arrays import read_frame
from tapwise.io.reading import Reading
from tapwise.io.sampling import Track, sample
from tapwise.io.source import Source
from tapwise.model.labels import kept_names, kept_rate

UNLIKE_RATES = 0.01


def is_labelled(signal: Any) -> bool:
    return hasattr(signal, "iloc") or hasattr(signal, "get_column")


def labels_of(x: Any, d: Any) -> dict[str, Any]:
    """The entries of `labels` that a stream's signals give: "input", "target" and "rate". Arrays give none."""
    if _clock(x) and _clock(d) and not x.index.equals(d.index):
        raise ValueError("x and d have different times in their index: align them, or pass arrays to pair their rows")
    return _labels(x, d, _even_rate(x) or _even_rate(d))


def unlabelled(
    x: Any, d: Any, records: Any = None, known: dict[str, Any] | None = None
) -> tuple[Any, Any, Any, dict[str, Any]]:
    """The arguments of a fit with arrays for tables, all in the first record's order, and that record's labels.

    Signals with an index of times are put in its order and joined by it, and a gap there begins a new record.
    Whatever is not a table is passed on as it is, to be checked as usual. `known` labels give the order instead.
    """
    labels = dict(known or {})

    def stretches(pair: Any) -> list[Any]:
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            return [pair]
        labels.update(_labels(pair[0], pair[1], None) | labels)
        found, rate = _by_time(pair, [_array(pair[0], labels, "input"), _array(pair[1], labels, "target")])
        labels.update(_labels(None, None, rate) | labels)
        _compare_rates(rate, labels, "record")
        return found

    if isinstance(records, Iterable):
        records = [stretch for pair in records for stretch in stretches(pair)]
    found = stretches((x, d))
    if found[1:] and records is None:
        return None, None, found, labels
    return found[0][0], found[0][1], records, labels


def by_name(signal: Any, labels: dict[str, Any], role: str) -> Any:
    """A table as an array of the columns that the model knows as its "input" or "target", in the model's order."""
    _compare_rates(_even_rate(signal), labels, role)
    return _array(signal, labels, role)


def places(table: Any, labels: dict[str, Any], role: str) -> list[int]:
    """Where the model's channels are among a table's columns. A lone column may have any name."""
    given, known = list(map(str, _names(table))), list(kept_names(labels, role))
    if not known or given == known or len(given) == len(known) == 1:
        return list(range(len(given)))
    for name in known:
        if given.count(name) != 1 or known.count(name) != 1:
            fault = "no column" if name not in given else "more than one column"
            raise ValueError(
                f"the model's {role} is {known}, but {given} has {fault} {name!r}: "
                "rename the columns, or pass an array in the model's order"
            )
    return [given.index(name) for name in known]


def labelled_like(x: Any, y: Array, labels: dict[str, Any]) -> Any:
    """y with the index of x and the target's names, if x is from pandas."""
    if not hasattr(x, "iloc"):
        return y
    import pandas

    names = labels.get("target")
    names = names if isinstance(names, list) and len(names) == math.prod(y.shape[1:]) else None
    if y.ndim == 1:
        return pandas.Series(y, x.index, name=names and names[0])
    return pandas.DataFrame(y, x.index, names)


def _names(signal: Any) -> list[str | int]:
    """As JSON can hold them."""
    if not is_labelled(signal):
        return []
    labels = signal.columns if hasattr(signal, "columns") else [signal.name] * (signal.name is not None)
    return [int(label) if isinstance(label, Integral) else str(label) for label in labels]


def _labels(x: Any, d: Any, rate: float | None) -> dict[str, Any]:
    return {key: value for key, value in {"input": _names(x), "target": _names(d), "rate": rate}.items() if value}


def _array(signal: Any, labels: dict[str, Any], role: str) -> Any:
    if not hasattr(signal, "columns"):
        return np.asarray(signal) if is_labelled(signal) else signal
    # Column by column, since pandas makes objects of a whole frame whose types are mixed or nullable.
    columns = {at: np.asarray(getattr(signal, "iloc", signal)[:, at]) for at in places(signal, labels, role)}
    for at, column in columns.items():
        if column.dtype.kind in "mM" or (len(column) and not isinstance(column[0], Number | np.bool_)):
            raise ValueError(
                f"the {role}'s column {signal.columns[at]!r} holds no numbers: drop it, or make it the index"
            )
    return np.column_stack(list(columns.values())) if columns else np.asarray(signal)


def _clock(signal: Any) -> Clock | None:
    """An index of dates, durations, or numbers with a name such as "time (ms)"."""
    if not hasattr(signal, "iloc") or len(signal) < 2:
        return None
    index = signal.index
    is_time = index.dtype.kind in "mM" or hasattr(index, "to_timestamp") or (index.name and index.dtype.kind in "iuf")
    if not is_time:
        return None
    rows = index.to_frame(name="row").assign(row=0.0)
    clocks = Source(Path("the index"), read_frame(rows), Reading(is_command=False)).clocks
    # "time" alone may as well count samples or milliseconds, unless it has fractions.
    return next((c for c in clocks if c.unit or not (c.is_guess or index.dtype.kind != "f")), None)


def _even_rate(signal: Any) -> float | None:
    """For calls that take the rows as they come."""
    if not (clock := _clock(signal)):
        return None
    if clock.timeline.is_even and not (clock.timeline.gaps or clock.timeline.is_reordered):
        return clock.timeline.rate(clock.unit or 1)
    warn("the index does not rise evenly, so it gives no rate; rows count as even steps")
    return None


def _compare_rates(rate: float | None, labels: dict[str, Any], role: str) -> None:
    if rate and (kept := kept_rate(labels)) and not math.isclose(rate, kept, rel_tol=UNLIKE_RATES):
        warn(f"the {role} is at {rate:.7g} Hz, but the model at {kept:.7g} Hz: nothing is resampled")


def _by_time(tables: Sequence[Any], arrays: list[Any]) -> tuple[list[Any], float | None]:
    """The stretches between gaps, and their rate. A signal without times goes with the other's rows."""
    x, d = map(_clock, tables)
    clocks = [x or d, d or x]
    if not all(
        clock and np.shape(array)[:1] == (len(clock.column.values),)
        for clock, array in zip(clocks, arrays, strict=True)
    ):
        return [tuple(arrays)], None
    tracks = [
        Track(
            Column(role, double(values), origin="the index"), clock, clock.timeline.rate(clock.unit or 1), role == "x"
        )
        for role, clock, array in zip("xd", clocks, arrays, strict=True)
        if clock
        for values in np.reshape(array, (len(array), -1)).T
    ]
    sampling = sample(tracks, "all")
    if not sampling.notes:
        return [tuple(arrays)], sampling.rate
    for text in sampling.notes:
        warn(text)
    sides = np.split(
        np.column_stack([vector[:] for vector in sampling.vectors]), [math.prod(np.shape(arrays[0])[1:])], 1
    )
    sides = [side.reshape(-1, *np.shape(array)[1:]) for side, array in zip(sides, arrays, strict=True)]
    return list(zip(*(np.split(side, list(sampling.gaps)) for side in sides), strict=True)), sampling.rate
