"""What the lines above a table say: names, units and settings."""

import re
from collections.abc import Iterable, Sequence

from tapwise.io.cells import Notation, shown_decimal
from tapwise.io.dates import is_time
from tapwise.io.names import SECONDS, TIME, is_setting, split_unit
from tapwise.io.rows import Row, is_word, split

SETTING = re.compile(r"([^\W\d][^\t:=,;]{0,60}?)[\s:=]+(\d[\d.,]*(?:[eE][-+]?\d+)?)(?![\d:])[ \t]?([^\W\d][\w/]*)?")
UNIT_CELL = re.compile(
    r"|-|[\[(].*[\])]|[pnuµμmck]?(s|v|a|w|g|m|n|l|pa|hz|nm|bar|ohm)|(sec|second|volt|amp|ampere|count|sample|unit)s?"
    r"|sequence|min|h|db[mv]?|deg ?[cf]?|rad|rpm|psi|ppm|[ck]|a\.u\.|.*[°%].*|\w{1,4}/\w{1,4}.?",
    re.IGNORECASE,
)


def find_names(lines: list[str], first: str, width: int, separator: str) -> tuple[Row, list[Row]]:
    """The names above the `first` line of samples, and the other headings, which may state settings.

    Names are the last heading with a cell for each column that holds no units. A number in the units' row,
    beyond the samples, is a setting that the cell above it names.
    """
    headings = [_cells(line, separator) for line in lines]
    if headings and len(last := headings[-1]) == width - 1 > 1 and all(map(is_word, last)):
        if lines[-1].rstrip(" ").endswith(separator):
            last.append("")
        elif first.startswith('"1"') or is_time(split(first, separator)[0]):  # Row numbers, or a date before its time.
            last.insert(0, "")
    headings = [row for row in headings if row]

    def fits(row: Row) -> bool:
        is_wide = len(row) == width or (len(row) > width and separator != " ")
        states_rate = any(map(is_setting, find_settings([row[:width]], ".")))
        return is_wide and not row[0].endswith((":", "=")) and not states_rate

    fitting = [at for at, row in enumerate(headings) if fits(row)]
    if not fitting:
        return [], headings
    top = fitting[-1]
    while top - 1 in fitting and _are_units(headings[top][:width]):
        top -= 1
    if headings[0][0] == "TOA5" and 1 in fitting:  # Campbell's loggers: the station, names, units and processing.
        top = 1
    names = headings.pop(top)
    units = headings[top] if top < len(headings) else []
    for at, unit in enumerate(map(_unit, units[:width])):
        if unit in SECONDS and (at == 0 or SECONDS[unit] != 1) and not split_unit(names[at])[1]:
            names[at] += f" ({unit})"
    return names, [*headings, names[width:], *map(list, zip(names[width:], units[width:], strict=False))]


def _cells(line: str, separator: str) -> Row:
    line = line.lstrip("#% ")
    if separator == " " and '"' not in line:
        return re.findall(r"\S+(?: [\[(].*?[\])])?", line.strip())  # "Time (s)" is one name.
    return split(line, separator)


def _unit(cell: str) -> str:
    return cell.strip("[]()").casefold()


def _are_units(cells: Row) -> bool:
    """All are known units, or the first is one of time, or they repeat as names seldom do."""
    filled = [cell for cell in cells if cell]
    repeat = len(set(filled)) < len(filled) and not TIME.fullmatch(split_unit(cells[0])[0])
    return all(map(UNIT_CELL.fullmatch, cells)) or (_unit(cells[0]) in SECONDS and len(cells[0]) > 1) or repeat


def find_settings(rows: Iterable[Sequence[str]], decimal: str) -> dict[str, float]:
    """Values from rows like 'Sample rate,48000' or '# fs = 48 kHz'."""
    settings = {}
    for label, text, unit in (found for row in rows for found in SETTING.findall("\t".join(row)[:1000])):
        text = text.rstrip(".,")
        if isinstance(value := Notation(shown_decimal([text]) or decimal).number(text), float):
            settings[f"{label} ({unit})" if unit and not split_unit(label)[1] else label] = value
    return settings
