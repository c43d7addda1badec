"""What tapwise has found out about one set of weights: scores, ranges, and evidence for error bars.

A filter keeps them in `findings`, by name. They go with its frozen copy and into its files, and are dropped when the
weights change. They may be JSON values, arrays and `Chain`s, nested in lists and dictionaries.
"""

import math
from typing import Any

import numpy as np

from tapwise.model.description import described_chain, restored_chain
from tapwise.model.encoding import decode, encode, packed, unpacked
from tapwise.model.stages import Chain

Findings = dict[str, Any]


def encoded(value: Any) -> Any:
    """As JSON values. A tuple becomes a list, and all else comes back from `decoded` as it was."""
    if isinstance(value, dict):
        return {name: encoded(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [encoded(item) for item in value]
    if isinstance(value, Chain):
        return {"@chain": encode(described_chain(value), pack=True)}
    if isinstance(value, np.ndarray):
        return {"@array": packed(value)}
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return {"@number": repr(complex(value) if isinstance(value, complex) else float(value))}
    return encoded(value.item()) if isinstance(value, np.generic) else value


def decoded(value: Any) -> Any:
    match value:
        case {"@chain": chain}:
            return restored_chain(decode(chain))
        case {"@array": array}:
            return unpacked(array).copy()
        case {"@number": text}:
            return complex(text) if "j" in text else float(text)
        case dict():
            return {name: decoded(item) for name, item in value.items()}
        case list():
            return [decoded(item) for item in value]
    return value
