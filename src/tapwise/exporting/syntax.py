"""Numbers, names and users' text as C."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.report.text import printable

WIDTH, INDENT, LONGEST_NAME = 110, "    ", 200


@dataclass
class Code:
    """What some stages add to the program."""

    helpers: list[str] = field(default_factory=list)  # the templates of the routines that they call
    definitions: list[str] = field(default_factory=list)
    members: list[str] = field(default_factory=list)  # of the state
    calls: list[str] = field(default_factory=list)  # in the loop over samples
    remarks: list[str] = field(default_factory=list)  # for the header
    cost: Counter[str] = field(default_factory=Counter)  # of a sample: multiplications, and the library's functions
    widths: list[int] = field(default_factory=list)  # of the signals x0, x1 ... that pass between stages

    def new_signals(self, width: int) -> int:
        self.widths.append(width)
        return len(self.widths) - 1


@dataclass(frozen=True)
class Dialect:
    """The names' prefix, and the type of some numbers."""

    prefix: str
    double: bool

    @property
    def type(self) -> str:
        return "double" if self.double else "float"

    @property
    def limits(self) -> np.finfo:
        return np.finfo(np.float64 if self.double else np.float32)

    def filled(self, template: str, **values: Any) -> str:
        """In a template, $f ends the names of <math.h> that take floats."""
        text = files(__package__).joinpath("templates", template).read_text(encoding="utf-8")
        common = {"prefix": self.prefix, "PREFIX": self.prefix.upper(), "real": self.type, "f": "f" * (not self.double)}
        return Template(text).substitute(common | values).rstrip()

    def rounded(self, values: Any) -> Array:
        """The nearest numbers of this type. Subnormal ones are slow, and become zero."""
        values = np.asarray(values, float)
        if not (abs(values) <= self.limits.max).all():
            raise ValueError(
                f"the model holds {abs(values).max():.3g}, too large for a {self.type}: ask for double precision"
            )
        return np.where(abs(values) < self.limits.tiny, 0, values).astype(self.limits.dtype)

    def number(self, value: float) -> str:
        return self.listed(np.array([value]))

    def listed(self, values: Array) -> str:
        return ", ".join(str(value) + "f" * (not self.double) for value in self.rounded(values))

    def array(self, name: str, values: Array, element: str = "real") -> str:
        """The definition of a constant with one or two axes."""
        head = f"static const {element} {name}{''.join(f'[{size}]' for size in values.shape)} = "
        if values.ndim == 1 and len(line := f"{head}{{{self.listed(values)}}};") <= WIDTH:
            return line
        rows = [self.listed(values)] if values.ndim == 1 else [f"{{{self.listed(row)}}}," for row in values]
        hanging = INDENT + " " * (values.ndim - 1)
        return "\n".join([head + "{", *(_wrapped(row.split(" "), INDENT, hanging) for row in rows), "};"])

    def plus(self, expression: str, constant: float) -> str:
        return f"{expression} {'+' if constant > 0 else '-'} {self.number(abs(constant))}" if constant else expression

    def assignment(self, target: str, terms: Iterable[tuple[float, str]]) -> str:
        """A statement that sums gains times names. A constant has no name."""
        words = [
            ("- " if gain < 0 else "+ ") + self.number(abs(gain)) + (f" * {name}" if name else "")
            for gain, name in terms
        ]
        first, *rest = words or ["+ 0"]
        words = [f"{target} = {first.replace('+ ', '').replace('- ', '-')}", *rest]
        return _wrapped(words, INDENT, 2 * INDENT) + ";"


def _wrapped(words: Sequence[str], first: str, hanging: str) -> str:
    lines = [first + words[0]]
    for word in words[1:]:
        if len(lines[-1]) + len(word) < WIDTH:
            lines[-1] += " " + word
        else:
            lines.append(hanging + word)
    return "\n".join(lines)


def indented(lines: Iterable[str], depth: int = 1) -> str:
    return textwrap.indent("\n".join(lines), depth * INDENT)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def identifier(name: str) -> str:
    """The nearest name that neither C nor C++ reserves."""
    word = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    return word if word[:1].isalpha() else f"model_{word}".rstrip("_")


def comment(text: str) -> str:
    """One line that cannot end a comment, open another, or hold a trigraph or a line splice."""
    plain = printable(text).replace("\\", "/")
    plain = plain if len(plain) <= LONGEST_NAME else plain[:LONGEST_NAME] + "..."
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", plain)
