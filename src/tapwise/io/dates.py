"""Dates and times of day in text, as seconds since 1970 or since midnight."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

DAY = 86400
TIME_OF_DAY = re.compile(
    r"(?:(?P<days>\d+) days?,? )?(?<![\d:])(?=\d+:\d)"
    r"(?:(?P<hours>\d+):(?!\d\d[.,]\d))?"  # A spreadsheet shows 12:34.5 without its hours.
    r"(?P<minutes>\d\d?)(?::(?P<seconds>\d\d?)(?:[.,:](?P<fraction>\d+))?)?"
    r"(?: ?(?P<half>[AaPp])\.?[Mm]\.?)?(?: ?(?:Z|UTC|[A-Z]{2,3}T)\b)?"
    r"(?: ?(?P<sign>[-+])(?P<ahead>\d\d):?(?P<more>\d\d)?)?"
)
RESEMBLES_TIME = re.compile(r"\d:\d|\d([-/.])\w+\1\d|\d{8}T\d|^\d{4}-\d\d$|[a-zA-Z]{3}.* \d{2,4}$")
COMPACT = re.compile(r"((?:19|20)\d{6})[ _]?(\d{4}|\d{6})")  # 202403011230, which is no count of seconds.
WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)
# Where several read a column alike, the first is kept, and results are written so.
FORMS = (
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%Y-%m", "%Y%m%d"),
    *(form.replace("M", month) for form in ("%d M %Y", "M %d %Y", "%Y M %d", "%d M %y") for month in ("%b", "%B")),
    "",
)


@dataclass(frozen=True)
class Calendar:
    """One way to read dates: the order of their parts, or none for times of day alone."""

    form: str = FORMS[0]
    is_utc: bool = False

    def seconds(self, cell: str) -> float | None:
        """None for a cell that is not a time of this form."""
        if compact := COMPACT.fullmatch(cell):
            cell = f"{compact[1]}T{compact[2]}"
        if self.form == FORMS[0] and (cell[4:5] == "-" or cell[8:9] == "T"):
            try:  # Most logs, ten times as fast.
                moment = datetime.fromisoformat(cell)
                return moment.timestamp() if moment.tzinfo else (moment - datetime(1970, 1, 1)).total_seconds()
            except ValueError:
                pass
        day, time, _ = _split(cell)
        if not self.form:
            return None if day else time
        is_number = time is None and day.isdecimal() and len(day) != 8
        midnight = None if is_number else _midnight(day, self.form)
        return None if midnight is None else midnight + (time or 0)

    def texts(self, seconds: np.ndarray) -> list[str]:
        """To the microsecond, without zeros at the end."""
        days, rest = np.divmod(np.round(seconds * 1e6).astype(np.int64), DAY * 10**6)
        dates = {day: datetime.fromtimestamp(day * DAY, UTC).strftime(self.form) for day in set(days.tolist())}
        times = (text[11:].rstrip("0").rstrip(".") for text in np.datetime_as_string(rest.view("M8[us]")).tolist())
        zone = "Z" * self.is_utc
        return [f"{dates[day]} {time}{zone}".lstrip() for day, time in zip(days.tolist(), times, strict=True)]


def _split(cell: str) -> tuple[str, float | None, bool]:
    """The cell without its time of day, that time in seconds, and whether it was given with its offset from UTC."""
    found = TIME_OF_DAY.search(cell)
    if not found:
        return cell.strip(), None, False
    hours, minutes, seconds, days, ahead, more = (
        int(found[name] or 0) for name in ("hours", "minutes", "seconds", "days", "ahead", "more")
    )
    if found["half"]:
        hours = hours % 12 + 12 * (found["half"] in "pP")
    minutes -= (60 * ahead + more) * (-1 if found["sign"] == "-" else 1)
    time = DAY * days + 3600 * hours + 60 * minutes + seconds + float(f"0.{found['fraction'] or 0}")
    return (cell[: found.start()].rstrip("T") + cell[found.end() :]).strip(" []'"), time, bool(found["sign"])


@functools.lru_cache(1024)
def _midnight(day: str, form: str) -> float | None:
    spaced = " ".join(re.findall(r"[^\W_]+", WEEKDAY.sub("", day)))
    try:
        return datetime.strptime(spaced, re.sub("[-/]", " ", form)).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None


def is_time(cell: str) -> bool:
    resembles = len(cell) < 50 and (RESEMBLES_TIME.search(cell) or COMPACT.fullmatch(cell))
    return bool(resembles) and any(Calendar(form).seconds(cell) is not None for form in FORMS)


def find_calendars(cells: Sequence[str], name: str) -> tuple[Calendar, ...]:
    """The calendars that read the most of a column's cells, if that is over half. 20240301 needs the name "date"."""
    some = cells[:: len(cells) // 8 + 1]
    if not any(is_time(cell) or (name.casefold() == "date" and len(cell) == 8) for cell in some):
        return ()
    examples = list({_split(cell)[0]: cell for cell in cells[:: len(cells) // 256 + 1]}.values())
    counts = {form: _count(Calendar(form), examples) for form in FORMS}
    is_utc = _split(cells[0])[2] or cells[0].endswith("Z")
    found = tuple(Calendar(form, is_utc) for form, count in counts.items() if count == max(counts.values()))
    return found if 2 * _count(found[0], cells[:64]) > len(cells[:64]) else ()


def _count(calendar: Calendar, cells: Iterable[str]) -> int:
    return sum(calendar.seconds(cell) is not None for cell in cells)
