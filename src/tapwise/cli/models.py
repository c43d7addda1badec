"""Bringing a saved model and a file together."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tapwise.cli.terminal import note
from tapwise.filters.base import Filter
from tapwise.io.pairs import Pair
from tapwise.io.signals import Signal
from tapwise.io.source import Source, rates_differ


def provenance(pair: Pair) -> dict[str, Any]:
    """What a model keeps in `labels` of the signals that it learned from."""
    return {"input": pair.input.names, "target": pair.target.names} | ({"rate": pair.rate} if pair.rate else {})


def check_suits(model: Filter, input: Signal, target: Signal | None = None) -> None:
    """Refuse signals that the model cannot take, and remark on those that it may not have been made for."""
    rate, frozen = input.rate or (target.rate if target else None), model.freeze()
    if rates_differ(rate, frozen.rate):
        note([f"{input} is at {rate:.10g} Hz, but the model was made at {frozen.rate:.10g} Hz: nothing is resampled"])
    if not (layout := model.layout):
        return
    for signal, role, count in ((input, "input", layout.inputs), (target, "target", layout.outputs)):
        if signal and len(signal.names) != count:
            raise ValueError(
                f"the model has {count} {role}{'s' * (count > 1)}, but {signal} has {len(signal.names)}: "
                f"choose with --{role}"
            )
        if signal and signal.is_complex and layout.dtype.kind != "c":
            raise ValueError(f"{signal} is complex, but the model is real")
    if frozen.inputs and tuple(input.names) != frozen.inputs and {*input.names} & {*frozen.inputs, *frozen.targets}:
        note([f"the model learned from {', '.join(frozen.inputs)}, but its input here is {', '.join(input.names)}"])
    if layout.dtype.kind == "c" and not input.is_complex:
        note([f"the model is complex, and {input} is real: its imaginary part is taken as zero"])


def if_held(source: Source, names: Sequence[str]) -> Sequence[str] | None:
    """The names, if each is that of exactly one of the file's signals."""
    held = [channel.name for channel in source.channels]
    return names if names and all(held.count(name) == 1 and not name.isdecimal() for name in names) else None


def aligned(results: Iterable[Sequence[np.ndarray]], latency: int) -> Iterator[list[np.ndarray]]:
    """Blocks of a filter's results, less the first `latency` samples, which precede the recording."""
    for signals in results:
        yield [signal[latency:] for signal in signals]
        latency = max(latency - len(signals[0]), 0)
