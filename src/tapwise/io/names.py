"""What the names of columns and settings mean."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

UNIT = re.compile(
    r"(?i)\s*(?:[\[(]((?:[^\[\]()]|\([^()]*\))*)[\])]"
    r"|(?:[_/ ]|\s/\s| in )([munμ]?s|m?secs?|seconds|mins?|minutes|h|hrs?|hours|days|[kmg]?hz|(?<=/)[mμ]?[av]))$"
)
DAY = 86400
SECONDS = {
    word + plural: factor
    for words, factor in {
        "ps picosecond": 1e-12,
        "ns nsec nanosecond nano": 1e-9,
        "us μs usec μsec microsecond micro": 1e-6,
        "ms msec millisecond milli": 1e-3,
        "s sec second": 1.0,
        "min minute": 60.0,
        "h hr hour": 3600.0,
        "d day": 86400.0,
    }.items()
    for word in words.split()
    for plural in ("", "s" * (len(word) > 1 and not word.endswith("s")))
}
HERTZ = re.compile(r"([kmg])(hz|sa?/s|sps)")

# These name time wherever they stand. The rest may name a signal too: T is often a temperature.
TIME = re.compile(
    r"((elapsed|rel(ative)?|abs(olute)?|unix|epoch|utc|local|sample|sim|log|system).?)?"
    r"(times?|time.?stamps?|date.?(time)?)(.?(utc|local|elapsed))?|tout|elapsed|x.?(axis|value)|zeit|temps|tiempo|tempo"
)
MAYBE_TIME = re.compile(
    r"t|ts|epoch|(milli|micro|nano)?(secs?|seconds?)|millis|micros|[mu]s|minutes?|hours?|.*time|time(stamp)?[\W_\d].*"
)
INDEX = re.compile(
    r"n|k|nr|number|no\.?|index|idx|__index_level_0__|samples?(.?(no\.?|number|index))?|sequence|row|record|scan"
)
RATE = re.compile(r"f_?s|sr|s_?rate|(sampl(e|ing).?)?rate|samp.?rate|sampl(e|ing).?freq(uency)?")
PERIOD = re.compile(
    r"t_?s|dt|delta.?[tx]|[xt].?inc|(\w+.)?increment|(sampl(e|ing)|time|t).?(period|interval|step)|sampl(e|ing).?time"
)
TAG = re.compile(r"_?(tag|entity|sensor|signal|channel|topic|field|var|variable|parameter|metric).?(name|id)?|name|id")
VALUE = re.compile(r".*value|_?(val|state|reading|payload|data)")
FLAG = re.compile(r"(.*?)[\W_]*(?:quality|qual|qc|flags?|status|valid)(?:[\W_]*(?:code|flag|\d+))?")
IN_PHASE = re.compile(r"(?<![a-z])(i|real|re)(?![a-z])")
QUADRATURE = {"i": "q", "real": "imag", "re": "im"}


def split_unit(label: str) -> tuple[str, str]:
    """'Time (ms)' and 'time_ms' both give ('time', 'ms')."""
    label = unicodedata.normalize("NFKC", label).casefold().strip(" #%:=")
    found = UNIT.search(label)
    return (label[: found.start()], found[1] or found[2] or "") if found else (label, "")


def unit_in(label: str) -> str:
    """The unit in a name, as it is written there. A number in brackets only counts."""
    found = UNIT.search(unicodedata.normalize("NFKC", label).strip())
    unit = found[1] or found[2] or "" if found else ""
    return "" if unit.isdecimal() else unit


def seconds_in(unit: str) -> float | None:
    """How long a unit of time is, or None for any other."""
    return SECONDS.get(unicodedata.normalize("NFKC", unit).casefold())


def meaning(label: str) -> tuple[str, str]:
    """The name and unit, without the structures or groups that hold it: 'run(2).Ts' gives ('ts', '')."""
    name, unit = split_unit(label)
    return re.split(r"(?<=\S)\.(?=\w)", name)[-1], unit


def matches(name: str, labels: Sequence[str]) -> list[int]:
    """The labels that a name means: as it is, or else in any case, without a unit, or without what holds them."""
    spellings: list[Any] = [str, str.casefold, lambda label: split_unit(label)[0], lambda label: meaning(label)[0]]
    for spell in spellings[: 3 if name.isdecimal() or "." in name else 4]:
        if found := [at for at, label in enumerate(labels) if label and spell(label) == spell(name)]:
            return found
    openings = f"{name.casefold()},", f"{name.casefold()}/"  # As in "Temp, °C".
    return [at for at, label in enumerate(labels) if label.casefold().startswith(openings)]


def kinship(one: str, other: str) -> int:
    """How many structures or groups hold both."""
    return sum(other.startswith(one[: dot.end()]) for dot in re.finditer(r"\.", one))


def stated_rate(scalars: Mapping[str, float], beside: str = "") -> float | None:
    """The rate that a setting gives; of several, the one kept nearest to the signal `beside`."""
    for label in sorted(scalars, key=lambda label: -kinship(label, beside)):
        (name, unit), value = meaning(label), scalars[label]
        if 0 < value < math.inf and RATE.fullmatch(name):
            prefix = HERTZ.fullmatch(unit)
            return value * 1000 ** (" kmg".index(prefix[1]) if prefix else 0)
        if 0 < value < math.inf and PERIOD.fullmatch(name):
            return float(f"{1 / (value * SECONDS.get(unit, 1)):.12g}")
    return None


def is_setting(label: str) -> bool:
    return any(pattern.fullmatch(meaning(label)[0]) for pattern in (RATE, PERIOD))


def is_flag_of(label: str, value: str) -> bool:
    """'u_quality' beside 'u', 'u_value' or 'u (V)', and a bare 'Quality' beside anything."""
    found = FLAG.fullmatch(split_unit(label)[0])
    return bool(
        found and re.fullmatch(rf"{re.escape(found[1])}([\W_]*val(ue)?)?" if found[1] else ".*", split_unit(value)[0])
    )


def complex_pairs(names: Mapping[int, str]) -> dict[tuple[int, int], str]:
    """The columns whose names differ only in I and Q, re and im, or real and imag, and a name for each pair."""
    pairs = {}
    free = {at: name.casefold() for at, name in names.items()}
    for at, name in list(free.items()):
        for mark in IN_PHASE.finditer(name):
            before, after = name[: mark.start()], name[mark.end() :]
            twins = [other for other in free if free[other] == before + QUADRATURE[mark[0]] + after]
            if twins and at in free:
                stem = (names[at][: mark.start()] + names[at][mark.end() :]).replace("()", "").strip(" _-.")
                pairs[at, twins[0]] = stem if stem[:1].isalpha() else f"IQ{stem}"
                del free[at], free[twins[0]]
    return pairs
