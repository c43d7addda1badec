"""Numbers as people and spreadsheets write them: decimal marks, thousands, signs and units."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from tapwise.io.reading import Reading

OTHER = {".": ",", ",": "."}
GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}"
UNIT = r"[$€£¥%]|[°μΩa-zA-Z]{1,4}(?:/[a-zA-Z]{1,3}\d?)?|(?:second|minute|hour)s?"
PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
COMPLEX = re.compile(rf"\(?(?:{PLAIN}(?=[-+]))?{PLAIN}[ij]\)?")
EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,095 is about one, or about a thousand.
LABEL = re.compile(r"\d+(?![mun]?s$|[mk]?[VW]$|mA$)[a-zA-Z]+")  # Like 3B or 2nd.
NUMBERS = {
    decimal: re.compile(
        rf"(?P<debit>\()?(?P<sign>[-+])?(?P<money>[$€£¥])? ?(?=\{decimal}?\d)"
        rf"(?P<whole>[1-9]\d{{0,2}}(?:[{other}{GROUPING}]\d{{2,3}})*[{other}{GROUPING}]\d{{3}}|\d*)"
        rf"(?:\{decimal}(?P<fraction>\d*))?(?:[eEdD](?P<power>[-+]?\d+))? ?(?P<unit>{UNIT})?(?(debit)\))(?P<minus>-)?"
    )
    for decimal, other in OTHER.items()
}


def undressed(cell: str, decimal: str) -> tuple[str, str] | None:
    """A number as a parser expects it, and its unit. None for a cell that is no number with this decimal mark."""
    cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()
    if cell.endswith(("i", "j", ")")) and COMPLEX.fullmatch(packed := cell.replace(" ", "").replace("+-", "-")):
        return packed.replace("i", "j"), ""
    if not (found := NUMBERS[decimal].fullmatch(cell)) or LABEL.fullmatch(cell):
        return None
    sign = "-" * bool(found["debit"] or found["minus"] or found["sign"] == "-")
    whole = "".join(filter(str.isdecimal, found["whole"]))
    power = int(found["power"] or 0) - 2 * (found["unit"] == "%")
    return f"{sign}0{whole}.{found['fraction'] or 0}e{power}", found["unit"] or found["money"] or ""


def is_number(cell: str) -> bool:
    return bool(undressed(cell, ".") or undressed(cell, ","))


def shown_decimal(cells: Sequence[str]) -> str | None:
    """The decimal mark, if these cells show it."""
    votes = Counter((bool(undressed(cell, ".")), bool(undressed(cell, ","))) for cell in cells)
    points, commas = votes[True, False], votes[False, True]
    if points or commas:
        return "." if points >= commas else ","
    # Decimals come either always, or without zeros at their end: 950 beside 1,090 can only be thousands.
    padded = [cell for cell in cells if cell.endswith("0") and EITHER.fullmatch(cell)]
    return OTHER[padded[0][-4]] if padded and _cross_a_thousand(cells) else None


def _cross_a_thousand(cells: Sequence[str]) -> bool:
    """Whether several whole hundreds, and not just a code like -999, stand beside numbers like 1.095."""
    hundreds = {cell for cell in cells if re.fullmatch(r"-?[1-9]\d\d", cell)}
    return len(hundreds) > 2 and any(re.fullmatch(r"-?1[.,]\d{3}", cell) for cell in cells)


def decimal_marks(columns: Sequence[Sequence[str]], separator: str, reading: Reading) -> list[str]:
    """The mark that each column shows, or else that which most show.

    If none does, commas go with semicolons and points with all else. A mark against that custom is not guessed at.
    """
    if reading.decimal:
        return [reading.decimal] * len(columns)
    shown = [shown_decimal(cells[:: len(cells) // 32 + 1]) or shown_decimal(cells[:512]) for cells in columns]
    usual = max(filter(None, shown), key=shown.count, default=None)
    if not usual and (doubtful := next((cell for cells in columns for cell in cells if EITHER.fullmatch(cell)), None)):
        usual = doubtful[-4]
        if separator != {",": ";", ".": ","}[usual] and (usual == "," or any(map(_cross_a_thousand, columns))):
            options = " or ".join(reading.option("decimal", mark) for mark in OTHER)
            raise ValueError(f"the mark in {doubtful!r} may separate thousands or decimals: give {options}")
    return [mark or usual or ("," if separator == ";" else ".") for mark in shown]
