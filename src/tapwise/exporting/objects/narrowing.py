"""Single precision throughout, for a processor that has no other.

A float32 filter keeps its levels, steps and sums in double. Here those become floats, each at the start of its
double's place in memory, so that no offset changes. Numbers that are stored side by side for vectors cannot: those
are the covariance of `Kalman`, which single precision would not keep positive.
"""

import re
import struct

import numpy as np

from tapwise.exporting.objects.memory import to_single

NEEDS_DOUBLE = re.compile(r" x double[>\]]|bitcast (double |\w+ \S+ to double)|(load|store) \{[^}]*double")
CONSTANT = re.compile(r"(?<![\w.%@\"])(-?\d\.\d+e[+-]\d+|0x[0-9A-F]{16})\b")
CONVERSION = re.compile(r"= fp(?:ext|trunc) (?:[a-z]+ )*?(float .* to float)")
LIBRARY_FUNCTION = re.compile(r"^declare .*double @(\w+)\(", re.MULTILINE)


def narrowed(code: str) -> str | None:
    """Optimised LLVM with floats for its doubles, or None if it needs them."""
    if NEEDS_DOUBLE.search(code):
        return None
    for name in LIBRARY_FUNCTION.findall(code):
        code = code.replace(f"@{name}(", f"@{name}f(")
    lines, declared = [], set()
    for line in code.replace(".f64", ".f32").splitlines():
        if line.startswith("declare"):
            name = line.partition("@")[2].partition("(")[0]
            if name in declared:
                continue
            declared.add(name)
        measures = "getelementptr" in line or "alloca" in line
        line = re.sub(r"\bdouble\b", "i64" if measures else "float", line)
        lines.append(CONVERSION.sub(r"= bitcast \1", CONSTANT.sub(_single_constant, line)))
    return "\n".join(lines)


def _single_constant(match: re.Match[str]) -> str:
    """LLVM writes a float as the bits of the double that equals it."""
    text = match[0]
    value = struct.unpack(">d", bytes.fromhex(text[2:]))[0] if text.startswith("0x") else float(text)
    return "0x" + struct.pack(">d", to_single(np.array(value))).hex().upper()
