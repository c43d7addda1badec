"""Signals that take turns in a table's rows, as historians and event loggers write them."""

import numpy as np

from tapwise.io.clocks import Clock
from tapwise.io.columns import MOST_LABELS, Column
from tapwise.io.names import TAG, VALUE, meaning

Part = tuple[str, Column, np.ndarray]  # A signal's name, the column that holds it, and its rows there.


def by_tag(table: list[Column], signals: list[Column], clock: Clock) -> list[Part]:
    """From rows of time, tag and value. Unlike states and runs, tags overlap in time, and are named so or alternate."""
    signals = [column for column in signals if VALUE.fullmatch(meaning(column.name)[0])] or signals
    for tags in sorted(table, key=lambda column: -len(column.labels)):
        is_named = bool(TAG.fullmatch(meaning(tags.name)[0]))
        is_coded = is_named and tags.kind == "number" and tags not in signals
        if not (is_coded or 1 < len(tags.labels) <= MOST_LABELS) or len(tags.values) != len(clock.column.values):
            continue
        codes, times = tags.values[:], clock.column.checked[:]
        rows = {code: np.flatnonzero(codes == code) for code in np.unique(codes[np.isfinite(codes)])[:MOST_LABELS]}
        overlap = sum(np.ptp(times[own]) for own in rows.values()) > 1.2 * np.ptp(times)
        is_unique = sum(len(np.unique(times[own])) for own in rows.values()) > 0.99 * len(times)
        share_times = is_unique and len(np.unique(times)) < 0.75 * len(times)
        changes = np.mean(np.diff(codes) != 0)
        alternate = (share_times and changes > 0.5) or (len(signals) == 1 and changes > 0.99)
        if overlap and (alternate or (is_named and not is_coded and (len(signals) == 1 or clock.is_dated))):
            label = {code: f"{tags.name} {code:g}" if is_coded else tags.labels[int(code)] for code in rows}
            return [(label[code] + f".{c.name}" * (len(signals) > 1), c, rows[code]) for code in rows for c in signals]
    return []


def by_turn(signals: list[Column]) -> list[Part]:
    """From columns that run at the same time, but never share a row."""
    if len(signals) < 2 or not np.isnan(signals[0].values[:64]).any():
        return []
    rows = [np.flatnonzero(~np.isnan(column.values[:])) for column in signals]
    if sum(map(len, rows)) > len(np.unique(np.concatenate(rows))) or min(map(len, rows)) < 8:
        return []
    overlap = max(own[0] for own in rows) < min(own[-1] for own in rows)
    return [(column.name, column, own) for column, own in zip(signals, rows, strict=True) if overlap]
