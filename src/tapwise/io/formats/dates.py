"""Dates, times of day and durations in text, as seconds since 1970 or since midnight."""

import re
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from tapwise.io.names import DAY

ORDERS = {"ymd": "%Y-%m-%d", "dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y"}  # With the form that results are written in.
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|at|t")
COMPACT = re.compile(r"^(\d{8})[ T_](\d\d)(\d\d)(\d\d)?")  # 20240301T1230
CLOCK = re.compile(
    r"(?:(?P<days>\d+)(?: ?d| days?,?) )?(?<![\d:])(?=\d+:\d)"
    r"(?:(?P<hours>\d+):(?!\d\d[.,]\d))?"  # A spreadsheet shows 12:34.5 without its hours.
    r"(?P<minutes>\d\d?)(?::(?P<seconds>\d\d?)?(?:[.,:](?P<fraction>\d+))?)?"
    r"(?: ?(?P<half>[AaPp])\.?[Mm]\.?)?(?: ?(?:Z|UTC|[A-Z]{2,3}T)\b)?"
    r"(?: ?(?P<sign>[-+])(?P<ahead>\d\d):?(?P<more>\d\d)?(?: [A-Z]{3,4})?)?"
)


def readings(cell: str) -> list[float]:
    """A cell's seconds in each of the ORDERS, since only a whole column can settle which. NaN where it is no time."""
    cell = COMPACT.sub(r"\1 \2:\3:\4", cell)
    if not (found := CLOCK.search(cell[:60])):
        return _midnights(cell[:60])
    days, hours, minutes, seconds, ahead, more = (
        int(found[name] or 0) for name in ("days", "hours", "minutes", "seconds", "ahead", "more")
    )
    if found["half"]:
        hours = hours % 12 + 12 * (found["half"] in "pP")
    minutes -= (60 * ahead + more) * (-1 if found["sign"] == "-" else 1)
    time = DAY * days + 3600 * hours + 60 * minutes + seconds + float(f"0.{found['fraction'] or 0}")
    date = (cell[: found.start()] + cell[found.end() :]).strip(" []'")
    return [midnight + time for midnight in _midnights(date)] if date else [time] * len(ORDERS)


def is_time(cell: str) -> bool:
    return bool(re.search(r"\d", cell)) and not np.isnan(readings(cell)).all()


@lru_cache(1024)
def _midnights(date: str) -> list[float]:
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)\b", r"\1-\2-\3", date.casefold())
    date = re.sub(r"^(\d{4}-\d\d)$", r"\1-1", re.sub(r"^([a-z]{3,9}\W\d{4})$", r"1 \1", date))  # A month alone.
    words = [word for word in re.findall(r"\d+|[^\W\d_]+|[,;|]\S", date) if not FILLER.fullmatch(word)]
    return [_midnight(dict(zip(order, words, strict=True))) if len(words) == 3 else np.nan for order in ORDERS]


def _midnight(parts: dict[str, str]) -> float:
    try:
        month = int(parts["m"]) if parts["m"].isdecimal() else MONTHS.index(parts["m"][:3]) + 1
        year = int(parts["y"]) + (len(parts["y"]) == 2) * (2000 if parts["y"] < "69" else 1900)
        return datetime(year, month, int(parts["d"]), tzinfo=UTC).timestamp() if year > 999 else np.nan
    except (ValueError, OverflowError):
        return np.nan


def settle_order(times: np.ndarray) -> int | None:
    """Which column of (cells, ORDERS) reads the most cells, and then has the fewest gaps and steps back.

    None if that leaves two which differ in their step.
    """
    found = []
    for at, each in enumerate(times.T):
        steps = np.diff(each[np.isfinite(each)])
        usual = np.median(abs(steps[steps != 0])) if steps.any() else 0
        oddness = np.sum(abs(steps) > 1.5 * usual) + min(np.sum(steps > 0), np.sum(steps < 0))
        found.append(((-len(steps), oddness), at, usual))
    merit, best, step = min(found)
    return best if all(np.isclose(usual, step) for other, _, usual in found if other == merit) else None
