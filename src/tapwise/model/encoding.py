"""Settings, states and arrays as JSON values, and back."""

import base64
import math
from typing import Any

import numpy as np

from tapwise.engine.arrays import Array
from tapwise.engine.settings import Settings

LONGEST_LIST = 4096  # numbers; a model file packs a longer array
PACKED_TYPES = {np.dtype(name).name: np.dtype(name).newbyteorder("<") for name in "?bBhiqfdFD"}


def encode(value: Any, pack: bool = False) -> Any:
    """With `pack`, large arrays are written as their bytes."""
    if isinstance(value, Settings):
        return {"class": value._label(), "settings": encode(value.settings(), pack)}
    if isinstance(value, dict):
        return {name: encode(item, pack) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [encode(item, pack) for item in value]
    if isinstance(value, np.ndarray | np.generic | complex):
        array = np.asarray(value)
        if pack and array.size > LONGEST_LIST:
            return packed(array)
        return {"real": array.real.tolist(), "imag": array.imag.tolist()} if np.iscomplexobj(array) else array.tolist()
    return value


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return value if value and isinstance(value[0], float) else [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"real", "imag"}:
        return (np.array(value["real"], float) + 1j * np.array(value["imag"], float))[()]
    if value.keys() == {"dtype", "shape", "hermitian", "base64"}:
        return unpacked(value)
    if value.keys() == {"class", "settings"}:
        if value["class"] not in Settings.known:
            raise ValueError(f"it needs the class {value['class']!r}, which is not defined")
        return Settings.known[value["class"]](**decode(value["settings"]))
    return {name: decode(item) for name, item in value.items()}


def packed(array: Array) -> dict[str, Any]:
    """Of a Hermitian matrix, such as a covariance, only the lower triangle is kept."""
    hermitian = array.ndim == 2 and np.array_equal(array, array.conj().T)
    numbers = array[np.tri(len(array), dtype=bool)] if hermitian else array
    text = base64.b64encode(numbers.astype(PACKED_TYPES[array.dtype.name]).tobytes()).decode()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "hermitian": hermitian, "base64": text}


def unpacked(entry: dict[str, Any]) -> Array:
    numbers, shape = np.frombuffer(base64.b64decode(entry["base64"]), PACKED_TYPES[entry["dtype"]]), entry["shape"]
    if numbers.size != (shape[0] * (shape[0] + 1) // 2 if entry["hermitian"] and shape else math.prod(shape)):
        raise ValueError(f"an array of shape {shape} has {numbers.size:,} numbers")
    if not entry["hermitian"]:
        return numbers.reshape(shape)
    lower = np.zeros((shape[0], shape[0]), numbers.dtype)
    lower[np.tri(shape[0], dtype=bool)] = numbers
    return np.where(np.tri(shape[0], dtype=bool), lower, lower.conj().T)
