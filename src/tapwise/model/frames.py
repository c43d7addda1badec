"""Signals whose channels have names: pandas' DataFrame and Series, and Polars' DataFrame.

A model keeps the names and the rate in `about`. Nothing here imports pandas before it is handed some.
"""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.warning import warn
from tapwise.io.names import MAYBE_TIME, SECONDS, TIME, split_unit
from tapwise.io.timeline import RATE_TOLERANCE
from tapwise.model.about import kept_names, kept_rate

JITTER = 0.5  # of a step. Any more is a missing sample.
UNLIKE_RATES = 0.01


def is_labelled(signal: Any) -> bool:
    return hasattr(signal, "iloc") or hasattr(signal, "get_column")


def labels_of(x: Any, d: Any) -> dict[str, Any]:
    """The entries of `about` that these signals give: "input", "target" and "rate". Arrays give none."""
    found = {"input": _names(x), "target": _names(d), "rate": _rate(x, complain=True) or _rate(d)}
    return {key: value for key, value in found.items() if value}


def unlabelled(x: Any, d: Any, records: Any = None) -> tuple[Any, Any, Any, dict[str, Any]]:
    """The arguments of a fit with arrays for tables, all in the first record's order, and `labels_of` that record.

    Whatever is not a table is passed on as it is, to be checked as usual.
    """
    about: dict[str, Any] = {}

    def plain(x: Any, d: Any) -> tuple[Any, Any]:
        about.update(labels_of(x, d) | about)
        return by_name(x, about, "input"), by_name(d, about, "target")

    if isinstance(records, Iterable):
        records = [plain(*pair) if isinstance(pair, tuple | list) and len(pair) == 2 else pair for pair in records]
    return *plain(x, d), records, about


def by_name(signal: Any, about: dict[str, Any], role: str) -> Any:
    """A table as an array of the columns that the model knows as its "input" or "target", in the model's order."""
    if not is_labelled(signal):
        return signal
    rate, kept = _rate(signal), kept_rate(about)
    if rate and kept and not math.isclose(rate, kept, rel_tol=UNLIKE_RATES):
        warn(f"the {role} is at {rate:.7g} Hz, but the model at {kept:.7g} Hz: nothing is resampled")
    if not hasattr(signal, "columns"):
        return np.asarray(signal)
    # Column by column, since pandas makes objects of a whole frame whose types are mixed or nullable.
    columns = [np.asarray(getattr(signal, "iloc", signal)[:, at]) for at in places(signal, about, role)]
    return np.column_stack(columns) if columns else np.asarray(signal)


def places(table: Any, about: dict[str, Any], role: str) -> list[int]:
    """Where the model's channels are among a table's columns. A lone column may have any name."""
    given, known = list(map(str, _names(table))), list(kept_names(about, role))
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


def labelled_like(x: Any, y: Array, about: dict[str, Any]) -> Any:
    """y with the index of x and the target's names, if x is from pandas."""
    if not hasattr(x, "iloc"):
        return y
    import pandas

    names = about.get("target")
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


def _rate(signal: Any, complain: bool = False) -> float | None:
    seconds = _seconds(signal.index) if hasattr(signal, "iloc") and len(signal) > 1 else None
    if seconds is None:
        return None
    step = seconds[-1] / (len(seconds) - 1)
    if not (step > 0 and (abs(np.diff(seconds) - step) < JITTER * step).all()):
        if complain:
            warn("the index does not rise evenly, so it gives no rate; rows count as even steps")
        return None
    return float(round(1 / step) if math.isclose(round(1 / step), 1 / step, rel_tol=RATE_TOLERANCE) else 1 / step)


def _seconds(index: Any) -> Array | None:
    """Since the first row, for an index of dates, durations, or numbers with a name such as "time (ms)"."""
    index = index.to_timestamp() if hasattr(index, "to_timestamp") else index
    if index.dtype.kind in "mM":
        return np.asarray((index - index[0]) / np.timedelta64(1, "s"))
    name, unit = split_unit(str(index.name))
    # "time" alone may as well count samples or milliseconds, unless it has fractions.
    unit = unit or (name if name in SECONDS else "s" * (index.dtype.kind == "f"))
    if index.dtype.kind in "iuf" and unit in SECONDS and (TIME.fullmatch(name) or MAYBE_TIME.fullmatch(name)):
        return np.asarray(index - index[0], float) * SECONDS[unit]
    return None
