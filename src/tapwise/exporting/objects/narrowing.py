"""Single precision throughout, for a processor that has no other.

A float32 filter keeps its levels, steps and sums in double. Here they become floats, by rewriting the optimised LLVM.
Each float lies at the start of its double's place in memory, so that no offset changes.
"""

import re
import struct
from collections.abc import Iterator

import numpy as np

from tapwise.exporting.objects.memory import to_single

VECTOR = re.compile(r"<(\d+) x double>")
VECTOR_OPERAND = re.compile(r"<\d+ x double> (%\w+|zeroinitializer|poison|undef|<[^>]*>|splat \([^)]*\))")
MEMORY_ACCESS = re.compile(r"= load |^ *store |@llvm\.masked\.")
CONSTANT = re.compile(r"(?<![\w.%@\"])(-?\d\.\d+e[+-]\d+|0x[0-9A-F]{16})\b")
CONVERSION = re.compile(r"= fp(?:ext|trunc) (?:[a-z]+ )*?(?=float|<)")
TO_INTEGER = re.compile(r"%(\w+) = (fpto[su]i (?:float|double) \S+) to i64")
LIBRARY_FUNCTION = re.compile(r"^declare .*double @(\w+)\(", re.MULTILINE)
# Code that depends on a double's bits, or on its place in a table or a pair.
UNCHANGEABLE = re.compile(r"bitcast .*double|^@.* x double\]|(load|store) \{[^}]*double", re.MULTILINE)


def has_double_vectors(code: str) -> bool:
    """Whole arrays are kept in double only where that matters: a covariance, or the states of slow poles."""
    return bool(VECTOR.search(code))


def narrowed(code: str) -> str | None:
    """The code with floats for its doubles, or None if that cannot be done."""
    if UNCHANGEABLE.search(code):
        return None
    for name in LIBRARY_FUNCTION.findall(code):
        code = code.replace(f"@{name}(", f"@{name}f(")
    # The Arm library converts a float to 64 bits by way of a double. Such integers are indices, so 32 bits will do.
    code = TO_INTEGER.sub(r"%short.\1 = \2 to i32\n%\1 = sext i32 %short.\1 to i64", code)
    lines = []
    for number, original in enumerate(code.splitlines()):
        if original.startswith("declare") and "@llvm." in original:  # LLVM declares its own functions again
            continue
        for line in _through_integers(original, number):
            measures = "getelementptr" in line or "alloca" in line
            line = re.sub(r"(\.|\.v\d+)f64", r"\1f32", re.sub(r"\bdouble\b", "i64" if measures else "float", line))
            lines.append(CONVERSION.sub("= bitcast ", CONSTANT.sub(_single_constant, line)))
    declared: dict[str, str] = {}  # the code may have called both exp and expf
    for line in filter(lambda line: line.startswith("declare"), lines):
        declared[line.partition("@")[2].partition("(")[0]] = line
    return "\n".join([line for line in lines if not line.startswith("declare")] + [*declared.values()])


def _through_integers(line: str, number: int) -> Iterator[str]:
    """A vector is loaded and stored as integers of 64 bits, whose low halves are its floats."""
    if not (MEMORY_ACCESS.search(line) and (vector := VECTOR.search(line))):
        yield line
        return
    wide, half = f"<{vector[1]} x i64>", f"<{vector[1]} x i32>"
    if operand := VECTOR_OPERAND.search(line):
        yield f"%bits.{number} = bitcast {operand[0]} to {half}"
        yield f"%stored.{number} = zext {half} %bits.{number} to {wide}"
        line = line.replace(operand[0], f"{wide} %stored.{number}")
    result, assigns, access = line.replace(vector[0], wide).replace("f64.p0", "i64.p0").rpartition(" = ")
    if not assigns:
        yield access
        return
    yield f"%loaded.{number} = {access}"
    yield f"%halves.{number} = trunc {wide} %loaded.{number} to {half}"
    yield f"{result} = bitcast {half} %halves.{number} to {vector[0]}"


def _single_constant(match: re.Match[str]) -> str:
    """LLVM writes a float as the bits of the double that equals it."""
    text = match[0]
    value = struct.unpack(">d", bytes.fromhex(text[2:]))[0] if text.startswith("0x") else float(text)
    return "0x" + struct.pack(">d", to_single(np.array(value))).hex().upper()
