"""Numbers as people and spreadsheets write them: decimal marks, thousands, signs and units."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
PLAIN = {ord("\N{MINUS SIGN}"): "-"} | {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # Full-width forms.
OTHER = {".": ",", ",": "."}
SYMBOL = re.compile(r"[$€£¥%]|(?<=[\d\s])[°µμΩa-zA-Z]{1,4}$")
DEBIT = re.compile(r"\(([\d.,\s']+)\)|([\d.,\s']+)-")
COMPLEX = re.compile(r"\d[ij]\)?$")
EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,095 is about one, or about a thousand.
SWITCH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}
FAILED = re.compile(r"n/?a|null|none|#[a-z/0]+[!?]|#n/a|#+", re.IGNORECASE)


@functools.cache
def _grouped(decimal: str) -> re.Pattern[str]:
    return re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:([{OTHER[decimal]}{SPACES}])\d{{2,3}})*(?<=\d{{3}})(\{decimal}\d*)?")


@dataclass(frozen=True)
class Notation:
    """How one column writes its numbers. Unless it `groups` thousands, a stray 1.095 among 2,5 is no number."""

    decimal: str = "."
    groups: bool = True
    symbol: str = ""  # A unit or currency in each cell.
    is_switch: bool = False

    def number(self, cell: str) -> float | complex | None:
        """A cell's value, or None for text."""
        if self.is_switch:
            return SWITCH.get(cell.lower())
        if self.symbol and self.symbol in cell:
            value = Notation(self.decimal, self.groups).number(cell.replace(self.symbol, "", 1).strip())
            return value / 100 if value and self.symbol == "%" else value
        if self.decimal == ".":
            try:
                return float(cell) if "_" not in cell else None
            except ValueError:
                pass
        cell = cell.translate(PLAIN)
        if debit := DEBIT.fullmatch(cell):
            cell = f"-{debit[1] or debit[2]}"
        grouped = _grouped(self.decimal).fullmatch(cell)
        if grouped and grouped[1] and (self.groups or not EITHER.fullmatch(cell)):
            cell = cell.replace(grouped[1], "")
        if OTHER[self.decimal] in cell or "_" in cell:
            return None
        cell = cell.replace(self.decimal, ".")
        try:
            if COMPLEX.search(cell):
                return complex(cell.replace("i", "j").replace(" ", "").replace("+-", "-"))
            return float(cell.replace("D", "E"))  # Fortran's exponent.
        except ValueError:
            return None


POINT, COMMA = Notation("."), Notation(",")


def is_number(cell: str) -> bool:
    """In any notation."""
    cell = _without_symbol(cell)
    return POINT.number(cell) is not None or COMMA.number(cell) is not None


def _symbol(cell: str) -> str:
    """A bare whole number before letters is more often a label, like 3B, than a value."""
    found = SYMBOL.search(cell)
    is_unit = found and not COMPLEX.search(cell) and (not found[0].isalpha() or re.search(r"\d[.,\s]", cell))
    return found[0] if found and is_unit else ""


def _without_symbol(cell: str) -> str:
    return cell.replace(_symbol(cell), "", 1).strip()


def shown_decimal(cells: Sequence[str]) -> str | None:
    """The decimal mark, if these cells show it."""
    marked = [_without_symbol(cell) for cell in cells if "." in cell or "," in cell]
    votes = Counter((POINT.number(cell) is not None, COMMA.number(cell) is not None) for cell in marked)
    points, commas = votes[True, False], votes[False, True]
    if points or commas:
        return "." if points >= commas else ","
    # Decimals come either always, or without zeros at their end: 950 beside 1,090 can only be thousands.
    padded = [cell for cell in marked if EITHER.fullmatch(cell) and cell.endswith("0")]
    return OTHER[padded[0][-4]] if padded and _cross_a_thousand(cells) else None


def _cross_a_thousand(cells: Sequence[str]) -> bool:
    """Whether several whole hundreds, and not just a code like -999, stand beside numbers like 1.095."""
    hundreds = {cell for cell in cells if re.fullmatch(r"-?[1-9]\d\d", cell)}
    return len(hundreds) > 2 and any(re.fullmatch(r"-?1[.,]\d{3}", cell) for cell in cells)


def find_notations(columns: list[list[str]], separator: str, stated: str | None) -> tuple[list[Notation], str]:
    """Each column's notation, and the usual decimal mark, which serves the columns that show none."""
    columns = [[cell for cell in column if cell] for column in columns]
    shown = [stated or shown_decimal(column[:: len(column) // 64 + 1]) or shown_decimal(column) for column in columns]
    usual = max(filter(None, shown), key=shown.count, default=None) or _customary_decimal(columns, separator)
    return [_notation(column, mark or usual) for column, mark in zip(columns, shown, strict=True)], usual


def _customary_decimal(columns: list[list[str]], separator: str) -> str:
    """Commas go with semicolons, and points with all else. A mark against custom is not guessed at."""
    doubtful = next((cell for column in columns for cell in column if EITHER.fullmatch(cell)), None)
    if not doubtful:
        return "," if separator == ";" else "."
    mark = doubtful[-4]
    is_customary = separator == {",": ";", ".": ","}[mark]
    if is_customary or (mark == "." and not any(map(_cross_a_thousand, columns))):
        return mark
    raise ValueError(
        f"the mark in {doubtful!r} may separate thousands or decimals: give the decimal mark, as --decimal . or "
        "--decimal ,"
    )


def _notation(cells: list[str], decimal: str) -> Notation:
    cells = cells[:: len(cells) // 512 + 1]
    if cells and all(cell.lower() in SWITCH for cell in cells):
        return Notation(is_switch=True)
    symbol = Counter(map(_symbol, cells)).most_common(1)[0][0] if cells else ""
    fractions = [cell for cell in cells if decimal in cell]
    return Notation(decimal, not fractions or any(OTHER[decimal] in cell for cell in fractions), symbol)
